package front

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

const (
	ready   = http.StatusOK
	unready = http.StatusServiceUnavailable
)

func TestDrainRefusesWhileAnUploadIsPaused(t *testing.T) {
	for _, version := range []harness.Version{harness.V31, harness.V28} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			config := newConfig(t, "http:\n  prefix: /mirror/")
			registry := harness.StartRegistry(t, version, harness.Cmd{Args: []string{config}})
			s := startBefore(t, registry, config, "--registry", string(version), "--upload-idle", "1h", "--log-level", "debug")
			s.api = s.url + "/mirror/v2/"

			const repository = "team/blobs/uploads/app"
			u := s.begin(repository).chunk("first")
			contains(t, "the refusal", s.expect(1, ready, "drain"), "not drained: 1 upload is open", repository+"  "+u.id)
			s.expect(1, ready, "drain", "--wait", "100ms")
			state := u.location.Query().Get("_state")
			blob := u.chunk("second").complete()
			s.expect(0, unready, "drain")
			if c := s.gate.Status().Condition("Draining"); c.Status != "True" {
				t.Errorf("Draining is %+v", c)
			}
			if _, text := s.send(http.StatusOK, http.MethodGet, blob, nil, "Authorization", "Bearer "+state); text != "firstsecond" {
				t.Errorf("the drained gate served %q", text)
			}
			s.expect(0, ready, "undrain")

			// None of these leaves an upload behind.
			s.send(http.StatusCreated, http.MethodPost, s.api+"other/blobs/uploads/?from="+repository+"&mount="+digest(u.sent), nil)
			s.send(http.StatusNoContent, http.MethodDelete, s.begin("cancelled").chunk("x").location.String(), nil)
			s.send(http.StatusBadRequest, http.MethodPut, s.begin("corrupt").chunk("x").location.String()+"&digest="+digest("y"), nil)
			s.expect(0, unready, "drain")
			s.expect(0, ready, "undrain")

			// These the client can still finish.
			u = s.begin("retried").chunk("x")
			s.send(http.StatusBadRequest, http.MethodPut, u.location.String(), nil)
			s.send(http.StatusNotFound, http.MethodPatch, s.url+u.location.Path+"?_state=wrong", nil)
			s.expect(1, ready, "drain")
			u.complete()

			if strings.Contains(s.gate.Output(), strings.TrimRight(state, "=")) {
				t.Error("the log holds a state token")
			}
		})
	}
}

func TestDrainWaitsThenForces(t *testing.T) {
	t.Parallel()
	s := start(t, newConfig(t), "--upload-idle", "1h")
	u := s.begin("app").chunk("x")
	waiting := s.admin("drain", "--wait", "10m")
	s.expect(1, ready, "drain")
	u.complete()
	if result := waiting.Wait(); result.Exit != 0 || harness.Status(s.gate.URL+"/ready") != unready {
		t.Fatalf("drain --wait: %+v", result)
	}
	s.expect(0, ready, "undrain")

	u = s.begin("orphan").chunk("x")
	var report struct {
		OK      bool
		Uploads []struct{ Repository, ID string }
	}
	harness.Must(t, json.Unmarshal([]byte(s.expect(1, ready, "drain", "--output", "json")), &report))
	if report.OK || len(report.Uploads) != 1 || report.Uploads[0].ID != u.id || report.Uploads[0].Repository != "orphan" {
		t.Errorf("report: %+v", report)
	}
	contains(t, "the report", s.expect(0, unready, "drain", "--force"), "by force", u.id)
	s.gate.Await("the upload in the log", func() bool { return strings.Contains(s.gate.Output(), u.id) })
	u.chunk("y").complete()
	s.expect(0, ready, "undrain")
}

func TestSilentUploadsExpire(t *testing.T) {
	t.Parallel()
	s := start(t, newConfig(t), "--upload-idle", "1s")
	between := s.begin("between").chunk("x")
	within := s.begin("within")
	finish := within.slowChunk("xy")
	s.awaitMetric("front_requests_in_flight 1")
	s.expect(0, unready, "drain", "--wait", "1m")

	// Forgetting an upload does not fail it.
	finish()
	within.complete()
	between.chunk("y").complete()
}

func TestSharedUploadsMoveToAnotherReplica(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	first := start(t, config, "--shared-uploads", "--upload-idle", "1h")
	second := start(t, config, "--shared-uploads")

	u := first.begin("app").chunk("one")
	first.expect(0, unready, "drain")
	first.expect(0, ready, "undrain")

	finish := u.slowChunk("two")
	first.awaitMetric("open_uploads 1")
	contains(t, "the refusal", first.expect(1, ready, "drain"), u.id)
	first.expect(1, ready, "drain", "--wait", "100ms")

	abandoned := first.admin("drain", "--wait", "10m", "--force")
	first.gate.WaitStatus("/ready", unready)
	abandoned.Signal(syscall.SIGINT)
	first.gate.WaitReady()

	waiting := first.admin("drain", "--wait", "10m")
	first.gate.WaitStatus("/ready", unready)
	if waiting.Exited() {
		t.Error("drain did not wait for the chunk in flight")
	}
	finish()
	if result := waiting.Wait(); result.Exit != 0 {
		t.Errorf("drain --wait: %+v", result)
	}
	first.gate.Stop()
	first.registry.Kill()

	u.stack, u.location.Host = second, second.addr
	if _, text := second.send(http.StatusOK, http.MethodGet, u.chunk("three").complete(), nil); text != "onetwothree" {
		t.Errorf("the blob is %q", text)
	}
}

func TestOnlyTheAdminSocketDrains(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	s := start(t, config)
	if info, err := os.Stat(s.socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	s.send(http.StatusNotFound, http.MethodPost, s.gate.URL+"/drain", nil)
	s.send(http.StatusNotFound, http.MethodPost, s.url+"/drain", nil)
	s.send(ready, http.MethodGet, s.gate.URL+"/ready", nil)

	rival := harness.Serve(t, harness.Cmd{Args: []string{config, "--admin-socket", s.socket}}).Wait()
	if rival.Exit != 1 || !strings.Contains(rival.Stderr, "in use") {
		t.Errorf("a second gate on the socket: %+v", rival)
	}

	s.gate.Kill()
	s.expect(3, 0, "drain")
	s.gate = harness.Serve(t, harness.Cmd{Args: []string{config, "--admin-socket", s.socket}}).WaitReady()
	contains(t, "the report", s.expect(0, unready, "drain"), "cannot see uploads")
	s.gate.Stop()
	if _, err := os.Lstat(s.socket); !os.IsNotExist(err) {
		t.Errorf("the socket after a clean stop: %v", err)
	}
}
