package soak

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestProbesAnswerBesideThousandsOfConnections(t *testing.T) {
	const each = 5000
	config, front := h.Config(t, h.FilesystemStorage(h.TempDir(t)), "log: {level: error, accesslog: {disabled: true}}"), h.FreeAddr(t)
	registry := h.StartRegistry(t, h.V31, h.Cmd{Args: []string{config}})
	gate := h.Serve(t, h.Cmd{Args: []string{config, "--upstream", registry.URL, "--front", front}}).WaitReady()
	before := gate.Metric("process_open_fds")

	// An idle connection has had its reply. The others are silent from the start, or stop in mid-header.
	var idle, slow []net.Conn
	dial := func(addr, text string) net.Conn {
		conn, err := net.Dial("tcp", addr)
		h.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, text)
		h.Must(t, err)
		return conn
	}
	for _, addr := range []string{gate.Addr, front} {
		for range each / 2 {
			conn := dial(addr, "GET / HTTP/1.1\r\nHost: gate\r\n\r\n")
			_, err := conn.Read(make([]byte, 1))
			h.Must(t, err)
			idle = append(idle, conn)
		}
	}
	// On a busy machine the first may have timed out before the last is open, so they are topped up.
	gate.Await("all connections to be open at once", func() bool {
		// A few of the descriptors are the test's own requests.
		missing := int(before + 2*each + 8 - gate.Metric("process_open_fds"))
		for i := range min(missing, 1000) {
			slow = append(slow, dial([]string{gate.Addr, front}[i%2], []string{"", "GET /v2/ HTTP/1.1\r\nHost: ga"}[i/2%2]))
		}
		return missing <= 0
	})

	var slowest time.Duration
	for range 100 {
		for _, path := range []string{"/ready", "/live"} {
			began := time.Now()
			h.Client.CloseIdleConnections()
			if status, body := h.Get(gate.URL + path); status != http.StatusOK {
				t.Fatalf("%s answered %d: %s", path, status, body)
			}
			slowest = max(slowest, time.Since(began))
		}
	}
	image := h.Image(1 << 20)
	h.Must(t, h.Push(t.Context(), front+"/app:v1", image))
	h.Must(t, h.Pull(t.Context(), front+"/app:v1", image))
	t.Logf("with %d connections: the slowest probe took %v, and the gate has %.0f MiB of its own", len(idle)+len(slow), slowest, gate.Memory("RssAnon"))

	for _, conn := range slow {
		h.Must(t, conn.SetReadDeadline(time.Now().Add(h.Patience)))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the gate keeps a connection that never finished its headers")
		}
	}
	for _, conn := range idle {
		h.Must(t, conn.Close())
	}
	gate.Await("the descriptors to be closed", func() bool { return gate.Metric("process_open_fds") < before+32 })
}
