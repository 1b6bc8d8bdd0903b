package gate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

// poll asks for /ready and /debug/health every millisecond until stop is called, which counts the replies by status.
func poll(url string) (stop func() map[int]int) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	seen, done := map[int]int{}, make(chan struct{})
	for _, path := range []string{"/ready", "/debug/health"} {
		wg.Go(func() {
			for ticks := time.Tick(time.Millisecond); ; {
				status := h.Status(url + path)
				mu.Lock()
				seen[status]++
				mu.Unlock()
				select {
				case <-done:
					return
				case <-ticks:
				}
			}
		})
	}
	return func() map[int]int {
		close(done)
		wg.Wait()
		return seen
	}
}

func TestMissingBucketIsNeverReady(t *testing.T) {
	t.Parallel()
	// Without a delay the gate may be gone before the first poll arrives.
	for _, delay := range []time.Duration{0, 500 * time.Millisecond} {
		s := onGCS(t).set("bucket", "regsitry")
		s.proxy.Delay(delay)
		addr := h.FreeAddr(t)
		stop := poll("http://" + addr)
		result := s.run("serve", "--listen", addr)
		seen := stop()

		wantExit(t, result, 1)
		wantText(t, result.Stdout, `"regsitry"`, "storage.gcs.bucket", "config.yml:7")
		if seen[http.StatusOK] != 0 || delay > 0 && seen[http.StatusServiceUnavailable] == 0 {
			t.Errorf("the polls saw %v, want 503s and no 200", seen)
		}
		if requests := s.proxy.Requests(); len(requests) != 1 {
			t.Errorf("a definite answer took the requests %q, want one", requests)
		}
		t.Logf("with the store %v away, serve exited after %v; polls by status: %v", delay, result.Took, seen)
	}
}

func TestLateStoreIsWaitedFor(t *testing.T) {
	each(t, remote, func(t *testing.T, s *store) {
		s.proxy.Down()
		g := s.serve()
		g.Await("the reason", func() bool {
			_, body := h.Get(g.URL + "/status")
			return strings.Contains(body, "endpoint_unreachable")
		})
		time.Sleep(3 * time.Second)
		wantStatus(t, g, "/ready", 503)
		wantStatus(t, g, "/live", 200)
		s.proxy.Up()
		t.Logf("ready %v after the store came up", g.WaitStatus("/ready", 200))
	})
}

func TestStoreThatNeverComesUpExits3(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	s.proxy.Down()
	result := s.serve("--startup-timeout", "1s").Wait()
	wantExit(t, result, 3)
	if result.Took < time.Second {
		t.Errorf("gave up after %v", result.Took)
	}
}

func TestLingerKeepsTheReasonOnShow(t *testing.T) {
	t.Parallel()
	s := onS3(t).set("bucket", "regsitry")
	g := s.serve("--linger", "1h")
	g.Await("the reason", func() bool {
		status, body := h.Get(g.URL + "/ready")
		return status == 503 && strings.Contains(body, "regsitry")
	})
	var health map[string]string
	h.Must(t, json.Unmarshal([]byte(wantStatus(t, g, "/debug/health", 503)), &health))
	wantText(t, health["storagedriver_s3"], "regsitry")
	probe := h.RunGate(t, h.Cmd{Args: []string{"probe", g.URL + "/ready"}, Env: patient})
	wantExit(t, probe, 1)
	wantText(t, probe.Stdout, "regsitry")
	wantExit(t, g.Stop(), 1)

	result := s.serve("--linger", "1s").Wait()
	wantExit(t, result, 1)
	if result.Took < time.Second {
		t.Errorf("lingered for only %v", result.Took)
	}
}

func TestTerminationLog(t *testing.T) {
	t.Parallel()
	read := func(path string) string {
		content, err := os.ReadFile(path)
		h.Must(t, err)
		return string(content)
	}
	good, bad := onS3(t), onS3(t).set("bucket", "regsitry")

	log := h.File(t, "termination-log", "")
	wantPass(t, good.check("--termination-log", log))
	if text := read(log); text != "" {
		t.Errorf("a pass wrote %q", text)
	}
	wantExit(t, bad.serve("--termination-log", log).Wait(), 1)
	wantText(t, read(log), "bucket_not_found", "regsitry", "storage.s3.bucket")

	absent := filepath.Join(h.TempDir(t), "absent")
	wantFailure(t, bad.check("--termination-log", absent), "bucket_not_found", "pull", 1)
	if _, err := os.Stat(absent); err == nil {
		t.Error("the gate created the termination log")
	}
}

func TestFlagsAreVariables(t *testing.T) {
	t.Parallel()
	s, addr := onFilesystem(t), h.FreeAddr(t)
	env := []string{"GATE_LISTEN=" + addr, "GATE_EXPECT_IMAGES=true", "GATE_OUTPUT=json", "REGISTRY_CONFIGURATION_PATH=" + h.Config(t, s.storage)}
	gate := func(args ...string) h.Cmd {
		return h.Cmd{Path: h.GateBinary(t), Args: args, Env: append(env, patient...)}
	}

	result := h.Run(t, gate("check"))
	wantExit(t, result, 1)
	wantText(t, result.Stdout, `"images_missing"`)

	serve := h.Start(t, gate("serve", "--expect-images=false"))
	serve.Await("probe to pass", func() bool { return h.Run(t, gate("probe")).Exit == 0 })

	env = append(env, "GATE_INTERVAL=soon")
	result = h.Run(t, gate("serve"))
	wantExit(t, result, 2)
	wantText(t, result.Stderr, "GATE_INTERVAL")
}

