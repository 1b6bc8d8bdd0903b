package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/front"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/internal/usage"
	"github.com/registrygate/registry-gate/server"
)

const (
	scrapeInterval = 10 * time.Second
	// adminGrace lets a drain that ended together with the last upload send its reply.
	adminGrace = time.Second
)

// FrontOptions are the flags of `serve` about the registry's traffic.
type FrontOptions struct {
	Front                          string
	FrontCert, FrontKey            string
	UpstreamCA                     string
	AdminSocket                    string
	SharedUploads                  bool
	UploadIdle, UsageWindow        time.Duration
	ShutdownDelay, ShutdownTimeout time.Duration
}

// validate refuses flags that would silently do nothing, or harm.
func (o FrontOptions) validate(upstream *url.URL) error {
	switch {
	case o.Front != "" && upstream.Host == "":
		return Usage("--front needs --upstream, the registry's own listener")
	case o.Front != "" && leadsTo(upstream, o.Front):
		return Usage("--upstream is the front's own address: give the registry another port in http.addr")
	case (o.FrontCert == "") != (o.FrontKey == ""):
		return Usage("give both --front-tls-cert and --front-tls-key")
	case o.FrontCert != "" && o.Front == "":
		return Usage("--front-tls-cert needs --front")
	case o.UpstreamCA != "" && upstream.Scheme != "https":
		return Usage("--upstream-ca needs an --upstream that starts with https://")
	}
	return nil
}

// leadsTo reports whether a request for target would plainly arrive at the listen address.
func leadsTo(target *url.URL, listen string) bool {
	host, port, _ := net.SplitHostPort(listen)
	if port != cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme]) {
		return false
	}
	name := strings.Replace(target.Hostname(), "localhost", "127.0.0.1", 1)
	return name == strings.Replace(host, "localhost", "127.0.0.1", 1) || anyAddress(host) && (net.ParseIP(name).IsLoopback() || anyAddress(name))
}

func anyAddress(host string) bool {
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// loadRoots returns nil, which stands for the system's roots, if file is empty.
func loadRoots(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("--upstream-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--upstream-ca: %s holds no PEM certificate", file)
	}
	return roots, nil
}

// doorway is the way that the registry's traffic takes, with or without a front, and the means to close it.
type doorway struct {
	o        ServeOptions
	log      *logrus.Logger
	monitor  *health.Monitor
	upstream *url.URL
	roots    *x509.CertPool

	front  *front.Front // nil without --front
	admin  *http.Server // nil without --admin-socket
	socket net.Listener
	// watchUse reports InUse until its context ends.
	watchUse func(context.Context, func(health.Condition))
}

// newDoorway judges the flags alone.
func newDoorway(log *logrus.Logger, o ServeOptions, monitor *health.Monitor) (*doorway, error) {
	upstream, err := url.Parse(o.Upstream)
	if err != nil {
		return nil, Usage("--upstream is not a URL")
	}
	if err := o.validate(upstream); err != nil {
		return nil, err
	}
	roots, err := loadRoots(o.UpstreamCA)
	return &doorway{o: o, log: log, monitor: monitor, upstream: upstream, roots: roots}, err
}

// probeTransport reaches the registry with the same trust as the front.
func (d *doorway) probeTransport() http.RoundTripper {
	return storehttp.Client(storehttp.Options{Timeout: d.o.Timeout, NoProxy: true, RootCAs: d.roots}).Transport
}

// prepare does all but open the front, so that a bad certificate or socket shows before a long verification.
func (d *doorway) prepare(cfg *config.Config, metrics prometheus.Registerer) error {
	d.monitor.Set(usage.Pending())
	if d.o.Front != "" {
		if err := d.prepareFront(cfg, metrics); err != nil {
			return err
		}
	} else if page := metricsPage(cfg, d.upstream.Hostname()); page != "" {
		client := storehttp.Client(storehttp.Options{Timeout: d.o.Timeout, NoProxy: true})
		d.watchUse = usage.Metrics{URL: page, Client: client, Window: d.o.UsageWindow, Interval: scrapeInterval}.Run
	} else {
		d.monitor.Set(usage.Unwatched())
		d.watchUse = func(context.Context, func(health.Condition)) {}
	}

	if d.o.AdminSocket == "" {
		return nil
	}
	listener, err := server.ListenAdmin(d.o.AdminSocket)
	if err != nil {
		return fmt.Errorf("--admin-socket: %w", err)
	}
	drainer := front.NewDrainer(d.front, d.monitor.Set, d.log)
	d.admin = &http.Server{Handler: server.NewAdmin(drainer.Drain, drainer.Undrain), ReadHeaderTimeout: 10 * time.Second}
	d.socket = listener
	go func() { _ = d.admin.Serve(listener) }()
	return nil
}

