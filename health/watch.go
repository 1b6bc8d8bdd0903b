package health

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// pullRetry leaves a store that has returned another 1.5 s to answer, and still be seen within 3 s.
	pullRetry       = 1500 * time.Millisecond
	firstStartRetry = 100 * time.Millisecond
	firstPushRetry  = 2 * time.Second
	// staleSlack keeps a busy node from passing for a stuck loop.
	staleSlack = 10 * time.Second
)

// watch is one check and what is known of it.
type watch struct {
	Check
	wake chan struct{}

	// These belong to the check's loop.
	runner   runner
	failures int // in a row
	backoff  time.Duration
	next     time.Time // zero if there is to be no other run

	// These are written under Monitor.mu.
	findings    []Finding // worst first
	duration    time.Duration
	lastSuccess time.Time
	staleAt     time.Time // zero for never
	reported    string
}

func seeds(f Finding, c Check) bool {
	if !c.Verified || f.Check != c.Name {
		return false
	}
	return f.Impact == c.Impact || f.Impact == ImpactNone && c.Impact == ImpactPull
}

func newWatch(c Check, verified []Finding, now time.Time) *watch {
	if c.Timeout <= 0 {
		c.Timeout = defaultTimeout
	}
	w := &watch{Check: c, wake: make(chan struct{}, 1), runner: runner{check: c}}
	if !c.Verified {
		w.findings = []Finding{{Check: c.Name, Code: CheckStale, Impact: c.Impact, Message: "no result yet"}}
		w.reported = signature(w.findings)
		w.schedule(now, now)
		return w
	}
	for _, f := range verified {
		if seeds(f, c) {
			w.findings = append(w.findings, f)
		}
	}
	if !fails(worstFirst(w.findings)) {
		w.lastSuccess, w.reported = now, signature(w.findings)
	}
	if c.Interval > 0 {
		w.schedule(now.Add(w.delay(Worst(w.findings))), now)
	}
	return w
}

func fails(findings []Finding) bool {
	return Worst(findings) != ImpactNone
}

// definite reports whether findings hold a failure that waiting out a threshold would only hide.
func definite(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool {
		return f.Impact != ImpactNone && (!f.Transient || f.Code == StorageFull)
	})
}

func (m *Monitor) loop(ctx context.Context, w *watch) {
	defer w.runner.finish(stopWait)
	for !w.next.IsZero() {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
			w.backoff = 0
		case <-time.After(time.Until(w.next)):
		}

		start := time.Now()
		findings := w.runner.run(ctx)
		if definite(findings) && !fails(w.findings) {
			start = time.Now()
			findings = w.runner.run(ctx)
		}
		// What a cancelled run found says nothing about the dependency.
		if ctx.Err() != nil {
			return
		}
		m.update(func(now time.Time) {
			wasDown := Worst(w.findings) == ImpactPull && !w.lastSuccess.IsZero()
			w.record(findings, start, now)
			if wasDown && Worst(w.findings) != ImpactPull {
				m.wakeLocked(ImpactPush)
			}
		})
	}
}

// record takes in the result of the run that began at start, and plans the next.
func (w *watch) record(findings []Finding, start, now time.Time) {
	w.duration = now.Sub(start)
	if !fails(findings) {
		w.findings, w.lastSuccess, w.failures, w.backoff = findings, now, 0, 0
		if w.Interval <= 0 {
			w.next, w.staleAt = time.Time{}, time.Time{}
			return
		}
	} else if w.failures++; fails(w.findings) || definite(findings) || w.failures >= w.Threshold {
		w.findings = findings
	}
	// Pushes are costly, so their pauses count from the end of a run. So do those after a call that hangs,
	// which would otherwise count twice at once.
	if Worst(findings) == ImpactPush || w.runner.busy() {
		start = now
	}
	w.schedule(start.Add(w.delay(Worst(findings))), now)
}

// delay is the pause after a run whose worst finding had the given impact.
func (w *watch) delay(latest Impact) time.Duration {
	limit := w.Interval
	if limit <= 0 {
		limit = time.Minute
	}
	switch {
	case Worst(w.findings) == ImpactPull && w.lastSuccess.IsZero():
		// What starts beside the gate is usually a moment behind it.
		w.backoff = min(max(firstStartRetry, 2*w.backoff), pullRetry, limit)
		return w.backoff
	case Worst(w.findings) == ImpactPull:
		return min(pullRetry, limit)
	case latest == ImpactPush:
		// Replicas share the store and fail together; jitter keeps them from retrying together.
		w.backoff = min(max(firstPushRetry, 2*w.backoff), limit)
		return w.backoff - rand.N(w.backoff/5+1)
	default:
		return limit
	}
}

func (w *watch) schedule(next, now time.Time) {
	if next.Before(now) {
		next = now
	}
	// A run and the retry that confirms it may each take the whole time-out.
	w.next, w.staleAt = next, next.Add(2*w.Timeout+staleSlack)
}

func (w *watch) stale() Finding {
	return Finding{
		Check: w.Name, Code: CheckStale, Impact: w.Impact,
		Message: "its next result is overdue, and the last is too old to count",
		Fix:     "see whether the gate is short of CPU or its log is blocked; restart it if this lasts",
	}
}
