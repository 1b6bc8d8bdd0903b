package risk

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/internal/preflight"
)

// Try verifies the config as both versions. What fails only as the new one is a risk; the preflight's rules are the
// only list of them. The findings are set, and the risks are not, if there is no config to try.
func Try(ctx context.Context, o preflight.Options, from, to *dialect.Dialect) ([]Risk, []health.Finding) {
	// The registry's own health checks are states, the same under any version.
	o.Starts = true
	o.Config.Dialect = from
	oldPlan := preflight.New(ctx, o)
	before := oldPlan.Attempt(ctx)
	if oldPlan.Config == nil {
		return nil, before.Findings
	}
	o.Config.Dialect, o.ExpectImages, o.Thorough = to, before.Images == health.True, true
	return compare(before, preflight.New(ctx, o).Attempt(ctx), from.Name, to.Name), nil
}

func compare(before, after preflight.Result, from, to string) []Risk {
	var risks []Risk
	for _, f := range after.Findings {
		r := Risk{Name: string(f.Code), Verdict: Unknown, Message: f.Message}
		if f.Fix != "" {
			r.Message += "; fix: " + f.Fix
		}
		switch {
		case f.Code == health.NotVerified:
			r.Evidence = "the gate cannot try this as " + to
		case f.Impact == health.ImpactNone && f.Code != health.ImagesMissing:
			continue
		case f.Transient:
			r.Evidence = "the gate got no whole answer as " + to
		case alreadyThere(before, f):
			r.Evidence = fmt.Sprintf("fails as %s too, so it is no risk of the update, but it may hide one", from)
		default:
			r.Verdict, r.Evidence = Exposed, fmt.Sprintf("fails as %s; %s", to, howItWent(before, from))
		}
		risks = append(risks, withPlace(r, f))
	}
	if !slices.ContainsFunc(risks, func(r Risk) bool { return r.Name == string(health.ImagesMissing) }) {
		risks = append(risks, imagesStay(before, after, to))
	}
	return risks
}

// alreadyThere reports whether the old version suffers at least as much from the same fault.
func alreadyThere(before preflight.Result, f health.Finding) bool {
	// With a tree of images under each prefix, each version misses the other's.
	if f.Code == health.ImagesMissing && before.Images == health.True {
		return false
	}
	return slices.ContainsFunc(before.Findings, func(old health.Finding) bool {
		return old.Code == f.Code && old.Setting == f.Setting && !f.Impact.WorseThan(old.Impact)
	})
}

func howItWent(r preflight.Result, version string) string {
	if health.Worst(r.Findings) == health.ImpactNone {
		return "passes as " + version
	}
	return fmt.Sprintf("as %s it gives %s instead", version, r.Findings[0].Code)
}

func withPlace(r Risk, f health.Finding) Risk {
	if place := strings.TrimSpace(f.Setting + " " + f.Source); place != "" {
		r.Evidence += " (" + place + ")"
	}
	return r
}

// imagesStay answers for the one risk that shows no symptom, so that its absence from a report is never a guess.
func imagesStay(before, after preflight.Result, to string) Risk {
	r := Risk{Name: string(health.ImagesMissing), Verdict: NotExposed, Message: "an update can hide the stored images by looking for them elsewhere"}
	// The look under other prefixes is left out, or cut short, where the store fails pulls.
	looked := !slices.ContainsFunc(after.Findings, func(f health.Finding) bool {
		return f.Impact == health.ImpactPull && strings.HasPrefix(f.Check, "storagedriver_")
	})
	switch {
	case looked && after.Images == health.True:
		r.Evidence = to + " finds the images"
	case before.Images == health.False, looked && after.Images == health.False:
		r.Evidence = "the store holds no image"
	default:
		r.Verdict, r.Evidence = Unknown, "the gate could not look for them as "+to
	}
	return r
}