func (d *doorway) prepareFront(cfg *config.Config, metrics prometheus.Registerer) (err error) {
	if d.o.SharedUploads && (cfg.Get("http", "secret").Text() == "" || cfg.Driver == "inmemory") {
		d.log.Warn("--shared-uploads needs http.secret and a shared store: as it is, a drain or a shutdown can lose a push")
	}
	prefix := cfg.Get("http", "prefix").Text()
	if path := strings.TrimRight(d.upstream.Path, "/"); path != "" && path != strings.TrimRight(prefix, "/") {
		return Usage("the front forwards paths as they come: take %q off --upstream", d.upstream.Path)
	}
	traffic := usage.NewTraffic(d.o.UsageWindow)
	d.watchUse = traffic.Run
	onReply := func(route, method string, status int) {
		traffic.Observe(route, method, status)
		// An upgrade right after the very first push relies on HoldsImages, which must not wait for the next interval.
		if status == http.StatusCreated && !slices.ContainsFunc(d.monitor.Snapshot().Conditions, knownToHoldImages) {
			d.monitor.ProbeSoon()
		}
	}
	d.front, err = front.New(front.Options{
		Upstream: d.upstream, UpstreamTLS: &tls.Config{RootCAs: d.roots}, DialTimeout: d.o.Timeout, Prefix: prefix,
		H2C:      cfg.Get("http", "h2c", "enabled").Bool(),
		CertFile: d.o.FrontCert, KeyFile: d.o.FrontKey, SharedUploads: d.o.SharedUploads, UploadIdle: d.o.UploadIdle,
		OnErrors: d.monitor.ProbeSoon, OnReply: onReply, Metrics: metrics, Log: d.log,
	})
	return err
}

func knownToHoldImages(c health.Condition) bool {
	return c.Type == health.HoldsImages && c.Status == health.True
}

// metricsPage returns the URL of the registry's own metrics, or "" if it serves none. host is the registry's, if known.
func metricsPage(cfg *config.Config, host string) string {
	debug := cfg.Get("http", "debug")
	listenHost, port, err := net.SplitHostPort(debug.Get("addr").Text())
	if err != nil || !debug.Get("prometheus", "enabled").Bool() {
		return ""
	}
	if !anyAddress(listenHost) {
		host = listenHost
	}
	page := url.URL{
		Scheme: "http", Host: net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port),
		Path: cmp.Or(debug.Get("prometheus", "path").Text(), "/metrics"),
	}
	return page.String()
}

// open lets traffic in. The channel gets an error if the front stops serving by itself.
func (d *doorway) open() (<-chan error, error) {
	if d.front == nil {
		return nil, nil
	}
	listener, err := net.Listen("tcp", d.o.Front)
	if err != nil {
		return nil, fmt.Errorf("--front: %w", err)
	}
	d.log.WithField("address", listener.Addr().String()).Info("the front is open")
	failed := make(chan error, 1)
	go func() { failed <- d.front.Serve(listener) }()
	return failed, nil
}

// leave is the SIGTERM sequence: go unready, serve on while that is noticed, then let what is under way finish.
func (d *doorway) leave() {
	d.monitor.Stop()
	if d.front == nil {
		time.Sleep(d.o.ShutdownDelay)
		return
	}
	d.front.Stopping()
	time.Sleep(d.o.ShutdownDelay)
	ctx, cancel := context.WithTimeout(context.Background(), d.o.ShutdownTimeout)
	defer cancel()
	d.front.Shutdown(ctx)
}

// close removes the admin socket.
func (d *doorway) close() {
	if d.admin == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), adminGrace)
	defer cancel()
	_ = d.admin.Shutdown(ctx) // a drain still waiting learns of the end by losing its connection
	// Shutdown closes the listener only if Serve has got as far as to register it.
	_ = d.socket.Close()
}
