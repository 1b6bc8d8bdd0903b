// Package preflight turns the registry's config into checks, and runs the start-up verification.
package preflight

import (
	"cmp"
	"context"
	"crypto/x509"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/storage"
)

const (
	configCheck      = "config"
	defaultInterval  = 10 * time.Second
	defaultThreshold = 3
)

// Options are the flags that check and serve share, and those that shape serve's checks.
type Options struct {
	Config config.Input
	// PullOnly is --require pull.
	PullOnly bool
	// Starts is set when the registry starts on a pass. A full store or a blip that spares pulls then does not stop it.
	Starts bool
	// Wraps is set when the gate becomes the registry, and so has its very network.
	Wraps          bool
	Sidecar        bool
	ExpectImages   bool
	Running        string
	Timeout        time.Duration
	StartupTimeout time.Duration
	// Thorough compares two trees of images whole, which is too slow for a start.
	Thorough bool

	// Interval and Threshold are the config's, if zero.
	Interval          time.Duration
	Threshold         int
	PushInterval      time.Duration
	StayReady         bool
	Upstream          string
	UpstreamTransport http.RoundTripper
	// FrontCertificate, if not nil, returns the certificate that the front serves now.
	FrontCertificate func() *x509.Certificate

	// OnRequest, if not nil, is called for each request to the store.
	OnRequest func()
	// OnImages, if not nil, is told whether the root holds images each time that a look at the store shows it.
	OnImages func(health.Status)
}

// Plan is a config made into checks.
type Plan struct {
	// Config is nil if the file could not be read.
	Config *config.Config

	options Options
	// static is what the config alone shows.
	static   []health.Finding
	services []health.Check

	// name is the store's check's. The store is nil if the gate cannot reproduce or open it.
	name      string
	store     *store
	rehearsal *storage.Store
	readOnly  bool
	proxy     bool
	// lasting are the warnings of the verification that no probe would find again.
	lasting []health.Finding
	// heldImages is set once the root has been seen to hold any.
	heldImages bool
}

// New reads the config and prepares its checks. It makes no request.
func New(ctx context.Context, o Options) *Plan {
	if o.OnRequest == nil {
		o.OnRequest = func() {}
	}
	if o.OnImages == nil {
		o.OnImages = func(health.Status) {}
	}
	cfg, findings := config.Load(o.Config)
	p := &Plan{Config: cfg, options: o, static: findings}
	if cfg == nil {
		return p
	}
	stock := cfg.Get("health", "storagedriver")
	p.options.Interval = cmp.Or(o.Interval, max(stock.Get("interval").Duration(), 0), defaultInterval)
	p.options.Threshold = cmp.Or(o.Threshold, max(int(stock.Get("threshold").Int()), 0), defaultThreshold)
	p.proxy = cfg.Get("proxy", "remoteurl").Text() != ""
	// A cache writes whatever it pulls, read-only or not.
	p.readOnly = cfg.Get("storage", "maintenance", "readonly", "enabled").Bool() && !p.proxy

	p.openStore(ctx)
	p.services, findings = services(serviceInput{
		cfg: cfg, timeout: o.Timeout, interval: p.options.Interval, threshold: p.options.Threshold,
		serving: o.Starts, upstream: o.Upstream, upstreamTransport: o.UpstreamTransport, frontCertificate: o.FrontCertificate,
	})
	p.static = slices.Concat(p.static, p.locate(findings), listenFindings(cfg, o))
	return p
}

func (p *Plan) openStore(ctx context.Context) {
	cfg := p.Config
	p.name = "storagedriver_" + cfg.Driver
	if cfg.Driver == "" {
		// The config has said why.
		return
	}
	open := openers[cfg.Driver]
	if open == nil {
		open = openOther
	}
	var findings []health.Finding
	p.store, findings = open(ctx, storeInput{
		cfg: cfg, params: cfg.Get("storage", cfg.Driver), redirects: !cfg.Get("storage", "redirect", "disable").Bool(),
		sidecar: p.options.Sidecar, timeout: p.options.Timeout, onRequest: p.options.OnRequest,
	})
	for _, f := range p.attribute(findings) {
		// No probe judges these again, so they must not pass for a probe's first result.
		if f.Impact == health.ImpactNone || strings.HasPrefix(string(f.Code), "config_") {
			f.Check = configCheck
		}
		p.static = append(p.static, f)
	}
	if p.store != nil {
		p.rehearsal = p.rehearse(p.store.driver)
	}
}

func (p *Plan) rehearse(driver storage.Driver) *storage.Store {
	return storage.NewStore(driver, storage.Options{ReadOnly: p.readOnly, ProbeByListing: p.store.probeByListing})
}

// attribute gives the store's findings their check's name, their setting's whole path, and its source.
func (p *Plan) attribute(findings []health.Finding) []health.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		f := &findings[i]
		f.Check = cmp.Or(f.Check, p.name)
		if f.Setting == "" && p.store != nil && aboutEndpoint(f.Code) {
			f.Setting = p.store.endpoint
		}
		if !strings.HasPrefix(f.Setting, "storage.") {
			f.Setting = strings.TrimSuffix("storage."+p.Config.Driver+"."+f.Setting, ".")
		}
		if p.proxy && f.Impact == health.ImpactPush {
			f.Impact = health.ImpactPull
		}
		f.Message = p.scrub(f.Message)
	}
	return p.locate(findings)
}

func aboutEndpoint(code health.Code) bool {
	return strings.HasPrefix(string(code), "endpoint_") || strings.HasPrefix(string(code), "tls_")
}

func (p *Plan) locate(findings []health.Finding) []health.Finding {
	for i := range findings {
		if f := &findings[i]; f.Source == "" && f.Setting != "" {
			f.Source = p.Config.Locate(f.Setting)
		}
	}
	return findings
}

// scrub is the last resort against a store that echoes a secret. A short one would also match ordinary words.
func (p *Plan) scrub(text string) string {
	for _, secret := range p.Config.Secrets() {
		if secret = strings.TrimSpace(secret); len(secret) >= 10 {
			text = strings.ReplaceAll(text, secret, "(hidden)")
		}
	}
	return text
}

// Registry names the version whose rules apply, or is empty if the config could not be read.
func (p *Plan) Registry() string {
	if p.Config == nil {
		return ""
	}
	return p.Config.Dialect.Name
}
