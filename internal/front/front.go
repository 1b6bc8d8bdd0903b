// Package front is a streaming reverse proxy for a registry that knows which uploads are open.
package front

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// idleTimeout is above the minute that most load balancers keep a connection, so that they close it first.
	idleTimeout = 2 * time.Minute
)

// Options configure a Front. Only Prefix, H2C, the TLS settings and SharedUploads may be left out.
type Options struct {
	// Upstream is the registry's own listener. Paths are forwarded as they come.
	Upstream *url.URL
	// UpstreamTLS applies to an https Upstream.
	UpstreamTLS *tls.Config
	// DialTimeout bounds connecting to Upstream. Nothing bounds a body.
	DialTimeout time.Duration
	// Prefix is the registry's http.prefix.
	Prefix string
	// H2C accepts HTTP/2 without TLS, as a registry with http.h2c.enabled does.
	H2C bool
	// CertFile and KeyFile make the front serve TLS.
	CertFile, KeyFile string
	// SharedUploads says that other replicas can continue an upload.
	SharedUploads bool
	// UploadIdle is how long an upload may be silent before it is forgotten.
	UploadIdle time.Duration
	// OnErrors is called on a burst of 5xx from the registry. It must not block.
	OnErrors func()
	// OnReply is told the route, method and status of each reply. It must not block.
	OnReply func(route, method string, status int)
	Metrics prometheus.Registerer
	Log     *logrus.Logger
}

// Front forwards every request to the registry.
type Front struct {
	root      string
	onReply   func(route, method string, status int)
	log       *logrus.Logger
	server    *http.Server
	proxy     *httputil.ReverseProxy
	transport *transport
	uploads   *tracker
	metrics   *metrics
	errors    burst
	pair      *keyPair // nil without TLS

	downLog, limitLog  throttle
	draining, stopping atomic.Bool
}

// New returns a Front that does not listen yet. It fails if the certificate cannot be loaded.
func New(o Options) (*Front, error) {
	f := &Front{root: apiRoot(o.Prefix), onReply: o.OnReply, log: o.Log, errors: burst{report: o.OnErrors}}
	f.uploads = newTracker(o.SharedUploads, o.UploadIdle, f.forgot)
	f.metrics = newMetrics(o.Metrics, f.uploads.count)

	// What net/http logs is mostly clients' doing, such as a port scan's failed handshake.
	debug := stdlog.New(debugWriter{o.Log}, "", 0)
	buffers := &bufferPool{}
	f.transport = newTransport(o, buffers)
	f.proxy = &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { rewrite(r, o.Upstream) },
		Transport:    f.transport,
		BufferPool:   buffers,
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) { w.(*exchange).fail(r.Context(), err) },
		ErrorLog:     debug,
	}
	f.server = &http.Server{
		Handler:           http.HandlerFunc(f.forward),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       max(idleTimeout, o.UploadIdle),
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          debug,
		Protocols:         new(http.Protocols),
	}
	f.server.Protocols.SetHTTP1(true)
	f.server.Protocols.SetHTTP2(true)
	f.server.Protocols.SetUnencryptedHTTP2(o.H2C)
	if o.CertFile != "" {
		pair, err := loadKeyPair(o.CertFile, o.KeyFile, o.Log)
		if err != nil {
			return nil, err
		}
		f.pair = pair
		watchExpiry(o.Metrics, pair)
		f.server.TLSConfig = &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.current(), nil },
		}
	}
	return f, nil
}

// Certificate returns the one that a Front with TLS serves now.
func (f *Front) Certificate() *x509.Certificate { return f.pair.current().Leaf }

// Serve answers on l until Shutdown, and then returns nil.
func (f *Front) Serve(l net.Listener) error {
	var err error
	if f.server.TLSConfig != nil {
		err = f.server.ServeTLS(l, "", "")
	} else {
		err = f.server.Serve(l)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("serving the front: %w", err)
}

// Stopping starts asking clients to reconnect, so that they move to another replica before Shutdown.
func (f *Front) Stopping() {
	f.stopping.Store(true)
}

// Shutdown lets open uploads and requests in flight finish, and cuts off what remains when ctx ends. The listener
// and idle connections stay open until the uploads are done, since their next chunks have yet to arrive.
func (f *Front) Shutdown(ctx context.Context) {
	f.Stopping()
	if open := f.uploads.count(); open > 0 {
		f.log.WithField("uploads", open).Info("waiting for open uploads")
	}
	f.uploads.awaitPushes(ctx)
	err := f.server.Shutdown(ctx)
	logLeftBehind(f.log, "shutdown", f.uploads.list())
	if err != nil {
		f.log.Warn("shutdown cut off the connections that were still busy")
		_ = f.server.Close() // its only error is the listener's, which is closed already
	}
	f.transport.CloseIdleConnections()
}

func (f *Front) forgot(reason string) {
	f.metrics.forgotten.WithLabelValues(reason).Inc()
	if reason == forgotLimit && f.limitLog.allow() {
		f.log.Warnf("more than %d uploads are open: forgetting the longest silent, which drain will not wait for", f.uploads.limit)
	}
}

type debugWriter struct{ log *logrus.Logger }

func (w debugWriter) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if strings.Contains(line, "panic serving") || strings.Contains(line, "Accept error") {
		w.log.Error(line)
	} else {
		w.log.Debug(line)
	}
	return len(p), nil
}
