// Package front tests the built gate with a real registry behind its front.
package front

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// stack is a registry with a gate before it.
type stack struct {
	t        *testing.T
	registry *harness.Registry
	gate     *harness.Gate
	// addr and url are the front's; api adds the path under which the registry's API lives.
	addr, url, api string
	socket         string
	client         *http.Client
}

// newConfig writes a config for an empty directory, with further top-level sections.
func newConfig(t *testing.T, sections ...string) string {
	storage := harness.FilesystemStorage(harness.TempDir(t)) + "\n  delete:\n    enabled: true"
	return harness.Config(t, append([]string{storage, "log:\n  level: error\n  accesslog:\n    disabled: true"}, sections...)...)
}

// start runs registry 3.1 and a ready gate with these further flags.
func start(t *testing.T, config string, flags ...string) *stack {
	t.Helper()
	return startBefore(t, harness.StartRegistry(t, harness.V31, harness.Cmd{Args: []string{config}}), config, flags...)
}

func startBefore(t *testing.T, registry *harness.Registry, config string, flags ...string) *stack {
	t.Helper()
	s := launch(t, registry, config, flags...)
	s.gate.WaitReady()
	return s
}

func launch(t *testing.T, registry *harness.Registry, config string, flags ...string) *stack {
	t.Helper()
	s := &stack{t: t, registry: registry, addr: harness.FreeAddr(t), socket: filepath.Join(harness.TempDir(t), "admin.sock")}
	s.url, s.api = "http://"+s.addr, "http://"+s.addr+"/v2/"
	s.client = &http.Client{Transport: harness.Transport(), Timeout: 5 * harness.Patience}
	s.gate = harness.Serve(t, harness.Cmd{Args: append([]string{
		config, "--upstream", registry.URL, "--front", s.addr, "--admin-socket", s.socket, "--timeout", "1m",
	}, flags...)})
	return s
}

// admin starts drain or undrain.
func (s *stack) admin(args ...string) *harness.Process {
	return harness.Start(s.t, harness.Cmd{Path: harness.GateBinary(s.t), Args: append(args, "--admin-socket", s.socket, "--timeout", "1m")})
}

// expect runs drain or undrain, checks its exit status and then that of /ready, and returns what it printed.
func (s *stack) expect(exit, ready int, args ...string) string {
	s.t.Helper()
	result := s.admin(args...).Wait()
	if got := harness.Status(s.gate.URL + "/ready"); result.Exit != exit || got != ready {
		s.t.Fatalf("%v exited %d and /ready is %d, want %d and %d:\n%s%s", args, result.Exit, got, exit, ready, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// awaitMetric waits for a whole line of /metrics.
func (s *stack) awaitMetric(line string) {
	s.t.Helper()
	s.gate.Await(line, func() bool {
		_, page := harness.Get(s.gate.URL + "/metrics")
		return strings.Contains(page, "\nregistry_gate_"+line+"\n")
	})
}

// send makes a request, with headers as name, value pairs. It may be called from any goroutine.
func (s *stack) send(status int, method, target string, body io.Reader, headers ...string) (http.Header, string) {
	s.t.Helper()
	request, _ := http.NewRequest(method, target, body)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := s.client.Do(request)
	if err != nil {
		s.t.Errorf("%s %s: %v", method, target, err)
		return nil, ""
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != status {
		s.t.Errorf("%s %s: status %d, want %d: %v %.300s", method, target, reply.StatusCode, status, err, text)
	}
	return reply.Header, string(text)
}

// upload is a chunked upload, driven one request at a time.
type upload struct {
	*stack
	repository, id string
	location       *url.URL
	sent           string
}

func (s *stack) begin(repository string) *upload {
	s.t.Helper()
	u := &upload{stack: s, repository: repository}
	u.follow(s.send(http.StatusAccepted, http.MethodPost, s.api+repository+"/blobs/uploads/", nil))
	u.id = path.Base(u.location.Path)
	return u
}

func (u *upload) follow(header http.Header, _ string) {
	u.location, _ = url.Parse(header.Get("Location"))
}

func (u *upload) chunk(text string) *upload {
	u.t.Helper()
	u.follow(u.send(http.StatusAccepted, http.MethodPatch, u.location.String(), strings.NewReader(text)))
	u.sent += text
	return u
}

// slowChunk leaves a PATCH in flight until the returned function is called.
func (u *upload) slowChunk(text string) (finish func()) {
	body, write := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		u.follow(u.send(http.StatusAccepted, http.MethodPatch, u.location.String(), body))
	}()
	u.t.Cleanup(func() {
		write.Close()
		<-done
	})
	_, _ = io.WriteString(write, text[:1])
	return func() {
		_, _ = io.WriteString(write, text[1:])
		write.Close()
		<-done
		u.sent += text
	}
}

// complete commits the upload, which the registry does only if every byte arrived, and returns the blob's URL.
func (u *upload) complete() string {
	u.t.Helper()
	header, _ := u.send(http.StatusCreated, http.MethodPut, u.location.String()+"&digest="+digest(u.sent), nil)
	return header.Get("Location")
}

func digest(text string) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text)))
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}
