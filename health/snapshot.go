package health

import (
	"slices"
	"time"
)

// Snapshot is a Monitor's state at one moment. It is shared: do not change it.
type Snapshot struct {
	// Live is whether the Monitor's own loops are turning. No finding affects it.
	Live bool
	// NotReady says why the replica should get no traffic. It is empty when it should.
	NotReady []Reason
	// NoPush says why the replica should get no pushes. It includes NotReady.
	NoPush     []Reason
	Checks     []CheckStatus
	Conditions []Condition
	// Findings holds each current cause once, worst first.
	Findings []Finding
	// Changes holds the latest changes, oldest first.
	Changes []Change

	// expires is when the passing of time alone makes it wrong; zero for never.
	expires time.Time
}

// Reason is one thing that stands in the way of readiness.
type Reason struct {
	// Name is a check's name, or one of startup, drain, shutdown and readonly.
	Name    string
	Message string
}

// CheckStatus is the standing result of one Check.
type CheckStatus struct {
	Name   string
	Impact Impact
	// Findings leaves out transient failures that have not reached the threshold.
	Findings []Finding
	// Duration is how long the latest run took.
	Duration time.Duration
	// LastSuccess is zero until the check has passed.
	LastSuccess time.Time
}

// Change is one change in the state of a check, of a condition, or of readiness.
type Change struct {
	Time time.Time
	// Subject is a check's name, a condition's type, or "gate".
	Subject string
	// State is passing, warning or failing for a check, the Status for a condition, and ready or not ready for the gate.
	State string
	// Impact is what the new state costs.
	Impact Impact
	// Reason is a finding's code or a condition's reason, if there is one.
	Reason  string
	Message string
}

// merge adds one check's findings to those of the others. A store's two probes meet the same fault, which is one cause.
func merge(all, more []Finding) []Finding {
	earlier := len(all)
	for _, f := range more {
		i := slices.IndexFunc(all[:earlier], func(g Finding) bool {
			return g.Check == f.Check && g.Code == f.Code && g.Setting == f.Setting
		})
		switch {
		case i < 0:
			all = append(all, f)
		case f.Impact.WorseThan(all[i].Impact):
			all[i] = f
		}
	}
	return all
}

func worstFirst(findings []Finding) []Finding {
	slices.SortStableFunc(findings, ByImpact)
	return findings
}

// reasons gives one Reason for each check that has findings worse than tolerated.
func reasons(findings []Finding, tolerated Impact) []Reason {
	var out []Reason
	for _, f := range findings {
		if !f.Impact.WorseThan(tolerated) {
			continue
		}
		text := string(f.Code) + ": " + f.Message
		if i := slices.IndexFunc(out, func(r Reason) bool { return r.Name == f.Check }); i >= 0 {
			out[i].Message += "; " + text
		} else {
			out = append(out, Reason{Name: f.Check, Message: text})
		}
	}
	return out
}
