package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// tryFixes returns the findings of a rehearsal, with the change that cures the worst if one setting does.
func (p *Plan) tryFixes(ctx context.Context, failed storage.Result) []health.Finding {
	if p.store.fixes == nil || health.Worst(failed.Findings) == health.ImpactNone {
		return failed.Findings
	}
	cause := failed.Findings[0]
	for _, fix := range p.store.fixes(cause) {
		tried := p.rehearse(fix.driver).Rehearse(ctx)
		if ctx.Err() != nil || !cures(failed, tried) {
			continue
		}
		if cause.Transient {
			// The store may just have come up in between.
			again := p.rehearsal.Rehearse(ctx)
			if len(again.Findings) == 0 || again.Findings[0].Code != cause.Code {
				return again.Findings
			}
		}
		cause.Code, cause.Message = cmp.Or(fix.code, cause.Code), cmp.Or(fix.message, cause.Message)
		cause.Setting, cause.Transient = fix.setting, false
		cause.Fix = fmt.Sprintf("set `%s: %s` (tested: it works)", fix.setting, fix.value)
		if health.Worst(tried.Findings) == health.ImpactNone {
			return []health.Finding{cause}
		}
		cause.Fix = fmt.Sprintf("set `%s: %s` (tested: it gets past this fault, to the next)", fix.setting, fix.value)
		return append([]health.Finding{cause}, tried.Findings...)
	}
	return failed.Findings
}

// cures reports whether the second rehearsal got past what stopped the first, and did not merely fail in another way.
func cures(failed, tried storage.Result) bool {
	cause := failed.Findings[0]
	switch {
	case health.Worst(tried.Findings) == health.ImpactNone:
		return true
	case slices.ContainsFunc(tried.Findings, func(f health.Finding) bool {
		return f.Transient || f.Code == cause.Code && f.Setting == cause.Setting
	}):
		return false
	case cause.Code == health.EndpointUnreachable && storeAnswered(tried.Findings[0].Code):
		return true
	}
	return passedSteps(tried) > passedSteps(failed)
}

func storeAnswered(code health.Code) bool {
	return slices.Contains([]health.Code{
		health.BucketNotFound, health.WrongRegion, health.CredentialsRejected, health.CredentialsExpired, health.ClockSkew, health.AccessDenied,
	}, code)
}

func passedSteps(r storage.Result) (n int) {
	for _, step := range r.Steps {
		if step.OK {
			n++
		}
	}
	return n
}
