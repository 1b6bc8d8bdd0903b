package harness

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
)

// Env is the whole environment that a child starts with. Every request for a host other than loopback goes to a
// stub that hangs up, so no name is looked up either, and each cloud SDK is kept from its metadata service.
func Env(t T) []string {
	t.Helper()
	stub := deadEnd(t)
	return append(proxyEnv(stub),
		"PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin",
		"HOME="+TempDir(t),
		"AWS_EC2_METADATA_DISABLED=true",
		"GCE_METADATA_HOST="+strings.TrimPrefix(stub, "http://"),
		"AZURE_TOKEN_CREDENTIALS=EnvironmentCredential",
		"AZURE_AUTHORITY_HOST="+strings.Replace(stub, "http:", "https:", 1),
		"OTEL_TRACES_EXPORTER=none",
	)
}

var deadEnd = Share(func(t T) string {
	return Stub(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A metadata server that knows nothing answers at once; one that hangs up is retried.
		if strings.HasPrefix(r.RequestURI, "/") {
			http.NotFound(w, r)
			return
		}
		Reset(w, r)
	}))
})

func proxyEnv(url string) []string {
	return []string{"HTTP_PROXY=" + url, "HTTPS_PROXY=" + url, "http_proxy=" + url, "https_proxy=" + url,
		"NO_PROXY=localhost,127.0.0.1", "no_proxy=localhost,127.0.0.1"}
}

// Hosts returns the variables that make a child reach these handlers under these host names, by HTTP or HTTPS on any
// port. They name a proxy that hangs up on every other host, and the test CA.
func Hosts(t T, hosts map[string]http.Handler) []string {
	t.Helper()
	url := Stub(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := r.URL.Hostname()
		switch h := hosts[host]; {
		case h == nil:
			Reset(w, r)
		case r.Method == http.MethodConnect:
			tunnel(w, host, h)
		default:
			h.ServeHTTP(w, r)
		}
	}))
	return append(proxyEnv(url), "SSL_CERT_FILE="+CAFile(t))
}

// tunnel answers a CONNECT by playing the host itself.
func tunnel(w http.ResponseWriter, host string, h http.Handler) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	config := &tls.Config{Certificates: []tls.Certificate{issue(CertOptions{Hosts: []string{host}})}}
	server := &http.Server{Handler: h, ErrorLog: quiet}
	_ = server.Serve(&oneConn{Conn: tls.Server(conn, config)})
}

// oneConn is a listener that yields one connection, which outlives it.
type oneConn struct {
	net.Conn
	once sync.Once
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.Conn, nil })
	return conn, err
}

func (l *oneConn) Addr() net.Addr { return l.LocalAddr() }
func (l *oneConn) Close() error   { return nil }

func dialLoopback(ctx context.Context, network, addr string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(addr)
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("refusing to dial %s: not loopback", addr)
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}
