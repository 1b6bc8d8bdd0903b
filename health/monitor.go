package health

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// probeSoonGap keeps a flood of failing requests from becoming a flood of probes.
	probeSoonGap = 2 * time.Second
	// stopWait is long enough for a push probe to remove what it wrote, and short against a pod's grace period.
	stopWait = 5 * time.Second
)

// Options configure a Monitor.
type Options struct {
	// OnChange, if set, gets each change once, in order and never concurrently. It may use the Monitor.
	OnChange func(Change)
}

// Monitor runs checks in the background and keeps a Snapshot of what they found. It is safe for concurrent use.
type Monitor struct {
	onChange func(Change)
	snapshot atomic.Pointer[Snapshot]

	mu       sync.Mutex
	running  bool
	stopping bool
	ready    bool // as last reported
	watches  []*watch
	// standing are the findings of the start-up verification that no check will judge again.
	standing   []Finding
	conditions []Condition
	changes    []Change
	unsent     []Change
	sending    bool
	lastEarly  time.Time
}

// NewMonitor returns a Monitor that is live and not ready.
func NewMonitor(o Options) *Monitor {
	m := &Monitor{onChange: o.OnChange}
	m.update(func(now time.Time) {
		m.setLocked(Condition{Type: PullReady}, now)
		m.setLocked(Condition{Type: PushReady}, now)
		m.setLocked(Condition{Type: Draining, Status: False, Reason: "InService"}, now)
	})
	return m
}

// Starting shows an interim or final result of the start-up verification. The Monitor stays not ready.
// After Run has been called it does nothing.
func (m *Monitor) Starting(findings []Finding) {
	m.update(func(time.Time) {
		if !m.running {
			m.standing = slices.Clone(findings)
		}
	})
}

// Run watches checks until ctx ends, then stops the Monitor and gives runs in progress up to 5 s to return.
// Call it once.
//
// Each of the verified findings is the first result of the Verified checks with its name and impact; a warning
// also of those with impact pull. The others stand for good, and count against readiness by their impact.
func (m *Monitor) Run(ctx context.Context, checks []Check, verified []Finding) {
	watches := make([]*watch, len(checks))
	m.update(func(now time.Time) {
		for i, c := range checks {
			watches[i] = newWatch(c, verified, now)
		}
		m.running, m.watches = true, watches
		m.standing = slices.DeleteFunc(slices.Clone(verified), func(f Finding) bool {
			return slices.ContainsFunc(checks, func(c Check) bool { return seeds(f, c) })
		})
	})

	var loops sync.WaitGroup
	for _, w := range watches {
		loops.Go(func() { m.loop(ctx, w) })
	}
	<-ctx.Done()
	m.Stop()
	loops.Wait()
}

// Set records a condition and keeps its timestamps. Draining=True ends readiness.
// PullReady and PushReady follow from the checks and cannot be set.
func (m *Monitor) Set(c Condition) {
	if c.Type == PullReady || c.Type == PushReady {
		return
	}
	m.update(func(now time.Time) {
		if m.setLocked(c, now) {
			m.reportLocked(Change{
				Time: now, Subject: c.Type, State: string(c.Status), Impact: ImpactNone, Reason: c.Reason, Message: c.Message,
			})
		}
	})
}

// Stop ends readiness for good.
func (m *Monitor) Stop() {
	m.update(func(time.Time) { m.stopping = true })
}

// ProbeSoon runs the checks with impact pull ahead of their time, unless it did so within the last 2 s. It does not wait.
func (m *Monitor) ProbeSoon() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.lastEarly) >= probeSoonGap {
		m.lastEarly = time.Now()
		m.wakeLocked(ImpactPull)
	}
}

// Snapshot returns the current state. It returns the same pointer until that changes, and never waits for a check.
func (m *Monitor) Snapshot() *Snapshot {
	s := m.snapshot.Load()
	if s.expires.IsZero() || time.Until(s.expires) > 0 {
		return s
	}
	// The reader notices a late result itself, as whatever should have noticed may be what is stuck.
	m.mu.Lock()
	defer m.mu.Unlock()
	m.publishLocked(time.Now())
	if len(m.unsent) > 0 {
		go m.send()
	}
	return m.snapshot.Load()
}

func (m *Monitor) wakeLocked(impact Impact) {
	for _, w := range m.watches {
		if w.Impact == impact {
			select {
			case w.wake <- struct{}{}:
			default:
			}
		}
	}
}

// update makes a change under the lock and publishes the outcome.
func (m *Monitor) update(change func(now time.Time)) {
	m.mu.Lock()
	now := time.Now()
	change(now)
	m.publishLocked(now)
	m.mu.Unlock()
	m.send()
}

// send hands changes to OnChange without the lock, so that a blocked log holds up one caller and no reader.
func (m *Monitor) send() {
	m.mu.Lock()
	if m.sending {
		m.mu.Unlock()
		return
	}
	m.sending = true
	for len(m.unsent) > 0 {
		c := m.unsent[0]
		m.unsent = m.unsent[1:]
		m.mu.Unlock()
		m.onChange(c)
		m.mu.Lock()
	}
	m.sending = false
	m.mu.Unlock()
}
