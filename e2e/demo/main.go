// Command demo points a stock registry and the gate at a bucket that does not exist, and shows what each says.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func main() {
	interval := flag.Duration("interval", 10*time.Second, "of the registry's storage check; the default is the documented one")
	flag.Parse()
	h.Main(func(t h.T) { demo(t, *interval) })
}

func demo(t h.T, interval time.Duration) {
	fmt.Println("Building the registry, fake-gcs-server and the gate. The first time takes a few minutes.")
	h.V31.Binary(t)
	h.GateBinary(t)
	store := h.StartGCS(t)
	store.NamedBucket(t, "registry")
	debug := h.FreeAddr(t)
	configFor := func(bucket string) h.Cmd {
		health := fmt.Sprintf("health:\n  storagedriver: {enabled: true, interval: %v, threshold: 3}", interval)
		return h.Cmd{Args: []string{h.Config(t, store.Storage(bucket), health)}, Env: append(store.Env(t, store.URL), "REGISTRY_HTTP_DEBUG_ADDR="+debug)}
	}

	fmt.Print("\nThe bucket is called \"registry\", but config.yml says \"regsitry\". Both programs read that file.\n\n")
	broken := configFor("regsitry")
	registry, gate := h.StartRegistry(t, h.V31, broken), h.Serve(t, broken)
	green := compare(t, "http://"+debug, gate)
	fmt.Printf("\nThe registry claimed to be healthy for %v: long enough for a rollout to succeed.\n", green.Round(time.Second))
	result := gate.Wait()
	fmt.Printf("The gate exited %d after %v, saying:\n\n%s\n", result.Exit, result.Took.Round(time.Millisecond), indent(result.Stdout))
	registry.Kill()

	fixed := configFor("registry")
	ready := h.Serve(t, fixed).WaitStatus("/ready", http.StatusOK)
	h.Must(t, h.Push(context.Background(), h.StartRegistry(t, h.V31, fixed).Addr+"/app:v1", h.Image(1024)))
	fmt.Printf("\nWith the name corrected, the gate is ready after %v, and the registry takes a push.\n", ready.Round(time.Millisecond))
}

// compare prints what both say of their health, at each change and every few seconds, until the registry admits the
// fault and the gate has exited. It returns for how long the registry did not admit it.
func compare(t h.T, registryURL string, gate *h.Gate) (green time.Duration) {
	const row = "%6s   %-28s   %s\n"
	fmt.Printf(row, "time", "registry-gate", "stock registry, /debug/health")
	var last string
	var printed time.Time
	h.Eventually(t, "the registry's own check to fail", func() bool {
		exited, says := gate.Exited(), "starting, not ready"
		switch {
		case exited:
			says = fmt.Sprintf("exited %d", gate.Wait().Exit)
		case h.Status(gate.URL+"/ready") == http.StatusOK:
			t.Fatalf("the gate is ready on a missing bucket")
		}
		status, body := h.Get(registryURL + "/debug/health")
		if status == http.StatusOK {
			green = time.Since(gate.Started)
		}
		if state := fmt.Sprint(says, status); state != last || time.Since(printed) > 5*time.Second {
			last, printed = state, time.Now()
			fmt.Printf(row, fmt.Sprintf("%.1fs", time.Since(gate.Started).Seconds()), says, fmt.Sprintf("%d %.90s", status, strings.TrimSpace(body)))
		}
		return exited && status == http.StatusServiceUnavailable
	})
	return green
}

func indent(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ")
}
