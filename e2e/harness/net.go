package harness

import (
	"crypto/tls"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
)

// FreeAddr reserves a loopback host:port on which nothing listens, until the test ends.
func FreeAddr(t T) string {
	t.Helper()
	for range 1000 {
		// Below the ephemeral range no outgoing connection takes the port, and holding its UDP twin keeps other
		// test processes off it.
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(12000+rand.IntN(17000)))
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if conn, err := net.Dial("tcp", addr); err == nil {
			_, _ = conn.Close(), claim.Close()
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		return addr
	}
	t.Fatalf("no free port on loopback")
	return ""
}

// Listening reports whether addr accepts a connection.
func Listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// Transport returns a transport that trusts the test CA and reaches nothing but loopback.
func Transport() *http.Transport {
	return &http.Transport{
		DialContext:         dialLoopback,
		TLSClientConfig:     &tls.Config{RootCAs: CAPool()},
		MaxIdleConnsPerHost: 64,
		DisableCompression:  true,
	}
}

// Client is an HTTP client on Transport.
var Client = &http.Client{Transport: Transport(), Timeout: Patience}

// Get returns the status and body of url, or 0 and the error if nothing answered.
func Get(url string) (status int, body string) {
	resp, err := Client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(content)
}

// Status is the status that Get returns.
func Status(url string) int {
	status, _ := Get(url)
	return status
}

// Stub serves h on loopback and returns its URL.
func Stub(t T, h http.Handler) string {
	t.Helper()
	addr := FreeAddr(t)
	server := serve(t, addr, h, nil)
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + addr
}

var quiet = log.New(io.Discard, "", 0)

func serve(t T, addr string, h http.Handler, config *tls.Config) *http.Server {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	Must(t, err)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{Handler: h, ErrorLog: quiet}
	go func() { _ = server.Serve(listener) }()
	return server
}
