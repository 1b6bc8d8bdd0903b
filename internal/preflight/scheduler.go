package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/storage"
)

// readSchedulerState reads the file in which a pull-through cache keeps its expiry times, and without which it does
// not start.
func (p *Plan) readSchedulerState(ctx context.Context) []health.Finding {
	const key, limit = "scheduler-state.json", 16 << 20
	ttl := p.Config.Get("proxy", "ttl")
	if !p.proxy || ttl.Kind() != config.Absent && ttl.Kind() != config.Null && ttl.Duration() <= 0 {
		return nil
	}
	text, err := p.store.driver.Read(ctx, key, limit)
	if fault, ok := errors.AsType[*storage.Fault](err); ok {
		f := fault.Finding
		f.Impact, f.Message = health.ImpactPull, "cannot read "+key+" in the root: "+f.Message
		return []health.Finding{f}
	}
	var entries map[string]struct{ ExpiryData time.Time }
	if err != nil || len(text) == limit || json.Unmarshal(text, &entries) == nil {
		return nil
	}
	return []health.Finding{{
		Code: health.DataCorrupt, Impact: health.ImpactPull, Setting: "rootdirectory",
		Message: key + " in the root is damaged, which stops a pull-through cache from starting",
		Fix:     "delete that file; what is cached now will then not expire",
	}}
}
