package storagetest

import (
	"slices"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// Verdict is the one finding that a test expects, or none if it is zero.
type Verdict struct {
	code      health.Code
	impact    health.Impact
	transient bool
	text      string
}

// Definite expects a finding that has text in its setting, message or fix.
func Definite(code health.Code, impact health.Impact, text string) Verdict {
	return Verdict{code, impact, false, text}
}

// Transient is Definite for a finding that waiting may cure.
func Transient(code health.Code, impact health.Impact, text string) Verdict {
	return Verdict{code, impact, true, text}
}

// Check runs a whole rehearsal on a loopback store, whose findings must show none of the secrets.
func (v Verdict) Check(t *testing.T, d storage.Driver, secrets ...string) {
	t.Helper()
	findings := storage.NewStore(d, storage.Options{}).Rehearse(t.Context()).Findings
	findings = slices.DeleteFunc(findings, func(f health.Finding) bool { return f.Code == health.RedirectPrivate })
	if v == (Verdict{}) && len(findings) == 0 {
		return
	}
	if len(findings) != 1 {
		t.Fatalf("got %+v, want %+v", findings, v)
	}
	f := findings[0]
	words := f.Setting + ": " + f.Message + "; " + f.Fix
	if f.Code != v.code || f.Impact != v.impact || f.Transient != v.transient || f.Fix == "" || !strings.Contains(words, v.text) {
		t.Errorf("got %+v, want %+v", f, v)
	}
	for _, secret := range secrets {
		if strings.Contains(words, secret) {
			t.Errorf("the finding shows %q: %+v", secret, f)
		}
	}
}
