// Package risk says whether a registry is exposed to the known risks of an update.
package risk

import (
	"slices"

	"github.com/registrygate/registry-gate/health"
)

// Verdict says whether a risk applies. Unknown is never taken for NotExposed.
type Verdict string

// The verdicts.
const (
	Exposed    Verdict = "exposed"
	Unknown    Verdict = "unknown"
	NotExposed Verdict = "not_exposed"
)

// Risk is one thing that could go wrong in an update.
type Risk struct {
	Name     string  `json:"name"`
	Verdict  Verdict `json:"verdict"`
	Message  string  `json:"message"`
	URL      string  `json:"url"`
	Evidence string  `json:"evidence"`
	// FixedIn is the version that a rule file says is free of it.
	FixedIn string `json:"fixed_in,omitempty"`
	// Accepted is set by --accept. The verdict stands, but no longer decides the outcome.
	Accepted bool `json:"accepted,omitempty"`
}

// Report is the answer of `risks`.
type Report struct {
	InUse health.Status `json:"in_use"`
	// InUseEvidence says how InUse was judged.
	InUseEvidence string `json:"in_use_evidence"`
	// Risks has the worst first, and is never null.
	Risks []Risk `json:"risks"`
}

var worstFirst = []Verdict{Exposed, Unknown, NotExposed}

// NewReport sorts risks and marks those that are accepted.
func NewReport(inUse health.Condition, risks []Risk, accepted []string) Report {
	risks = append([]Risk{}, risks...)
	for i := range risks {
		risks[i].Accepted = slices.Contains(accepted, risks[i].Name)
	}
	slices.SortStableFunc(risks, func(a, b Risk) int {
		return slices.Index(worstFirst, a.Verdict) - slices.Index(worstFirst, b.Verdict)
	})
	return Report{InUse: inUse.Status, InUseEvidence: inUse.Message, Risks: risks}
}

// Outcome is the worst verdict of the risks that are not accepted.
func (r Report) Outcome() Verdict {
	if i := slices.IndexFunc(r.Risks, func(risk Risk) bool { return !risk.Accepted }); i >= 0 {
		return r.Risks[i].Verdict
	}
	return NotExposed
}
