// Package server answers probes, and shows a health.Monitor's state to people and to Prometheus.
package server

import (
	"net/http"
	"sync/atomic"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/registrygate/registry-gate/health"
)

// Options configure the routes.
type Options struct {
	// Monitor is required.
	Monitor *health.Monitor
	// Version is the gate's own.
	Version string
	// Registry, if set, names the registry version whose rules apply. It is asked on each request that shows it.
	Registry func() string
	// Metrics is what /metrics serves. New adds the Monitor's metrics to it, and makes one if it is nil.
	Metrics *prometheus.Registry
}

type server struct {
	options Options
	routes  http.Handler
	cache   atomic.Pointer[probeReplies]
}

// New returns the handler of the probe port. No request to it reaches a dependency or changes anything.
func New(o Options) http.Handler {
	if o.Registry == nil {
		o.Registry = func() string { return "" }
	}
	if o.Metrics == nil {
		o.Metrics = prometheus.NewRegistry()
	}
	o.Metrics.MustRegister(collector{o})

	s := &server{options: o}
	r := chi.NewRouter()
	for path, handler := range map[string]http.HandlerFunc{
		"/live":         s.live,
		"/livez":        s.live,
		"/ready":        s.ready,
		"/readyz":       s.ready,
		"/ready/push":   s.readyPush,
		"/debug/health": s.debugHealth,
		"/status":       s.status,
		"/":             s.page,
		"/metrics":      promhttp.HandlerFor(o.Metrics, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP,
	} {
		r.Get(path, handler)
		r.Head(path, handler)
	}
	s.routes = r
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Load balancers ask this far more often than anything else, and the router allocates.
	if r.URL.Path == "/ready" && r.Method == http.MethodGet {
		s.ready(w, r)
		return
	}
	s.routes.ServeHTTP(w, r)
}

const (
	textType = "text/plain; charset=utf-8"
	jsonType = "application/json"
	htmlType = "text/html; charset=utf-8"
)

// reply is a finished answer.
type reply struct {
	ok          bool
	contentType string
	body        []byte
}

// plainOK sets no header: net/http finds the type by itself, and copies the header map only if it was touched.
var plainOK = reply{ok: true, body: []byte("ok")}

func (p reply) write(w http.ResponseWriter) {
	if p.contentType != "" {
		h := w.Header()
		h.Set("Content-Type", p.contentType)
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
	}
	if !p.ok {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = w.Write(p.body) // the client has gone
}