func TestCheckBecomesTheCommand(t *testing.T) {
	t.Parallel()
	c := onS3(t).cmd("--", "sh", "-c", `echo "pid $$ $1 $GREETING"; exit 7`, "sh", "--not-a-flag")
	c.Path, c.Args, c.Env = h.GateBinary(t), append([]string{"check"}, c.Args...), append(c.Env, "GREETING=hello")
	p := h.Start(t, c)
	result := p.Wait()
	wantExit(t, result, 7)
	wantText(t, result.Stdout, fmt.Sprintf("pid %d --not-a-flag hello", p.Pid()))
}

func TestCheckWrapsARealRegistry(t *testing.T) {
	t.Parallel()
	s, addr := onS3(t), h.FreeAddr(t)
	config := h.Config(t, s.storage)
	p := h.Start(t, h.Cmd{Path: h.GateBinary(t), Env: append([]string{"REGISTRY_HTTP_ADDR=" + addr}, patient...),
		Args: []string{"check", config, "--", h.V31.Binary(t), "serve", config}})
	p.Await("the registry", func() bool { return h.Status("http://"+addr+"/v2/") == 200 })
	h.Must(t, h.Push(t.Context(), addr+"/app:v1", image))
}

func TestCheckNeverStartsTheCommandOnFailure(t *testing.T) {
	t.Parallel()
	started := filepath.Join(h.TempDir(t), "started")
	wantExit(t, onS3(t).set("bucket", "regsitry").run("check", "--", "touch", started), 1)
	down := onS3(t)
	down.proxy.Down()
	wantExit(t, down.run("check", "--startup-timeout", "1ms", "--", "touch", started), 3)
	if _, err := os.Stat(started); err == nil {
		t.Error("the command ran")
	}
}

func TestFullStoreFailsCheckButStarts(t *testing.T) {
	t.Parallel()
	s := onS3(t).seed("")
	minio(t).SetQuota(t, s.bucket, 1)
	wantFailure(t, s.check(), "storage_full", "push", 1)
	wantExit(t, s.run("check", "--", "sh", "-c", "exit 7"), 7)
	g := s.serve().WaitReady()
	wantStatus(t, g, "/ready/push", 503)
	minio(t).SetQuota(t, s.bucket, 0)
	g.WaitStatus("/ready/push", 200)
}

// midRehearsal holds a request by which the rehearsal has written to the store and, on S3, opened an upload.
// It returns a function that waits for that, and one that lets the request go.
func midRehearsal(s *store) (await func(*h.Process), release func()) {
	var once sync.Once
	reached, released := make(chan struct{}), make(chan struct{})
	s.proxy.Inject(func(r *http.Request) bool {
		return h.S3Call("UploadPart")(r) || strings.Contains(r.URL.Path, "/rewriteTo/") || r.Header.Get("X-Ms-Copy-Source") != ""
	}, func(w http.ResponseWriter, r *http.Request) {
		once.Do(func() { close(reached) })
		select {
		case <-released:
			s.proxy.Pass(w, r)
		case <-s.t.Context().Done():
		}
	})
	return func(p *h.Process) {
		p.Await("the rehearsal", func() bool {
			select {
			case <-reached:
				return true
			default:
				return false
			}
		})
	}, sync.OnceFunc(func() { close(released) })
}

func TestSIGTERMDuringStartUpFailsAndCleansUp(t *testing.T) {
	each(t, remote, func(t *testing.T, s *store) {
		verify := s.unchanged()
		await, release := midRehearsal(s)
		g := s.serve()
		await(g.Process)
		stop := poll(g.URL)
		g.Signal(syscall.SIGTERM)
		time.Sleep(500 * time.Millisecond)
		release()
		if result := g.Wait(); result.Exit != 3 {
			t.Errorf("exit %d, want 3", result.Exit)
		}
		if seen := stop(); seen[200] != 0 {
			t.Errorf("the polls saw %v", seen)
		}
		verify()
	})
}

func TestSIGTERMAfterStartUpExits0(t *testing.T) {
	each(t, all, func(t *testing.T, s *store) {
		verify := s.unchanged()
		// The push probe runs back to back, so the signal most likely finds it at work.
		g := s.serve("--push-interval", "1ms").WaitReady()
		time.Sleep(200 * time.Millisecond)
		wantExit(t, g.Stop(), 0)
		verify()
	})
}

func TestSIGTERMFailsReadyBeforeTheExit(t *testing.T) {
	t.Parallel()
	registry := h.Stub(t, h.Reply(200, "application/json", "{}"))
	g := onFilesystem(t).serve("--upstream", registry, "--front", h.FreeAddr(t), "--shutdown-delay", "5s").WaitReady()
	g.Signal(syscall.SIGTERM)
	t.Logf("/ready failed %v after the signal", g.WaitStatus("/ready", 503))
	wantStatus(t, g, "/live", 200)
	wantExit(t, g.Wait(), 0)
}
