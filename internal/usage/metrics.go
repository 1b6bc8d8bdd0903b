package usage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

const (
	maxPage = 16 << 20
	// retryInterval is short because the registry usually starts just after the gate.
	retryInterval = time.Second
)

// Metrics judges use by the registry's own request counters.
type Metrics struct {
	// URL is the registry's metrics page.
	URL string
	// Client must have a time-out.
	Client *http.Client
	// Window is how long use counts, and Interval the longest time between scrapes.
	Window, Interval time.Duration
}

// reading is one scrape.
type reading struct {
	at time.Time
	// started is when the registry's process did; zero where it does not say.
	started time.Time
	uses    float64
}

// Run reports the InUse condition to set until ctx ends.
func (m Metrics) Run(ctx context.Context, set func(health.Condition)) {
	interval := max(min(m.Interval, m.Window/10), 100*time.Millisecond)
	var (
		e      evidence
		last   reading
		missed bool
	)
	for {
		wait := interval
		now, err := m.scrape(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			set(inUse(health.Unknown, "ScrapeFailed", fmt.Sprintf("cannot read the registry's metrics at %s: %v", m.URL, err)))
			missed, wait = true, min(interval, retryInterval)
		default:
			e.add(last, now, missed)
			set(e.condition(m.Window))
			last, missed = now, false
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// add takes in what happened between two readings. missed says that scrapes failed in between.
func (e *evidence) add(last, now reading, missed bool) {
	first := last.at.IsZero()
	restarted := now.uses < last.uses || !now.started.Equal(last.started)
	used := now.uses > last.uses || restarted && now.uses > 0

	switch {
	case used && !first && !missed:
		e.used = now.at
	case used:
		// It happened while nobody was looking: only the earliest that it can have been is known.
		e.used = last.at
		if now.started.After(e.used) && now.started.Before(now.at) {
			e.used = now.started
		}
	}
	// A restart loses what was counted after the last scrape, and without a start time any gap may hide one.
	if first || used || restarted || missed && now.started.IsZero() {
		e.quietSince = now.at
	}
}

func (m Metrics) scrape(ctx context.Context) (reading, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.URL, nil)
	if err != nil {
		return reading{}, errors.New("that is not a URL")
	}
	reply, err := m.Client.Do(request)
	if err != nil {
		return reading{}, storehttp.Plain(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return reading{}, fmt.Errorf("status %d", reply.StatusCode)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(http.MaxBytesReader(nil, reply.Body, maxPage))
	if err != nil {
		return reading{}, storehttp.Plain(err)
	}

	// Request counters appear only after first use, so their absence means none only on a registry's page.
	registry := false
	for name := range families {
		registry = registry || strings.HasPrefix(name, "registry_http_")
	}
	if !registry {
		return reading{}, errors.New("the page has no registry_http_ metrics")
	}

	r := reading{at: time.Now()}
	for _, start := range families["process_start_time_seconds"].GetMetric() {
		r.started = time.UnixMilli(int64(start.GetGauge().GetValue() * 1000))
	}
	for _, series := range families["registry_http_requests_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if status, err := strconv.Atoi(labels["code"]); err == nil && isUse(labels["handler"], labels["method"], status) {
			r.uses += series.GetCounter().GetValue()
		}
	}
	return r, nil
}
