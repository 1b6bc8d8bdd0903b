package preflight

import (
	"net/http"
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
	// upstream is the registry's own listener, or empty. It is reached through upstreamTransport, if that is not nil.
	upstream          string
	upstreamTransport http.RoundTripper
}

// services returns the checks of everything but the store, and the findings that the config alone gives.
//
// The start-up verification runs each check that is marked Verified, and a failure there stops the gate. The others
// (health.*, upstream) are states: they govern readiness, and a plain `check` runs them once.
func services(in serviceInput) ([]health.Check, []health.Finding) {
	return nil, nil
}
