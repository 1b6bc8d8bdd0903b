// Package gcs makes the calls of the registry's Google Cloud Storage driver.
package gcs

import (
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	sdk "cloud.google.com/go/storage"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const (
	publicUniverse  = "googleapis.com"
	blobContentType = "application/octet-stream"
	maxPage         = 1000
	parallelDeletes = 8
)

// Options are the registry's parameters, resolved.
type Options struct {
	Bucket string
	// Root is the rootdirectory parameter.
	Root      string
	UserAgent string

	// Credentials is a JSON credentials file of any type. Without it the metadata server is asked.
	Credentials []byte
	// CredentialsSetting is the parameter that Credentials came from, if any, for faults to name.
	CredentialsSetting string
	// MetadataHost is the value of GCE_METADATA_HOST.
	MetadataHost string

	// Emulator is the value of STORAGE_EMULATOR_HOST. An emulator gets every request, without credentials.
	Emulator string
	// Universe is the domain of a sovereign cloud, in place of googleapis.com.
	Universe string

	// Redirect rehearses a signed URL. Without a private key, IAM signs it.
	Redirect bool
	// LegacyAPI calls the JSON API at www.googleapis.com, and moves with copy in place of rewrite.
	LegacyAPI bool
	// SendMD5 adds a checksum to small writes.
	SendMD5 bool

	// Timeout bounds each request.
	Timeout time.Duration
	// OnRequest, if set, is called before each request to the store.
	OnRequest func()
}

// endpoints are base URLs. The registry uses several hosts, and an egress rule may allow only some.
type endpoints struct {
	api, media, sessions, iam url.URL
}

func (o Options) endpoints() (endpoints, error) {
	if o.Emulator != "" {
		raw := o.Emulator
		if !strings.Contains(raw, "://") {
			raw = "http://" + raw
		}
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return endpoints{}, errors.New("the emulator's address is neither host:port nor an http or https URL")
		}
		base := url.URL{Scheme: u.Scheme, Host: u.Host}
		return endpoints{base, base, base, base}, nil
	}
	at := func(service string) url.URL {
		return url.URL{Scheme: "https", Host: service + "." + cmp.Or(o.Universe, publicUniverse)}
	}
	e := endpoints{api: at("storage"), media: at("storage"), sessions: at("www"), iam: at("iamcredentials")}
	if o.sovereign() {
		e.sessions = e.api
	}
	if o.LegacyAPI {
		e.api = e.sessions
	}
	return e, nil
}

func (o Options) sovereign() bool {
	return o.Universe != "" && o.Universe != publicUniverse
}

type driver struct {
	options   Options
	root      string
	endpoints endpoints
	http      storehttp.Options
	client    *http.Client
	identity  *identity
	bucket    *sdk.BucketHandle
}

// New returns a driver. It makes no request.
func New(ctx context.Context, o Options) (storage.Driver, error) {
	e, err := o.endpoints()
	if err != nil {
		return nil, err
	}
	return newDriver(ctx, o, e, storehttp.Options{Timeout: o.Timeout, OnRequest: o.OnRequest})
}

func newDriver(ctx context.Context, o Options, e endpoints, h storehttp.Options) (*driver, error) {
	d := &driver{options: o, endpoints: e, http: h, client: storehttp.Client(h)}
	if root := strings.Trim(o.Root, "/"); root != "" {
		d.root = root + "/"
	}
	var err error
	if d.identity, err = newIdentity(o, h); err != nil {
		return nil, err
	}
	// The SDK gets no credentials, so that it looks for none: send adds the token.
	client, err := sdk.NewClient(ctx,
		option.WithEndpoint(e.api.String()+"/storage/v1/"),
		option.WithoutAuthentication(),
		option.WithHTTPClient(&http.Client{Transport: roundTripper(d.sendJSON)}))
	if err != nil {
		return nil, fmt.Errorf("creating the client: %w", err)
	}
	client.SetRetry(sdk.WithPolicy(sdk.RetryNever))
	d.bucket = client.Bucket(o.Bucket)
	return d, nil
}

// name is the object's name in the bucket. The registry trims white space from it, and so from the root's start.
func (d *driver) name(key string) string {
	return strings.TrimSpace(d.root + key)
}

func (d *driver) List(ctx context.Context, dir string, limit int) ([]storage.Object, error) {
	return d.list(ctx, dir, "", limit)
}

func (d *driver) list(ctx context.Context, dir, delimiter string, limit int) ([]storage.Object, error) {
	dir = strings.TrimSuffix(dir, "/") + "/"
	query := &sdk.Query{Prefix: d.name(dir), Delimiter: delimiter}
	entries := d.bucket.Objects(ctx, query)
	entries.PageInfo().MaxSize = min(limit, maxPage)
	var objects []storage.Object
	for len(objects) < limit {
		attrs, err := entries.Next()
		if errors.Is(err, iterator.Done) {
			break
		}
		if err != nil {
			return nil, d.explain(ctx, listing, err)
		}
		name := cmp.Or(attrs.Name, attrs.Prefix)
		objects = append(objects, storage.Object{
			Key: dir + strings.TrimPrefix(name, query.Prefix), Size: attrs.Size, Modified: attrs.Updated,
		})
	}
	return objects, nil
}

// Read sends the SDK's request by hand: the SDK's reader drops the body of a 404, which tells a missing bucket from
// a missing object, and resumes a broken download for ever.
func (d *driver) Read(ctx context.Context, key string, limit int64) ([]byte, error) {
	target := d.endpoints.media.String() + "/" + url.PathEscape(d.options.Bucket) + "/" + url.PathEscape(d.name(key))
	header := http.Header{"Range": {fmt.Sprintf("bytes=0-%d", max(limit, 1)-1)}}
	resp, err := d.request(ctx, http.MethodGet, target, header, nil)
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
	return d.explain(ctx, writing, d.insert(ctx, key, data, blobContentType, nil))
}

func (d *driver) insert(ctx context.Context, key string, data []byte, contentType string, metadata map[string]string) error {
	w := d.bucket.Object(d.name(key)).NewWriter(ctx)
	w.ContentType, w.Metadata = contentType, metadata
	w.ChunkSize = 0 // one request, as for any small object, without a 16 MiB buffer
	w.DisableAutoChecksum = true
	if d.options.SendMD5 {
		sum := md5.Sum(data)
		w.MD5 = sum[:]
	}
	_, err := w.Write(data)
	return cmp.Or(w.Close(), err)
}

// Remove leaves unfinished upload sessions alone: they cannot be listed, hold no object, and lapse in a week.
func (d *driver) Remove(ctx context.Context, dir string) error {
	for {
		objects, err := d.List(ctx, dir, maxPage)
		if err != nil {
			return err
		}
		var deletes errgroup.Group
		deletes.SetLimit(parallelDeletes)
		for _, o := range objects {
			deletes.Go(func() error {
				err := d.explain(ctx, deleting, d.bucket.Object(d.name(o.Key)).Delete(ctx))
				if errors.Is(err, storage.ErrNotExist) {
					return nil
				}
				return err
			})
		}
		if err := deletes.Wait(); err != nil || len(objects) < maxPage {
			return err
		}
	}
}
