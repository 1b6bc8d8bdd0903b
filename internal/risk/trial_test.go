package risk

import (
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/preflight"
)

func TestWhatFailsOnlyAsTheNewVersionIsARisk(t *testing.T) {
	found := func(images health.Status, findings ...health.Finding) preflight.Result {
		return preflight.Result{Images: images, Findings: findings}
	}
	store := func(code health.Code, impact health.Impact) health.Finding {
		return health.Finding{Check: "storagedriver_s3", Code: code, Impact: impact, Transient: code == health.EndpointUnreachable}
	}
	down, noBucket := store(health.EndpointUnreachable, health.ImpactPull), store(health.BucketNotFound, health.ImpactPull)
	strays := store(health.ImagesMissing, health.ImpactNone)
	for name, tc := range map[string]struct {
		before, after preflight.Result
		want          string
	}{
		"fine":              {found(health.True), found(health.True, store(health.RedirectPrivate, health.ImpactNone)), "images_missing=not_exposed"},
		"unreachable":       {found(health.Unknown, down), found(health.Unknown, down), "endpoint_unreachable=unknown images_missing=unknown"},
		"a blip":            {found(health.True), found(health.Unknown, down), "endpoint_unreachable=unknown images_missing=unknown"},
		"broken already":    {found(health.Unknown, noBucket), found(health.Unknown, noBucket), "bucket_not_found=unknown images_missing=unknown"},
		"no longer created": {found(health.False, store(health.BucketNotFound, health.ImpactNone)), found(health.Unknown, noBucket), "bucket_not_found=exposed images_missing=not_exposed"},
		"two trees":         {found(health.True, strays), found(health.True, strays), "images_missing=exposed"},
		"cannot be tried":   {found(health.Unknown), found(health.Unknown, store(health.NotVerified, health.ImpactNone)), "not_verified=unknown images_missing=unknown"},
	} {
		var got []string
		for _, r := range compare(tc.before, tc.after, "old", "new") {
			got = append(got, r.Name+"="+string(r.Verdict))
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
