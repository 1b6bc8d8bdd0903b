package s3

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// maxCopySize is the most that S3 copies in one request, and the highest threshold that the registry accepts.
const maxCopySize int64 = 5 << 30

// The keys of a rehearsal's multipart uploads. They are fixed because MinIO lists uploads by exact key only.
const (
	streamedName  = "/streamed"
	movedName     = "/moved-in-parts"
	cancelledName = "/cancelled"
)

// upload is a multipart upload. Its key includes the root.
type upload struct{ key, id string }

// PushSteps implements storage.Driver.
func (d *Driver) PushSteps(dir string, marker storage.Sample) []storage.Step {
	dir = d.prefix + dir
	// The registry does not escape this.
	source := d.options.Bucket + "/" + d.prefix + marker.Key

	var streamed, cancelled upload
	var part types.CompletedPart
	steps := []storage.Step{
		{Name: "start upload", Run: func(ctx context.Context) (err error) {
			streamed, err = d.start(ctx, dir+streamedName)
			return err
		}},
		{Name: "list uploads", After: []string{"start upload"}, Run: func(ctx context.Context) error {
			return d.findUpload(ctx, streamed)
		}},
		{Name: "upload part", After: []string{"start upload"}, Run: func(ctx context.Context) (err error) {
			part, err = d.uploadPart(ctx, streamed, marker.Head)
			return err
		}},
		{Name: "list parts", After: []string{"upload part"}, Run: func(ctx context.Context) error {
			return d.findPart(ctx, streamed, int64(len(marker.Head)))
		}},
		{Name: "complete upload", After: []string{"list uploads", "list parts"}, Run: func(ctx context.Context) error {
			return d.complete(ctx, streamed, part)
		}},
		{Name: "start upload to abort", Run: func(ctx context.Context) (err error) {
			cancelled, err = d.start(ctx, dir+cancelledName)
			return err
		}},
		{Name: "abort upload", After: []string{"start upload to abort"}, Run: func(ctx context.Context) error {
			return d.discard(ctx, cancelled)
		}},
	}
	if d.options.CopyThreshold > 0 {
		steps = append(steps, storage.Step{Name: "copy", Run: func(ctx context.Context) error { return d.copy(ctx, source, dir+"/moved") }})
	}
	if d.options.CopyThreshold < maxCopySize {
		steps = append(steps, d.partCopySteps(source, dir+movedName)...)
	}
	return steps
}

func (d *Driver) partCopySteps(source, key string) []storage.Step {
	var moved upload
	var part types.CompletedPart
	return []storage.Step{
		{Name: "start part copy", Run: func(ctx context.Context) (err error) {
			moved, err = d.start(ctx, key)
			return err
		}},
		{Name: "part copy", After: []string{"start part copy"}, Run: func(ctx context.Context) (err error) {
			part, err = d.copyPart(ctx, moved, source)
			return err
		}},
		{Name: "complete part copy", After: []string{"part copy"}, Run: func(ctx context.Context) error {
			return d.complete(ctx, moved, part)
		}},
	}
}

func (d *Driver) copy(ctx context.Context, source, key string) error {
	o := &d.options
	_, err := call(ctx, d, opCopy, d.client.CopyObject, &s3.CopyObjectInput{
		Bucket: &o.Bucket, Key: &key, CopySource: &source, ContentType: new(contentType),
		ACL: types.ObjectCannedACL(o.ACL), StorageClass: types.StorageClass(o.StorageClass),
		ServerSideEncryption: d.encryption(), SSEKMSKeyId: optional(o.KeyID), ChecksumAlgorithm: d.checksum(),
	})
	return err
}

func (d *Driver) start(ctx context.Context, key string) (upload, error) {
	o := &d.options
	out, err := call(ctx, d, opStart, d.client.CreateMultipartUpload, &s3.CreateMultipartUploadInput{
		Bucket: &o.Bucket, Key: &key, ContentType: new(contentType),
		ACL: types.ObjectCannedACL(o.ACL), StorageClass: types.StorageClass(o.StorageClass),
		ServerSideEncryption: d.encryption(), SSEKMSKeyId: optional(o.KeyID), ChecksumAlgorithm: d.checksum(),
	})
	if err != nil {
		return upload{}, err
	}
	u := upload{key: key, id: aws.ToString(out.UploadId)}
	if u.id == "" {
		return upload{}, d.unsupported(opStart, "its reply has no upload ID")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[u] = true
	return u, nil
}

func (d *Driver) forget(u upload) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.open, u)
}

func (d *Driver) uploadPart(ctx context.Context, u upload, data []byte) (types.CompletedPart, error) {
	first := new(int32(1))
	out, err := call(ctx, d, opPart, d.client.UploadPart, &s3.UploadPartInput{
		Bucket: &d.options.Bucket, Key: &u.key, UploadId: &u.id, PartNumber: first, Body: bytes.NewReader(data), ChecksumAlgorithm: d.checksum(),
	})
	if err != nil {
		return types.CompletedPart{}, err
	}
	part := types.CompletedPart{PartNumber: first, ETag: out.ETag}
	if d.checksum() != "" {
		part.ChecksumCRC32, part.ChecksumCRC32C, part.ChecksumCRC64NVME = out.ChecksumCRC32, out.ChecksumCRC32C, out.ChecksumCRC64NVME
		part.ChecksumSHA1, part.ChecksumSHA256 = out.ChecksumSHA1, out.ChecksumSHA256
	}
	return part, nil
}

