package health

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	keptChanges = 50
	// maxUnsent bounds memory while OnChange is blocked.
	maxUnsent = 1000
	// stuckAfter is how long a result must be overdue before a restart is the better bet.
	stuckAfter = time.Minute
)

// publishLocked derives a new Snapshot, and reports how it differs from the last.
func (m *Monitor) publishLocked(now time.Time) {
	s := &Snapshot{Live: true}
	var binding []Finding // those that Advisory does not excuse
	for _, w := range m.watches {
		findings := w.findings
		// Once it is stopping, no result is due.
		if !w.staleAt.IsZero() && !m.stopping {
			if s.reached(w.staleAt, now) {
				findings = []Finding{w.stale()}
			}
			if s.reached(w.staleAt.Add(stuckAfter), now) {
				s.Live = false
			}
		}
		m.reportCheckLocked(w, findings, now)
		s.Checks = append(s.Checks, CheckStatus{
			Name: w.Name, Impact: w.Impact, Findings: findings, Duration: w.duration, LastSuccess: w.lastSuccess,
		})
		s.Findings = merge(s.Findings, findings)
		if !w.Advisory || w.lastSuccess.IsZero() {
			binding = merge(binding, findings)
		}
	}
	s.Findings = worstFirst(merge(s.Findings, m.standing))
	binding = merge(binding, m.standing)

	phase := m.phaseLocked(s.Findings)
	s.NotReady = slices.Concat(phase, reasons(binding, ImpactPush))
	s.NoPush = slices.Concat(phase, reasons(s.Findings, ImpactNone))
	if m.readOnlyLocked() {
		s.NoPush = append(s.NoPush, Reason{Name: "readonly", Message: takesNoPushes})
	}
	m.setLocked(m.conditionLocked(PullReady, s.Findings, ImpactPush), now)
	m.setLocked(m.conditionLocked(PushReady, s.Findings, ImpactNone), now)
	m.reportReadyLocked(s.NotReady, now)

	s.Conditions = slices.Clone(m.conditions)
	s.Changes = slices.Clone(m.changes)
	m.snapshot.Store(s)
}

// reached reports whether t has come. If not, s is good only until then.
func (s *Snapshot) reached(t, now time.Time) bool {
	if !now.Before(t) {
		return true
	}
	if s.expires.IsZero() || t.Before(s.expires) {
		s.expires = t
	}
	return false
}

const (
	notVerifiedYet = "the start-up verification has not passed"
	shuttingDown   = "the gate is shutting down"
	takesNoPushes  = "the registry is read-only or a pull-through cache, and takes no pushes"
)

// phaseLocked lists what keeps the replica out of service whatever its checks say.
func (m *Monitor) phaseLocked(findings []Finding) []Reason {
	var out []Reason
	if m.stopping {
		out = append(out, Reason{Name: "shutdown", Message: shuttingDown})
	}
	// A finding that fails pulls says it better.
	if !m.running && Worst(findings) != ImpactPull {
		out = append(out, Reason{Name: "startup", Message: notVerifiedYet})
	}
	for _, c := range m.conditions {
		if c.Type == Draining && c.Status == True {
			out = append(out, Reason{Name: "drain", Message: cmp.Or(c.Message, "the replica is drained")})
		}
	}
	return out
}

func (m *Monitor) readOnlyLocked() bool {
	return m.running && !slices.ContainsFunc(m.watches, func(w *watch) bool { return w.Impact == ImpactPush })
}

// conditionLocked says whether pulls or pushes work, which neither draining nor Advisory alters.
func (m *Monitor) conditionLocked(kind string, findings []Finding, tolerated Impact) Condition {
	c := Condition{Type: kind, Status: False}
	failing := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !f.Impact.WorseThan(tolerated) })
	known := slices.IndexFunc(failing, func(f Finding) bool { return f.Code != CheckStale })
	switch {
	case m.stopping:
		c.Reason, c.Message = "Stopping", shuttingDown
	case kind == PushReady && m.readOnlyLocked():
		c.Reason, c.Message = "ReadOnly", takesNoPushes
	case len(failing) > 0:
		if known < 0 {
			c.Status = Unknown
		}
		f := failing[max(known, 0)]
		c.Reason, c.Message = camelCase(f.Code), f.Check+": "+f.Message
	case !m.running:
		c.Reason, c.Message = "Starting", notVerifiedYet
	default:
		c.Status, c.Reason = True, "ChecksPass"
	}
	return c
}

// camelCase spells a code as Kubernetes spells reasons.
func camelCase(code Code) string {
	var b strings.Builder
	for word := range strings.SplitSeq(string(code), "_") {
		if word == "tls" {
			b.WriteString("TLS")
		} else if word != "" {
			b.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return b.String()
}

// setLocked stores c, and reports whether its status or reason is news. A message alone is not: it may hold a count.
func (m *Monitor) setLocked(c Condition, now time.Time) bool {
	c.LastTransitionTime, c.LastUpdateTime = now.UTC(), now.UTC()
	i := slices.IndexFunc(m.conditions, func(old Condition) bool { return old.Type == c.Type })
	if i < 0 {
		m.conditions = append(m.conditions, c)
		return true
	}
	old := m.conditions[i]
	if c.Status == old.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	if c.Reason == old.Reason && c.Message == old.Message {
		c.LastUpdateTime = old.LastUpdateTime
	}
	m.conditions[i] = c
	return c.Status != old.Status || c.Reason != old.Reason
}

// signature is what must differ for a result to be news. Messages do not count: they may hold a port or a request id.
func signature(findings []Finding) string {
	parts := make([]string, len(findings))
	for i, f := range findings {
		parts[i] = string(f.Code) + "/" + string(f.Impact)
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

func (m *Monitor) reportCheckLocked(w *watch, findings []Finding, now time.Time) {
	sig := signature(findings)
	if sig == w.reported {
		return
	}
	w.reported = sig
	c := Change{Time: now, Subject: w.Name, State: "passing", Impact: Worst(findings)}
	switch {
	case len(findings) > 0:
		c.State, c.Reason, c.Message = "failing", string(findings[0].Code), findings[0].Message
		if c.Impact == ImpactNone {
			c.State = "warning"
		}
	case w.Impact == ImpactNone:
		c.Message = "the check passes"
	default:
		c.Message = "the " + string(w.Impact) + " check passes"
	}
	m.reportLocked(c)
}

func (m *Monitor) reportReadyLocked(notReady []Reason, now time.Time) {
	ready := len(notReady) == 0
	if ready == m.ready {
		return
	}
	m.ready = ready
	c := Change{Time: now, Subject: "gate", State: "ready", Impact: ImpactNone, Message: "the replica may get traffic"}
	if !ready {
		names := make([]string, len(notReady))
		for i, r := range notReady {
			names[i] = r.Name
		}
		// The cause has a change of its own, which carries the impact.
		c.State, c.Message = "not ready", "because of "+strings.Join(names, ", ")
	}
	m.reportLocked(c)
}

func (m *Monitor) reportLocked(c Change) {
	m.changes = appendBounded(m.changes, c, keptChanges)
	if m.onChange != nil {
		m.unsent = appendBounded(m.unsent, c, maxUnsent)
	}
}

func appendBounded(changes []Change, c Change, limit int) []Change {
	changes = append(changes, c)
	return changes[max(0, len(changes)-limit):]
}
