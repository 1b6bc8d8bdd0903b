package preflight

import (
	"context"
	"slices"

	"github.com/registrygate/registry-gate/health"
)

// The most requests that a probe makes one after another; its time-out is that many times a request's.
const (
	pullDepth = 4
	pushDepth = 12
)

// Checks returns what to watch once Verify has passed.
func (p *Plan) Checks() []health.Check {
	o := p.options
	pull := health.Check{Name: p.name, Impact: health.ImpactPull, Verified: true, Advisory: o.StayReady, Threshold: o.Threshold}
	push := pull
	if !p.proxy {
		push.Impact = health.ImpactPush
	}
	if p.rehearsal != nil {
		pull.Run, pull.Interval, pull.Timeout = p.probePull, o.Interval, pullDepth*o.Timeout
		push.Run, push.Interval, push.Timeout = p.probePush, o.PushInterval, pushDepth*o.Timeout
	}
	checks := []health.Check{pull}
	if !p.readOnly {
		checks = append(checks, push)
	}
	for _, check := range p.services {
		run := check.Run
		check.Run = func(ctx context.Context) []health.Finding { return p.locate(slices.Clone(run(ctx))) }
		checks = append(checks, check)
	}
	return checks
}

func (p *Plan) probePull(ctx context.Context) []health.Finding {
	result := p.rehearsal.ProbePull(ctx)
	// What the root held stands through an outage: an update made during one must still not hide it.
	if result.Images != health.Unknown {
		p.options.OnImages(result.Images)
	}
	switch {
	case result.Images == health.False && p.options.ExpectImages:
		result.Findings = append(result.Findings, imagesMissing(expectedByFlag))
	case result.Images == health.False && p.heldImages && !p.proxy:
		// Only a warning: garbage collection may have emptied it on purpose.
		f := imagesMissing("it held some while this gate was watching")
		f.Impact, f.Fix = health.ImpactNone, "if nobody deleted them, look at the mount and at the bucket's lifecycle rules"
		result.Findings = append(result.Findings, f)
	case result.Images == health.True:
		p.heldImages = true
		p.lasting = slices.DeleteFunc(p.lasting, func(f health.Finding) bool { return f.Code == health.NotVerified })
	}
	return p.attribute(append(result.Findings, p.lasting...))
}

func (p *Plan) probePush(ctx context.Context) []health.Finding {
	return p.attribute(p.rehearsal.ProbePush(ctx).Findings)
}
