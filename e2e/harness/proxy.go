package harness

import (
	"crypto/tls"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Proxy stands before a server to count, delay and spoil requests. It keeps the Host header, so signatures hold.
type Proxy struct {
	Addr, URL string

	t       T
	tls     *tls.Config
	forward http.Handler

	mu       sync.Mutex
	server   *http.Server
	faults   []fault
	delay    time.Duration
	requests []string
}

type fault struct {
	match Match
	reply http.HandlerFunc
}

// NewProxy starts a proxy for the server at the URL target.
func NewProxy(t T, target string) *Proxy {
	t.Helper()
	return newProxy(t, target, "http", nil)
}

// NewTLSProxy starts a proxy that speaks HTTPS with cert.
func NewTLSProxy(t T, target string, cert Cert) *Proxy {
	t.Helper()
	return newProxy(t, target, "https", &tls.Config{Certificates: []tls.Certificate{cert.TLS}})
}

func newProxy(t T, target, scheme string, config *tls.Config) *Proxy {
	t.Helper()
	addr := FreeAddr(t)
	p := &Proxy{Addr: addr, URL: scheme + "://" + addr, t: t, tls: config, forward: Forward(target)}
	p.Up()
	t.Cleanup(p.Down)
	return p
}

// Forward passes requests on to the URL target as they are, and hangs up if it does not answer.
func Forward(target string) http.Handler {
	to := sure(url.Parse(target))
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = to.Scheme, to.Host, r.In.URL.RawQuery
		},
		Transport:    Client.Transport,
		ErrorLog:     quiet,
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, _ error) { Reset(w, r) },
	}
}

// Inject answers the requests that match with reply. The first fault that matches wins.
func (p *Proxy) Inject(match Match, reply http.HandlerFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, fault{match, reply})
}

// Heal removes every fault.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = nil
}

// Delay holds each request for d.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Requests lists every request so far as "METHOD /path?query".
func (p *Proxy) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Count is the number of requests so far.
func (p *Proxy) Count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.requests)
}

// Down closes the port and every connection.
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.server.Close()
	// Close misses a listener that Serve has not yet taken; Serve then closes it itself.
	for Listening(p.Addr) {
		time.Sleep(time.Millisecond)
	}
}

// Up opens the port again after Down.
func (p *Proxy) Up() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = serve(p.t, p.Addr, p, p.tls)
}

// Pass forwards a request untouched: for a reply that only watches, or that changes its mind.
func (p *Proxy) Pass(w http.ResponseWriter, r *http.Request) { p.forward.ServeHTTP(w, r) }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.requests = append(p.requests, r.Method+" "+r.URL.RequestURI())
	faults, delay := p.faults, p.delay
	p.mu.Unlock()
	time.Sleep(delay)
	for _, f := range faults {
		if f.match(r) {
			f.reply(w, r)
			return
		}
	}
	p.Pass(w, r)
}
