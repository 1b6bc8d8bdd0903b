// Package azure makes the calls of the registry's Azure Blob Storage driver.
package azure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"golang.org/x/sync/errgroup"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const (
	maxPage         = 1000
	parallelDeletes = 8
	// The versions of the REST API that the registry's two generations of SDK speak.
	currentVersion = "2025-01-05"
	legacyVersion  = "2016-05-31"
)

// Credentials is a way to sign in.
type Credentials int

// The registry's types of credentials.
const (
	SharedKey Credentials = iota
	ClientSecret
	// DefaultCredentials is the SDK's chain: variables, workload identity, managed identity, command-line tools.
	DefaultCredentials
)

// Options are the registry's parameters, resolved.
type Options struct {
	ServiceURL, Container string
	// Root is the rootdirectory parameter.
	Root string
	// LeadingSlash starts every name with a slash, before the root.
	LeadingSlash bool
	SkipVerify   bool

	Credentials Credentials
	// AccountName and AccountKey are for SharedKey.
	AccountName, AccountKey string
	// TenantID, ClientID and Secret are for ClientSecret.
	TenantID, ClientID, Secret string

	// Redirect rehearses a signed URL.
	Redirect bool
	// Legacy acts as the SDK before azblob: an old API version, no conditions on appends, no start time on signed URLs.
	Legacy bool
	// AppendSmallWrites makes append blobs where block blobs are usual.
	AppendSmallWrites bool
	// CreatesContainer makes a container that is not there yet a warning. The driver itself never creates one.
	CreatesContainer bool
	// CopyPolls is how often a pending copy is looked at, after pauses that grow by CopyDelay.
	CopyPolls int
	CopyDelay time.Duration

	// Settings renames the parameters that faults name, which are those of Distribution 3.
	Settings map[string]string
	// Timeout bounds each request.
	Timeout time.Duration
	// OnRequest, if set, is called before each request to the store.
	OnRequest func()
}

type driver struct {
	options   Options
	root      string
	http      storehttp.Options
	service   *service.Client
	container *container.Client
	// seen is set once the container has been there. The registry creates it only as it starts.
	seen atomic.Bool
}

// New returns a driver, or a *storage.Fault for options that the registry would refuse. It makes no request.
func New(o Options) (storage.Driver, error) {
	// As in the registry, skipverify does not reach the token service.
	return newDriver(o, storehttp.Options{Timeout: o.Timeout, SkipVerify: o.SkipVerify, OnRequest: o.OnRequest},
		storehttp.Client(storehttp.Options{Timeout: o.Timeout}))
}

func newDriver(o Options, h storehttp.Options, tokens *http.Client) (storage.Driver, error) {
	d := &driver{options: o, http: h}
	if root := strings.Trim(o.Root, "/"); root != "" {
		d.root = root + "/"
	}
	if o.LeadingSlash {
		d.root = "/" + d.root
	}
	u, err := url.Parse(o.ServiceURL)
	switch {
	case err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http"):
		return nil, d.fault(health.ConfigInvalid, "serviceurl", "the store's address is not an http:// or https:// URL",
			"give one such as https://ACCOUNT.blob.core.windows.net; without serviceurl, correct accountname and realm")
	case u.Scheme == "http" && o.Credentials != SharedKey:
		return nil, d.fault(health.ConfigInvalid, "serviceurl", "the registry sends no token over plain HTTP", "use https://")
	}

	client := &service.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport:       transport{storehttp.Client(h)},
		Retry:           policy.RetryOptions{MaxRetries: -1},
		PerCallPolicies: []policy.Policy{apiVersion(d.version())},
	}}
	if d.service, err = d.signIn(client, tokens); err != nil {
		return nil, err
	}
	d.container = d.service.NewContainerClient(o.Container)
	return d, nil
}

func (d *driver) version() string {
	if d.options.Legacy {
		return legacyVersion
	}
	return currentVersion
}

func (d *driver) blob(key string) *blob.Client {
	return d.container.NewBlobClient(d.root + key)
}

var containerName = regexp.MustCompile(`^[a-z0-9](-?[a-z0-9])+$`)