// copyPart gives no range, though the registry does: Amazon allows one only on a source above 5 MB.
func (d *Driver) copyPart(ctx context.Context, u upload, source string) (types.CompletedPart, error) {
	first := new(int32(1))
	out, err := call(ctx, d, opPartCopy, d.client.UploadPartCopy, &s3.UploadPartCopyInput{
		Bucket: &d.options.Bucket, Key: &u.key, UploadId: &u.id, PartNumber: first, CopySource: &source,
	})
	if err != nil {
		return types.CompletedPart{}, err
	}
	result := out.CopyPartResult
	if result == nil || result.ETag == nil {
		return types.CompletedPart{}, d.unsupported(opPartCopy, "its reply has no ETag")
	}
	part := types.CompletedPart{PartNumber: first, ETag: result.ETag}
	if d.checksum() != "" {
		part.ChecksumCRC32, part.ChecksumCRC32C, part.ChecksumCRC64NVME = result.ChecksumCRC32, result.ChecksumCRC32C, result.ChecksumCRC64NVME
		part.ChecksumSHA1, part.ChecksumSHA256 = result.ChecksumSHA1, result.ChecksumSHA256
	}
	return part, nil
}

func (d *Driver) complete(ctx context.Context, u upload, part types.CompletedPart) error {
	_, err := call(ctx, d, opComplete, d.client.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &d.options.Bucket, Key: &u.key, UploadId: &u.id,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: []types.CompletedPart{part}},
	})
	if err == nil {
		d.forget(u)
	}
	return err
}

func (d *Driver) listUploads(ctx context.Context, key string) ([]upload, error) {
	out, err := call(ctx, d, opUploads, d.client.ListMultipartUploads, &s3.ListMultipartUploadsInput{Bucket: &d.options.Bucket, Prefix: &key})
	if err != nil {
		return nil, err
	}
	var uploads []upload
	for _, u := range out.Uploads {
		if aws.ToString(u.Key) == key {
			uploads = append(uploads, upload{key: key, id: aws.ToString(u.UploadId)})
		}
	}
	return uploads, nil
}

// findUpload and findPart are how the registry picks an upload up again, at each request of a push.
func (d *Driver) findUpload(ctx context.Context, u upload) error {
	uploads, err := d.listUploads(ctx, u.key)
	switch {
	case err != nil || len(uploads) > 0:
		return err
	case d.rootIsUnclean():
		return d.uncleanRoot()
	}
	return d.unsupported(opUploads, "its reply leaves out an upload that was just started")
}

func (d *Driver) findPart(ctx context.Context, u upload, size int64) error {
	out, err := call(ctx, d, opParts, d.client.ListParts, &s3.ListPartsInput{Bucket: &d.options.Bucket, Key: &u.key, UploadId: &u.id})
	switch {
	case err != nil:
		return err
	case len(out.Parts) != 1 || aws.ToInt64(out.Parts[0].Size) != size:
		return d.unsupported(opParts, "its reply does not show the part that was just uploaded")
	case out.IsTruncated == nil:
		return d.unsupported(opParts, "its reply lacks IsTruncated")
	}
	return nil
}

// discard aborts an upload. A push survives a refused abort, so that is a warning, and the upload is completed
// instead: as an object it can be deleted.
func (d *Driver) discard(ctx context.Context, u upload) error {
	_, err := call(ctx, d, opAbort, d.client.AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &d.options.Bucket, Key: &u.key, UploadId: &u.id})
	if err == nil || errors.Is(err, storage.ErrNotExist) {
		d.forget(u)
		return nil
	}
	refused, ok := errors.AsType[*storage.Fault](err)
	if !ok || refused.Transient {
		return err
	}
	part, err := d.uploadPart(ctx, u, []byte("cancelled"))
	if err == nil {
		err = d.complete(ctx, u, part)
	}
	if err != nil && !isDefinite(err) {
		return err
	}
	d.forget(u)
	refused.Impact = health.ImpactNone
	refused.Message = "pushes work, but a cancelled one leaves its parts behind: " + refused.Message
	return refused
}

// unfinished returns the uploads that PushSteps left in dir, in this process or another.
func (d *Driver) unfinished(ctx context.Context, dir string) ([]upload, error) {
	dir = d.prefix + dir
	keys := []string{dir + streamedName, dir + movedName, dir + cancelledName}
	listed, errs := make([][]upload, len(keys)), make([]error, len(keys))
	var wg sync.WaitGroup
	for i, key := range keys {
		wg.Go(func() { listed[i], errs[i] = d.listUploads(ctx, key) })
	}
	wg.Wait()
	for _, err := range errs {
		// A refusal is for the step "list uploads" to report.
		if err != nil && !isDefinite(err) {
			return nil, err
		}
	}
	uploads := slices.Concat(listed...)
	d.mu.Lock()
	defer d.mu.Unlock()
	for u := range d.open {
		if slices.Contains(keys, u.key) && !slices.Contains(uploads, u) {
			uploads = append(uploads, u)
		}
	}
	return uploads, nil
}
