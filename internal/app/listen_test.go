package app

import (
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener whose connections follow the test's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func TestTheProbePortClosesConnectionsThatHangOn(t *testing.T) {
	const request = "GET / HTTP/1.1\r\nHost: a\r\n"
	for sent, want := range map[string]time.Duration{
		"": 10 * time.Second, request: 10 * time.Second, request + "Content-Length: 9\r\n\r\n": 30 * time.Second,
		request + "\r\n": 2 * time.Minute, request + "\r\nGET / HT": 2 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			listener := make(pipes)
			defer serveProbes(listener, http.NotFoundHandler()).Close()
			client, server := net.Pipe()
			listener <- server
			began := time.Now()
			_, _ = io.WriteString(client, sent)
			_, _ = io.Copy(io.Discard, client)
			if took := time.Since(began); took != want {
				t.Errorf("after %q the connection lasted %v, want %v", sent, took, want)
			}
			time.Sleep(time.Second) // the server lingers before it closes
		})
	}
}
