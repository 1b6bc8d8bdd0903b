package preflight

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// Verdict is the outcome of a verification.
type Verdict int

// The zero Verdict is no pass.
const (
	Undecided Verdict = iota
	Failed
	Passed
)

// Result is what a verification found.
type Result struct {
	Verdict Verdict
	// Findings has the worst first.
	Findings []health.Finding
	Steps    []storage.StepResult
	// Images says whether the root holds any.
	Images health.Status
}

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Second
	// patience is how long a start waits on a blip that spares pulls, which could be hiding a definite fault.
	patience = time.Second
)

// Verify runs the verification, and repeats it while only transient errors stand in the way and the start-up time-out
// lasts. waiting gets the findings of each attempt that is to be repeated.
func (p *Plan) Verify(ctx context.Context, waiting func([]health.Finding)) Result {
	if p.verdict(p.static) == Failed {
		return Result{Verdict: Failed, Findings: worstFirst(p.static), Images: health.Unknown}
	}
	start := time.Now()
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		result := p.Attempt(ctx)
		if ctx.Err() != nil {
			return interrupted(result)
		}
		spent := time.Since(start)
		blip := result.Verdict == Passed && spent < patience && slices.ContainsFunc(result.Findings, func(f health.Finding) bool {
			return f.Transient && f.Impact == health.ImpactPush && !p.options.PullOnly
		})
		limit := p.options.StartupTimeout
		if result.Verdict != Undecided && !blip || limit > 0 && spent >= limit {
			return result
		}
		if limit > 0 {
			pause = min(pause, limit-spent)
		}
		waiting(result.Findings)
		select {
		case <-ctx.Done():
			return interrupted(result)
		case <-time.After(pause):
		}
	}
}

func interrupted(result Result) Result {
	if result.Verdict == Failed {
		return result
	}
	result.Verdict = Undecided
	if health.Worst(result.Findings) == health.ImpactNone {
		result.Findings = slices.Insert(result.Findings, 0, health.Finding{
			Check: configCheck, Code: health.CheckFailed, Impact: health.ImpactPull, Transient: true,
			Message: "the verification was interrupted",
		})
	}
	return result
}

// Attempt verifies once, and as much as it can even where the config is at fault.
func (p *Plan) Attempt(ctx context.Context) Result {
	result := Result{Images: health.Unknown}
	found := make([][]health.Finding, len(p.services))
	var wg sync.WaitGroup
	for i, check := range p.services {
		// The registry's own health checks are states: they come and go without anything to correct.
		if check.Verified || !p.options.Starts {
			wg.Go(func() { found[i] = p.runOnce(ctx, check) })
		}
	}
	if p.rehearsal != nil {
		result = p.verifyStore(ctx)
	} else if p.Config != nil && p.options.ExpectImages {
		result.Findings = p.attribute([]health.Finding{imagesUnknown()})
	}
	wg.Wait()
	others := slices.Concat(found...)
	for i, f := range others {
		// A cache can do without its remote only if it holds something.
		if f.Check == proxyCheck && f.Code == health.CheckFailed && result.Images == health.False {
			others[i].Impact, others[i].Message = health.ImpactPull, "the cache is empty, and "+f.Message
		}
	}
	result.Findings = worstFirst(slices.Concat(p.static, result.Findings, others))
	result.Verdict = p.verdict(result.Findings)
	return result
}

func (p *Plan) runOnce(ctx context.Context, check health.Check) []health.Finding {
	if check.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, check.Timeout)
		defer cancel()
	}
	findings := slices.Clone(check.Run(ctx))
	for i := range findings {
		findings[i].Check = check.Name
	}
	return p.locate(findings)
}

func (p *Plan) verifyStore(ctx context.Context) Result {
	rehearsed := p.rehearsal.Rehearse(ctx)
	findings := p.tryFixes(ctx, rehearsed)
	p.lasting, p.heldImages = nil, rehearsed.Images == health.True
	if health.Worst(findings) != health.ImpactPull {
		missing := p.lookForImages(ctx, rehearsed.Images)
		findings = slices.Concat(findings, missing, p.readSchedulerState(ctx))
		if health.Worst(missing) == health.ImpactNone {
			p.lasting = missing
		}
	}
	p.options.OnImages(rehearsed.Images)
	return Result{Findings: p.attribute(findings), Steps: rehearsed.Steps, Images: rehearsed.Images}
}

func (p *Plan) verdict(findings []health.Finding) Verdict {
	verdict := Passed
	for _, f := range findings {
		switch {
		case p.tolerates(f):
		case f.Transient && f.Code != health.StorageFull:
			verdict = Undecided
		default:
			return Failed
		}
	}
	return verdict
}

func (p *Plan) tolerates(f health.Finding) bool {
	switch {
	case f.Impact == health.ImpactNone:
		return true
	case f.Code == health.StorageFull && p.options.Starts:
		return true
	case f.Impact == health.ImpactPush:
		return p.options.PullOnly || p.options.Starts && f.Transient
	}
	return false
}

func worstFirst(findings []health.Finding) []health.Finding {
	return slices.SortedStableFunc(slices.Values(findings), health.ByImpact)
}
