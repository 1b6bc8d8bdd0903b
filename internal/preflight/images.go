package preflight

import (
	"context"
	"errors"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/running"
	"github.com/registrygate/registry-gate/storage"
)

// lookForImages catches the fault in which every call succeeds: the root is not where the images are.
func (p *Plan) lookForImages(ctx context.Context, images health.Status) []health.Finding {
	if images == health.True {
		return p.lookForStrays(ctx)
	}
	expected, findings := p.whyExpected(ctx)
	if images == health.Unknown {
		if expected != "" {
			findings = append(findings, imagesUnknown())
		}
		return findings
	}
	for _, other := range p.store.elsewhere {
		if expected == "" && !other.always {
			continue
		}
		blob, err := firstBlob(ctx, other)
		if blob != "" {
			return append(findings, health.Finding{
				Code: health.ImagesMissing, Impact: health.ImpactPull, Setting: other.setting, Fix: other.fix,
				Message: "the root holds no image; the images are " + other.where,
			})
		}
		// No right to look there is no fault. A blip is one: it could be hiding the images.
		if err != nil && err.Transient && other.always {
			return append(findings, *err)
		}
	}
	if expected != "" {
		findings = append(findings, imagesMissing(expected))
	}
	return findings
}

// lookForStrays finds an older tree of images beside one that new pushes have built.
func (p *Plan) lookForStrays(ctx context.Context) []health.Finding {
	for _, other := range p.store.elsewhere {
		if !other.always {
			continue
		}
		blob, _ := firstBlob(ctx, other)
		if blob == "" {
			continue
		}
		if _, err := p.store.driver.Read(ctx, blob, 1); errors.Is(err, storage.ErrNotExist) {
			return []health.Finding{{
				Code: health.ImagesMissing, Impact: health.ImpactNone, Setting: other.setting, Fix: other.fix,
				Message: "the root holds images, but others that the registry cannot see are " + other.where,
			}}
		}
	}
	return nil
}

func firstBlob(ctx context.Context, other place) (string, *health.Finding) {
	there := storage.NewStore(other.driver, storage.Options{ReadOnly: true})
	if result := there.ProbePull(ctx); len(result.Findings) > 0 {
		return "", &result.Findings[0]
	}
	return there.Blob(), nil
}

// whyExpected returns the reason to expect images, or "" if there is none.
func (p *Plan) whyExpected(ctx context.Context) (string, []health.Finding) {
	if p.options.ExpectImages {
		return expectedByFlag, nil
	}
	// A cache fills itself again.
	if p.options.Running == "" || p.proxy {
		return "", nil
	}
	holds, err := running.Condition(ctx, p.options.Running, health.HoldsImages, p.options.Timeout)
	switch {
	case err == nil && holds.Status == health.True:
		return "the registry now in service holds some", nil
	case err == nil && holds.Status == health.False:
		return "", nil
	}
	why := "the gate in service does not know"
	if err != nil {
		why = err.Error()
	}
	// Only a warning: this update may be the repair.
	return "", []health.Finding{{
		Code: health.NotVerified, Impact: health.ImpactNone, Setting: "rootdirectory",
		Message: "the root holds no image, and whether it should is not known: " + why,
		Fix:     "check --running, or pass --expect-images",
	}}
}

const expectedByFlag = "--expect-images is set"

func imagesMissing(why string) health.Finding {
	return health.Finding{
		Code: health.ImagesMissing, Impact: health.ImpactPull, Setting: "rootdirectory",
		Message: "the root holds no image, but " + why,
		Fix:     "restore the former rootdirectory, bucket or volume, or move the images; to start empty on purpose, expect none (in the chart, gate.allowEmpty)",
	}
}

func imagesUnknown() health.Finding {
	return health.Finding{
		Code: health.NotVerified, Impact: health.ImpactNone, Setting: "rootdirectory",
		Message: "images are expected, but the gate cannot see whether the root holds any",
		Fix:     "pull an image to make sure",
	}
}
