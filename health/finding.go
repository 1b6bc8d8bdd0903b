// Package health keeps the state of a set of checks and says why any of them fails.
package health

// Impact is what a finding costs the registry's users.
type Impact string

// The impacts, from worst to mildest.
const (
	ImpactPull Impact = "pull" // nothing works
	ImpactPush Impact = "push" // pulls still work
	ImpactNone Impact = "none" // a warning
)

// WorseThan reports whether i costs more than other.
func (i Impact) WorseThan(other Impact) bool {
	return i.rank() > other.rank()
}

func (i Impact) rank() int {
	switch i {
	case ImpactNone:
		return 0
	case ImpactPush:
		return 1
	default:
		// An impact that nobody set must not pass for a warning.
		return 2
	}
}

// Finding is one cause of trouble and what to change. None of its text holds a secret.
type Finding struct {
	Check   string `json:"check"`
	Code    Code   `json:"code"`
	Impact  Impact `json:"impact"`
	Message string `json:"message"`
	// Setting is the dotted path in the registry's config, such as storage.s3.bucket.
	Setting string `json:"setting,omitempty"`
	// Source is where the setting's value came from: FILE:LINE or a variable's name.
	Source string `json:"source,omitempty"`
	Fix    string `json:"fix,omitempty"`
	// Transient is set when waiting may be enough to cure it.
	Transient bool `json:"-"`
}

// Worst returns the highest impact among findings, or ImpactNone if there are none.
func Worst(findings []Finding) Impact {
	worst := ImpactNone
	for _, f := range findings {
		if f.Impact.WorseThan(worst) {
			worst = f.Impact
		}
	}
	return worst
}

// ByImpact orders findings for sorting, the worst first.
func ByImpact(a, b Finding) int {
	return b.Impact.rank() - a.Impact.rank()
}
