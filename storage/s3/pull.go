package s3

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const redirectLifetime = 20 * time.Minute

// PullSteps implements storage.Driver.
func (d *Driver) PullSteps(sample storage.Sample) []storage.Step {
	steps := []storage.Step{{Name: "stat", Run: func(ctx context.Context) error { return d.stat(ctx, sample) }}}
	if d.options.StatsRoot {
		steps = append(steps, storage.Step{Name: "stat root", Run: d.statRoot})
	}
	if d.options.Redirect {
		steps = append(steps, storage.Step{Name: "redirect", Run: func(ctx context.Context) error { return d.redirect(ctx, sample) }})
	}
	return steps
}

func (d *Driver) stat(ctx context.Context, sample storage.Sample) error {
	if !d.options.Rules.ListsV1 && d.prefix+sample.Key != "" {
		// The registry falls back on a listing after any failure here.
		if _, err := call(ctx, d, opHead, d.client.HeadObject, &s3.HeadObjectInput{Bucket: &d.options.Bucket, Key: new(d.prefix + sample.Key)}); err == nil {
			return nil
		}
	}
	objects, err := d.list(ctx, sample.Key, 1)
	switch {
	case err != nil:
		return err
	case sample.Head == nil, len(objects) == 1 && objects[0].Key == sample.Key:
		return nil
	case d.rootIsUnclean():
		return d.uncleanRoot()
	}
	return storage.ErrNotExist
}

// statRoot may be denied by a policy that covers all the images, since they are further down.
func (d *Driver) statRoot(ctx context.Context) error {
	err := d.stat(ctx, storage.Sample{})
	if fault, ok := errors.AsType[*storage.Fault](err); ok && fault.Code == health.AccessDenied {
		fault.Message = "the registry's own health check lists the root, and will fail every request: " + fault.Message
		fault.Fix = fmt.Sprintf("allow the listing of the prefix %q too, or turn `health.storagedriver` off", d.prefix)
	}
	return err
}

func (d *Driver) uncleanRoot() *storage.Fault {
	return newFault(health.RootInvalid, "rootdirectory",
		fmt.Sprintf("the registry cleans %q when it writes but not when it lists, so it cannot find what it wrote", d.options.Root), plainRootFix)
}

func (d *Driver) redirect(ctx context.Context, sample storage.Sample) error {
	if a := d.redirectAddress; a != nil && a.beforeIP {
		return d.unresolvable(a)
	}
	if _, err := d.identity.retrieve(ctx); err != nil {
		return err
	}
	signed, err := s3.NewPresignClient(d.client).PresignGetObject(ctx,
		&s3.GetObjectInput{Bucket: &d.options.Bucket, Key: new(d.prefix + sample.Key)},
		s3.WithPresignExpires(redirectLifetime),
		s3.WithPresignClientFromClientOptions(func(o *s3.Options) {
			if d.redirectAddress != nil {
				o.EndpointResolverV2 = d.redirectAddress
			}
		}))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return newFault(health.RedirectBroken, "storage.redirect.disable", "no URL can be signed: "+storehttp.Clean(innermost(err).Error()),
			"set `storage.redirect.disable: true`, so that the registry streams blobs itself")
	}
	err = storehttp.Redirect(ctx, d.options.transport(), signed.URL, sample)
	fault, ok := errors.AsType[*storage.Fault](err)
	if !ok || d.redirectAddress == nil {
		return err
	}
	if fault.Transient {
		// The address is meant for clients, and the registry works without ever reaching it.
		fault = newFault(health.NotVerified, "", "redirects cannot be followed from here: "+fault.Message, "make sure that clients can reach `redirectendpoint`")
		fault.Impact = health.ImpactNone
	}
	fault.Setting = "redirectendpoint"
	return fault
}