func (d *driver) List(ctx context.Context, dir string, limit int) ([]storage.Object, error) {
	prefix := d.root + strings.TrimSuffix(dir, "/") + "/"
	pages := d.container.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
		Prefix: &prefix, MaxResults: new(int32(min(limit, maxPage))),
	})
	var objects []storage.Object
	// Azure may end a page early, even with nothing on it.
	for len(objects) < limit && pages.More() {
		page, err := pages.NextPage(ctx)
		if r, ok := errors.AsType[*refusal](err); ok && r.code == "ContainerNotFound" && d.wouldCreate() {
			f := d.fault(health.BucketNotFound, "container",
				fmt.Sprintf("container %q does not exist; the registry will create it empty, and until then nothing can be rehearsed", d.options.Container),
				"correct the name if it should hold images, or create it")
			f.Impact = health.ImpactNone
			return nil, f
		}
		if err != nil {
			return nil, d.explain(ctx, listing, err)
		}
		d.seen.Store(true)
		if page.Segment == nil {
			return nil, storehttp.Status(http.StatusOK, value(page.ContentType), "")
		}
		for _, item := range page.Segment.BlobItems {
			o := storage.Object{Key: strings.TrimPrefix(value(item.Name), d.root)}
			if p := item.Properties; p != nil {
				o.Size, o.Modified = value(p.ContentLength), value(p.LastModified)
			}
			objects = append(objects, o)
		}
	}
	return objects[:min(len(objects), limit)], nil
}

func (d *driver) wouldCreate() bool {
	name := d.options.Container
	return d.options.CreatesContainer && !d.seen.Load() && containerName.MatchString(name) && len(name) >= 3 && len(name) <= 63
}

func (d *driver) Read(ctx context.Context, key string, limit int64) ([]byte, error) {
	resp, err := d.blob(key).DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Count: max(limit, 1)}})
	if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusRequestedRangeNotSatisfiable {
		return []byte{}, nil
	}
	if err != nil {
		return nil, d.explain(ctx, reading, err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	if err != nil {
		return nil, d.explain(ctx, reading, err)
	}
	return data, nil
}

func (d *driver) Write(ctx context.Context, key string, data []byte) error {
	// A blob cannot be replaced by one of another type.
	switch old, err := d.properties(ctx, key); {
	case errors.Is(err, storage.ErrNotExist):
	case err != nil:
		return err
	case value(old.BlobType) != blob.BlobTypeBlockBlob || d.options.AppendSmallWrites:
		if err := d.delete(ctx, key); err != nil {
			return err
		}
	}

	if !d.options.AppendSmallWrites {
		_, err := d.container.NewBlockBlobClient(d.root+key).Upload(ctx, body(data), nil)
		return d.explain(ctx, writing, err)
	}
	target := d.container.NewAppendBlobClient(d.root + key)
	_, err := target.Create(ctx, nil)
	if err == nil && len(data) > 0 {
		_, err = target.AppendBlock(ctx, body(data), nil)
	}
	return d.explain(ctx, writing, err)
}

// Remove deletes the directory's own name too, as the registry does first. Where directories are real, that is refused.
func (d *driver) Remove(ctx context.Context, dir string) error {
	itself := make(chan error, 1)
	go func() { itself <- d.delete(ctx, dir) }()
	objects, err := d.List(ctx, dir, maxPage)
	refused := <-itself
	for err == nil {
		var deletes errgroup.Group
		deletes.SetLimit(parallelDeletes)
		for _, o := range objects {
			deletes.Go(func() error { return d.delete(ctx, o.Key) })
		}
		if err = deletes.Wait(); err != nil || len(objects) < maxPage {
			break
		}
		objects, err = d.List(ctx, dir, maxPage)
	}
	if f, ok := errors.AsType[*storage.Fault](refused); ok && f.Code == health.OperationUnsupported && err == nil {
		err = d.delete(ctx, dir) // it is empty now
	}
	return cmp.Or(refused, err)
}

func (d *driver) properties(ctx context.Context, key string) (blob.GetPropertiesResponse, error) {
	properties, err := d.blob(key).GetProperties(ctx, nil)
	return properties, d.explain(ctx, reading, err)
}

func (d *driver) delete(ctx context.Context, key string) error {
	_, err := d.blob(key).Delete(ctx, nil)
	if err = d.explain(ctx, deleting, err); errors.Is(err, storage.ErrNotExist) {
		return nil
	}
	return err
}

func body(data []byte) io.ReadSeekCloser {
	return streaming.NopCloser(bytes.NewReader(data))
}

// value reads one of the SDK's optional fields.
func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}
