package usage

import (
	"context"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
)

// Traffic judges use by the replies that pass through the front.
type Traffic struct {
	window time.Duration
	// resumed wakes Run on the first use after a window without any.
	resumed chan struct{}

	mu   sync.Mutex
	used time.Time
}

// NewTraffic returns a Traffic for which use counts for window.
func NewTraffic(window time.Duration) *Traffic {
	return &Traffic{window: window, resumed: make(chan struct{}, 1)}
}

// Observe takes note of a reply. It is cheap and never blocks.
func (t *Traffic) Observe(route, method string, status int) {
	if !isUse(route, method, status) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.used) >= t.window {
		select {
		case t.resumed <- struct{}{}:
		default:
		}
	}
	t.used = now
}

// Run reports the InUse condition to set until ctx ends. The watch starts with the call.
func (t *Traffic) Run(ctx context.Context, set func(health.Condition)) {
	e := evidence{quietSince: time.Now()}
	for {
		t.mu.Lock()
		if e.used = t.used; !e.used.IsZero() {
			e.quietSince = e.used
		}
		c := e.condition(t.window)
		t.mu.Unlock()
		set(c)

		var windowEnds <-chan time.Time
		if c.Status != health.False {
			windowEnds = time.After(t.window - time.Since(e.quietSince))
		}
		select {
		case <-ctx.Done():
			return
		case <-t.resumed:
		case <-windowEnds:
		}
	}
}
