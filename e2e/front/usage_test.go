package front

import (
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// awaitInUse waits for a reason, all the while making requests to the registry at url that are not use.
func awaitInUse(gate *harness.Gate, url, status, reason string) {
	gate.Await("InUse to be "+status+" because "+reason, func() bool {
		harness.Status(url + "/v2/")
		harness.Status(url + "/v2/absent/manifests/v1")
		c := gate.Status().Condition("InUse")
		return c.Status == status && c.Reason == reason
	})
}

func TestInUseFromTheFront(t *testing.T) {
	t.Parallel()
	s := start(t, newConfig(t), "--usage-window", "2s")
	awaitInUse(s.gate, s.url, "False", "NoRecentUse")
	s.begin("app").chunk("x").complete()
	awaitInUse(s.gate, s.url, "True", "RecentUse")
	awaitInUse(s.gate, s.url, "False", "NoRecentUse")
}

func TestInUseFromMetricsAcrossARestart(t *testing.T) {
	for _, version := range []harness.Version{harness.V31, harness.V28} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			config := newConfig(t, "http:\n  debug:\n    addr: "+harness.FreeAddr(t)+"\n    prometheus: {enabled: true, path: /stats}")
			command := harness.Cmd{Args: []string{config}}
			registry := harness.StartRegistry(t, version, command)
			gate := harness.Serve(t, harness.Cmd{Args: []string{config, "--registry", string(version), "--usage-window", "3s"}}).WaitReady()

			image := harness.Image(100)
			harness.Must(t, harness.Push(t.Context(), registry.Addr+"/app:v1", image))
			awaitInUse(gate, registry.URL, "True", "RecentUse")
			awaitInUse(gate, registry.URL, "False", "NoRecentUse")

			registry.Kill()
			awaitInUse(gate, registry.URL, "Unknown", "ScrapeFailed")
			registry = harness.StartRegistry(t, version, command)
			awaitInUse(gate, registry.URL, "Unknown", "WindowIncomplete")
			// The new counters stay below the old ones.
			harness.Must(t, harness.Pull(t.Context(), registry.Addr+"/app:v1", image))
			awaitInUse(gate, registry.URL, "True", "RecentUse")
		})
	}
}

func TestInUseIsUnknownWithNothingToWatch(t *testing.T) {
	t.Parallel()
	gate := harness.Serve(t, harness.Cmd{Args: []string{newConfig(t), "--usage-window", "1s"}}).WaitReady()
	if c := gate.Status().Condition("InUse"); c.Status != "Unknown" || c.Reason != "NotWatched" {
		t.Errorf("InUse is %+v", c)
	}
}
