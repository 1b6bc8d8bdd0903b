package preflight

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/storage"
)

// An opener maps one driver's parameters to a store, without a request to it.
//
// It returns every finding on the parameters, and where it can a store as it would be once they are fixed. A nil store
// with only warnings means that the gate cannot reproduce this driver. Findings may leave Check and Source empty, and
// may give Setting as the parameter's bare name.
type opener func(ctx context.Context, in storeInput) (*store, []health.Finding)

type storeInput struct {
	cfg *config.Config
	// params is storage.<driver>.
	params config.Value
	// redirects is whether the registry sends clients to the store for blobs.
	redirects bool
	// sidecar is set when the gate has a container of its own.
	sidecar bool
	// timeout bounds one request.
	timeout time.Duration
	// onRequest counts requests to the store. It is never nil.
	onRequest func()
}

// store is a driver and what the preflight may try when it fails.
type store struct {
	driver storage.Driver
	// probeByListing is set where the registry's own pulls list.
	probeByListing bool
	// endpoint is the parameter to blame for a connection or TLS fault that names none.
	endpoint string
	// fixes returns the changes worth trying after a finding, the likeliest first. It may be nil.
	// The finding's Setting is still the bare parameter.
	fixes func(health.Finding) []fix
	// elsewhere lists other roots where images that should be here may be.
	elsewhere []place
}

// fix is the store with one setting changed.
type fix struct {
	// setting is the parameter's bare name, and value what to write there.
	setting, value string
	// code and message replace the finding's if the change works; empty keeps them.
	code    health.Code
	message string
	driver  storage.Driver
}

// place is another root in the same store.
type place struct {
	// where completes "the images are …".
	where string
	// setting and fix say how to get them back.
	setting, fix string
	// always is set when images there are a fault even if nobody said to expect any.
	always bool
	driver storage.Driver
}

// otherRoots are the usual slips in an object store: a prefix that was added, or made one level deeper.
func otherRoots(root string, open func(root string) (storage.Driver, error)) []place {
	if root = path.Clean("/" + root); root == "/" {
		return nil
	}
	var places []place
	for _, other := range slices.Compact([]string{path.Dir(root), "/"}) {
		if driver, err := open(other); err == nil {
			places = append(places, place{
				where: fmt.Sprintf("under %q in the same bucket", other), setting: "rootdirectory",
				fix: fmt.Sprintf("set `rootdirectory: %s`, or move the images", other), driver: driver,
			})
		}
	}
	return places
}
