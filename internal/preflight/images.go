package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/running"
	"github.com/registrygate/registry-gate/storage"
)

// lookForImages catches the fault in which every call succeeds: the root is not where the images are.
func (p *Plan) lookForImages(ctx context.Context, images health.Status) []health.Finding {
	if images == health.True {
		if strays := p.lookForStrays(ctx); strays != nil || !p.options.ExpectImages || p.holdsLinks(ctx) {
			return strays
		}
		f := imagesUnknown()
		f.Message = "images are expected, and the root holds blobs, but no repository that leads to them"
		return []health.Finding{f}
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

// holdsLinks is false only if the root surely has no link to a blob. GitLab's database takes the place of links.
func (p *Plan) holdsLinks(ctx context.Context) bool {
	const limit = 32
	if usesDatabase(p.Config) {
		return true
	}
	objects, err := p.store.driver.List(ctx, storage.RepositoriesDir, limit)
	return err != nil || len(objects) == limit || slices.ContainsFunc(objects, func(o storage.Object) bool { return strings.HasSuffix(o.Key, "/link") })
}

// How many names of each directory are compared with those under another prefix.
const (
	quickComparison    = 1000
	thoroughComparison = 200_000
)

// lookForStrays finds an older tree of images beside one that new pushes, or a copy cut short, have built.
func (p *Plan) lookForStrays(ctx context.Context) []health.Finding {
	limit := quickComparison
	if p.options.Thorough {
		limit = thoroughComparison
	}
	for _, other := range p.store.elsewhere {
		if !other.always {
			continue
		}
		f := health.Finding{Code: health.ImagesMissing, Impact: health.ImpactNone, Setting: other.setting, Fix: other.fix}
		switch stray, err := firstStray(ctx, p.store.driver, other.driver, limit); {
		case stray != "":
			f.Message = fmt.Sprintf("the root holds images, but others that the registry cannot see, such as %q, are %s", stray, other.where)
			return []health.Finding{f}
		case err != nil && p.options.Thorough:
			f.Message, f.Transient = fmt.Sprintf("the root holds images, but others may be %s: %v", other.where, err), true
			return []health.Finding{f}
		}
	}
	return nil
}

// firstStray returns a key that there has and here lacks. Without one, an error says why not all were compared.
func firstStray(ctx context.Context, here, there storage.Driver, limit int) (stray string, incomplete error) {
	for _, dir := range []string{storage.BlobsDir, storage.RepositoriesDir} {
		theirs, err := there.List(ctx, dir, limit)
		if err != nil || len(theirs) == 0 {
			return "", cmp.Or(err, incomplete)
		}
		ours, err := here.List(ctx, dir, limit)
		if err != nil {
			return "", err
		}
		known := make(map[string]bool, len(ours))
		for _, o := range ours {
			known[o.Key] = true
		}
		tooMany := fmt.Errorf("only the first %d names were compared", limit)
		if len(theirs) == limit {
			incomplete = tooMany
		}
		for _, o := range theirs {
			// Listings are sorted, so one that was cut short says nothing of later names.
			if len(ours) == limit && o.Key > ours[limit-1].Key {
				incomplete = tooMany
				break
			}
			if !known[o.Key] && o.Size > 0 && !strings.Contains(o.Key, "/_uploads/") {
				return o.Key, nil
			}
		}
	}
	return "", incomplete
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
