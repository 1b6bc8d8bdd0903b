package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

const (
	maxKeys       = 1000
	maxEmptyPages = 10
	contentType   = "application/octet-stream"
)

// List implements storage.Driver.
func (d *Driver) List(ctx context.Context, dir string, limit int) ([]storage.Object, error) {
	return d.list(ctx, dir+"/", limit)
}

func (d *Driver) list(ctx context.Context, start string, limit int) ([]storage.Object, error) {
	prefix := d.prefix + start
	contents, next, err := d.listPage(ctx, prefix, limit, nil)
	// A versioned bucket gives empty pages while it passes over deleted objects.
	for pages := 1; err == nil && len(contents) == 0 && next != nil && pages < maxEmptyPages; pages++ {
		contents, next, err = d.listPage(ctx, prefix, limit, next)
	}
	if err != nil {
		return nil, err
	}
	var objects []storage.Object
	for _, o := range contents {
		// Remove deletes what is listed, so a store that ignores the prefix must not widen it.
		if key := aws.ToString(o.Key); strings.HasPrefix(key, prefix) && len(objects) < limit {
			objects = append(objects, storage.Object{Key: key[len(d.prefix):], Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)})
		}
	}
	return objects, nil
}

func (d *Driver) listPage(ctx context.Context, prefix string, limit int, from *string) (contents []types.Object, next *string, err error) {
	bucket, most := &d.options.Bucket, new(int32(min(limit, maxKeys)))
	if d.options.Rules.ListsV1 {
		out, err := call(ctx, d, opList, d.client.ListObjects, &s3.ListObjectsInput{Bucket: bucket, Prefix: &prefix, MaxKeys: most, Marker: from})
		if err != nil {
			return nil, nil, err
		}
		return out.Contents, optional(aws.ToString(out.NextMarker)), nil
	}
	out, err := call(ctx, d, opList, d.client.ListObjectsV2, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: &prefix, MaxKeys: most, ContinuationToken: from})
	if err != nil {
		return nil, nil, err
	}
	return out.Contents, optional(aws.ToString(out.NextContinuationToken)), nil
}

// Read implements storage.Driver.
func (d *Driver) Read(ctx context.Context, key string, limit int64) ([]byte, error) {
	out, err := call(ctx, d, opGet, d.client.GetObject, &s3.GetObjectInput{
		Bucket: &d.options.Bucket, Key: new(d.prefix + key), Range: new(fmt.Sprintf("bytes=0-%d", max(limit, 1)-1)),
	})
	if errors.Is(err, errEmptyObject) {
		return []byte{}, nil
	}
	if err != nil {
		return nil, err
	}
	defer out.Body.Close()
	data, err := io.ReadAll(io.LimitReader(out.Body, limit))
	switch {
	case err == nil:
		return data, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, transportFault(err)
}

// Write implements storage.Driver.
func (d *Driver) Write(ctx context.Context, key string, data []byte) error {
	o := &d.options
	_, err := call(ctx, d, opPut, d.client.PutObject, &s3.PutObjectInput{
		Bucket: &o.Bucket, Key: new(d.prefix + key), Body: bytes.NewReader(data), ContentType: new(contentType),
		ACL: types.ObjectCannedACL(o.ACL), StorageClass: types.StorageClass(o.StorageClass),
		ServerSideEncryption: d.encryption(), SSEKMSKeyId: optional(o.KeyID), ChecksumAlgorithm: d.checksum(),
	})
	return err
}

func (d *Driver) encryption() types.ServerSideEncryption {
	switch {
	case !d.options.Encrypt:
		return ""
	case d.options.KeyID == "":
		return types.ServerSideEncryptionAes256
	}
	return types.ServerSideEncryptionAwsKms
}

func (d *Driver) checksum() types.ChecksumAlgorithm {
	if !d.options.Rules.SDKv2 {
		return ""
	}
	return types.ChecksumAlgorithm(d.options.Checksum)
}

// rootIsUnclean reports whether the SDK writes to other keys than the registry lists.
func (d *Driver) rootIsUnclean() bool {
	return !d.options.Rules.SDKv2 && d.prefix != "" && path.Clean("/"+d.prefix)+"/" != "/"+d.prefix
}

// Remove implements storage.Driver.
func (d *Driver) Remove(ctx context.Context, dir string) error {
	var uploads []upload
	var uploadsErr error
	var wg sync.WaitGroup
	wg.Go(func() { uploads, uploadsErr = d.unfinished(ctx, dir) })
	objects, err := d.List(ctx, dir, maxKeys)
	wg.Wait()
	if err != nil {
		return err
	}
	// The objects stay while an upload may: the sweep finds uploads only through the marker.
	if uploadsErr != nil {
		return uploadsErr
	}
	var keys []string
	for _, o := range objects {
		keys = append(keys, d.prefix+o.Key)
	}
	errs := make([]error, len(uploads))
	for i, u := range uploads {
		wg.Go(func() { errs[i] = d.discard(ctx, u) })
	}
	wg.Wait()
	var warning error
	for i, err := range errs {
		if err != nil && !isWarning(err) {
			return err
		}
		if err != nil {
			warning, keys = err, append(keys, uploads[i].key)
		}
	}
	slices.Sort(keys)
	for batch := range slices.Chunk(slices.Compact(keys), maxKeys) {
		if err := d.deleteAll(ctx, batch); err != nil {
			return err
		}
	}
	return warning
}

func (d *Driver) deleteAll(ctx context.Context, keys []string) error {
	batch := &types.Delete{Quiet: new(false)}
	for _, key := range keys {
		batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: &key})
	}
	out, err := call(ctx, d, opDelete, d.client.DeleteObjects, &s3.DeleteObjectsInput{
		Bucket: &d.options.Bucket, Delete: batch, ChecksumAlgorithm: d.checksum(),
	})
	if err != nil || len(out.Errors) == 0 {
		return err
	}
	first := out.Errors[0]
	credentials, _ := d.identity.retrieve(ctx) // only to mask them
	fault := d.explain(&exchange{
		op: opDelete, keys: credentials, status: http.StatusOK,
		refusal: refusal{Code: aws.ToString(first.Code), Message: aws.ToString(first.Message)},
	})
	if d.options.Rules.SurvivesRefusedDelete {
		fault.Impact, fault.Transient = health.ImpactNone, false
		fault.Message = "pushes work, but leave their upload files behind: " + fault.Message
	}
	return fault
}

func isWarning(err error) bool {
	fault, ok := errors.AsType[*storage.Fault](err)
	return ok && fault.Impact == health.ImpactNone
}

// isDefinite reports whether err is a refusal that trying again will not change.
func isDefinite(err error) bool {
	fault, ok := errors.AsType[*storage.Fault](err)
	return ok && !fault.Transient
}
