package front

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/registrygate/registry-gate/e2e/harness"
)

func (s *stack) terminate() {
	s.t.Helper()
	s.gate.Signal(syscall.SIGTERM)
	s.gate.WaitStatus("/ready", unready)
}

func (s *stack) expectCleanExit() {
	s.t.Helper()
	if result := s.gate.Wait(); result.Exit != 0 || strings.Contains(result.Stderr, "shutdown left") || strings.Contains(result.Stderr, "cut off") {
		s.t.Errorf("the gate exited %d:\n%s", result.Exit, result.Stderr)
	}
}

func TestSIGTERMLetsAPushAndAPullFinish(t *testing.T) {
	t.Parallel()
	s := start(t, newConfig(t), "--shutdown-timeout", "10m", "--upload-idle", "1h")
	// Larger than the sockets' buffers, so that the reply is still on its way when the signal comes.
	content := strings.Repeat("0123456789abcdef", 4<<20)
	pull, err := s.client.Get(s.begin("pulled").chunk(content).complete())
	harness.Must(t, err)
	defer pull.Body.Close()
	paused, moving := s.begin("paused").chunk("one"), s.begin("moving")
	finish := moving.slowChunk("slow")
	s.awaitMetric("front_requests_in_flight 2")

	s.terminate()
	s.gate.Await("the wait for uploads", func() bool { return strings.Contains(s.gate.Output(), "waiting for open uploads") })
	s.send(http.StatusOK, http.MethodGet, s.gate.URL+"/live", nil)
	finish()
	moving.complete()
	s.client.CloseIdleConnections()
	paused.chunk("two").complete()

	s.gate.Await("the front's port to close", func() bool { return !harness.Listening(s.addr) })
	if got, err := io.ReadAll(pull.Body); err != nil || string(got) != content {
		t.Errorf("pulled %d of %d bytes: %v", len(got), len(content), err)
	}
	s.expectCleanExit()
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestSIGTERMLetsAWholeImageArrive(t *testing.T) {
	t.Parallel()
	s := start(t, newConfig(t), "--shutdown-timeout", "10m")
	image := harness.Image(1 << 20)
	interrupt := transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPatch && harness.Status(s.gate.URL+"/ready") == ready {
			s.terminate()
		}
		return s.client.Transport.RoundTrip(r)
	})
	harness.Must(t, harness.Push(t.Context(), s.addr+"/app:v1", image, remote.WithTransport(interrupt), remote.WithJobs(1)))
	s.expectCleanExit()
	harness.Must(t, harness.Pull(t.Context(), s.registry.Addr+"/app:v1", image))
}

func TestShutdownDelayAndTimeout(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	s := start(t, config, "--shutdown-delay", "1h")
	s.terminate()
	harness.Must(t, harness.Push(t.Context(), s.addr+"/app:v1", harness.Image(100)))
	if result := s.gate.Stop(); result.Exit != 128+int(syscall.SIGTERM) {
		t.Errorf("a second signal gave exit %d", result.Exit)
	}

	s = startBefore(t, s.registry, config, "--shutdown-delay", "500ms", "--shutdown-timeout", "500ms", "--upload-idle", "1h")
	u := s.begin("abandoned")
	signalled := time.Now()
	result := s.gate.Stop()
	if took := time.Since(signalled); result.Exit != 0 || took < time.Second {
		t.Errorf("exit %d after %v", result.Exit, took)
	}
	contains(t, "the log", result.Stderr, u.id)
}
