package preflight

import (
	"context"
	"crypto/x509"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
)

type serviceInput struct {
	cfg *config.Config
	// timeout bounds one request.
	timeout time.Duration
	// interval and threshold are the pull probe's.
	interval  time.Duration
	threshold int
	// serving is set if the checks will run on beside a registry.
	serving bool
	// upstream is the registry's own listener, or empty. It is reached through upstreamTransport, if that is not nil.
	upstream          string
	upstreamTransport http.RoundTripper
	// frontCertificate is nil unless the front serves TLS.
	frontCertificate func() *x509.Certificate
}

// services returns the checks of everything but the store, and the findings that the config alone gives.
//
// The start-up verification runs each check that is marked Verified, and a failure there stops the gate. The others
// (health.*, upstream) are states: they govern readiness, and a plain `check` runs them once.
func services(in serviceInput) ([]health.Check, []health.Finding) {
	var checks []health.Check
	findings := secretFindings(in.cfg)
	for _, service := range []func(serviceInput) ([]health.Check, []health.Finding){
		authService, tlsService, redisService, proxyService, healthService, upstreamService, frontService,
	} {
		c, f := service(in)
		checks, findings = append(checks, c...), append(findings, f...)
	}
	return checks, findings
}

// startupCheck makes a check of something that the registry needs in order to start. run may keep state without a lock.
func (in serviceInput) startupCheck(name string, run func(context.Context) []health.Finding) health.Check {
	var turn sync.Mutex
	return health.Check{
		Name: name, Impact: health.ImpactPull, Verified: true,
		Interval: in.interval, Threshold: in.threshold, Timeout: in.timeout,
		Run: func(ctx context.Context) []health.Finding {
			// The start-up verification may have given up on a call that is still running.
			turn.Lock()
			defer turn.Unlock()
			findings := slices.Clone(run(ctx))
			for i := range findings {
				findings[i].Check = name
			}
			return findings
		},
	}
}

func secretFindings(cfg *config.Config) []health.Finding {
	secret := cfg.Get("http", "secret")
	takesPushes := cfg.Get("proxy", "remoteurl").Text() == "" && !cfg.Get("storage", "maintenance", "readonly", "enabled").Bool()
	if secret.Text() != "" || !takesPushes {
		return nil
	}
	f := warningAt(secret, health.SecretUnset,
		"http.secret is not set, so each registry process makes up its own: an upload fails if it crosses replicas or a restart",
		"give all replicas the same random value, for example in REGISTRY_HTTP_SECRET")
	f.Check = "config"
	return []health.Finding{f}
}

// failureAt returns a finding that blames v for stopping pulls. It belongs to no check yet.
func failureAt(v config.Value, code health.Code, message, fix string) health.Finding {
	f := v.Invalid(message, fix)
	f.Check, f.Code = "", code
	return f
}

func warningAt(v config.Value, code health.Code, message, fix string) health.Finding {
	f := failureAt(v, code, message, fix)
	f.Impact = health.ImpactNone
	return f
}
