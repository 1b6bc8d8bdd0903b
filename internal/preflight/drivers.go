package preflight

import (
	"context"

	"github.com/registrygate/registry-gate/health"
)

// openers is keyed by the driver's name under `storage`. The config has already refused those that its version lacks.
var openers = map[string]opener{
	"azure":      openAzure,
	"azure_v2":   openAzure,
	"filesystem": openFilesystem,
	"gcs":        openGCS,
	"inmemory":   openInMemory,
	"s3":         openS3,
	"s3aws":      openS3,
	"s3_v2":      openS3,
}

func openInMemory(_ context.Context, in storeInput) (*store, []health.Finding) {
	return nil, []health.Finding{{
		Code: health.NotVerified, Impact: health.ImpactNone, Setting: in.params.Setting(),
		Message: "the store is inside the registry's process, where the gate cannot look; a restart loses every image",
		Fix:     "use a filesystem or an object store for images that must last",
	}}
}

// openOther is for a driver that the registry has and the gate lacks.
func openOther(_ context.Context, in storeInput) (*store, []health.Finding) {
	return nil, []health.Finding{{
		Code: health.NotVerified, Impact: health.ImpactNone, Setting: in.params.Setting(),
		Message: "the gate has no " + in.cfg.Driver + " driver, so it has not checked the store",
		Fix:     "move to filesystem, s3, gcs or azure, as an update to Distribution 3 will also demand",
	}}
}
