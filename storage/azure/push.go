package azure

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/appendblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

// upload is one rehearsal of a layer's way into the store.
type upload struct {
	*driver
	source, destination string
	layer               []byte
	etag                *azcore.ETag
}

// PushSteps leaves the second half of a move, the delete, to Remove.
func (d *driver) PushSteps(dir string, marker storage.Sample) []storage.Step {
	u := &upload{driver: d, source: dir + "/upload", destination: dir + "/moved", layer: append([]byte("layer of "), marker.Head...)}
	return []storage.Step{
		{Name: "open upload", Run: u.open},
		{Name: "append", After: []string{"open upload"}, Run: u.append},
		{Name: "reopen upload", After: []string{"append"}, Run: u.reopen},
		{Name: "copy", After: []string{"append"}, Run: u.copy},
		{Name: "read copy", After: []string{"copy"}, Run: u.readCopy},
	}
}

func (u *upload) open(ctx context.Context) error {
	created, err := u.container.NewAppendBlobClient(u.root+u.source).Create(ctx, nil)
	u.etag = created.ETag
	return u.explain(ctx, writing, err)
}

func (u *upload) append(ctx context.Context) error {
	var o appendblob.AppendBlockOptions
	if !u.options.Legacy {
		o.AppendPositionAccessConditions = &appendblob.AppendPositionAccessConditions{AppendPosition: new(int64(0))}
		o.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: u.etag}}
	}
	_, err := u.container.NewAppendBlobClient(u.root+u.source).AppendBlock(ctx, body(u.layer), &o)
	return u.explain(ctx, writing, err)
}

func (u *upload) reopen(ctx context.Context) error {
	properties, err := u.properties(ctx, u.source)
	if err == nil && value(properties.ContentLength) != int64(len(u.layer)) {
		return u.corrupt("an upload has another size than was sent")
	}
	return err
}

func (u *upload) copy(ctx context.Context) error {
	destination := u.blob(u.destination)
	started, err := destination.StartCopyFromURL(ctx, u.blob(u.source).URL(), nil)
	if err != nil {
		return u.explain(ctx, writing, err)
	}
	status, reason := value(started.CopyStatus), ""
	for poll := 0; status == blob.CopyStatusTypePending && poll < u.options.CopyPolls; poll++ {
		select {
		case <-time.After(time.Duration(poll) * u.options.CopyDelay):
		case <-ctx.Done():
			return ctx.Err()
		}
		properties, err := u.properties(ctx, u.destination)
		if err != nil {
			return err
		}
		status, reason = value(properties.CopyStatus), value(properties.CopyStatusDescription)
	}

	switch status {
	case blob.CopyStatusTypeSuccess:
		return nil
	case blob.CopyStatusTypePending:
		// The copy may just have ended, and then there is nothing to abort.
		_, _ = destination.AbortCopyFromURL(ctx, value(started.CopyID), nil)
		f := u.fault(health.StorageError, "max_retries",
			fmt.Sprintf("a copy was still pending after %d looks, and the registry gives up then", u.options.CopyPolls),
			"let it wait longer, with max_retries and retry_delay, or look at the store's own status")
		f.Transient = u.options.CopyPolls > 0
		return f
	default:
		return u.fault(health.StorageError, "", storehttp.Clean(fmt.Sprintf("a copy ended with the status %q %s", status, reason)),
			"look for this copy in the store's logs")
	}
}

func (u *upload) readCopy(ctx context.Context) error {
	got, err := u.Read(ctx, u.destination, int64(len(u.layer))+1)
	if err == nil && !bytes.Equal(got, u.layer) {
		return u.corrupt("a layer that was uploaded and copied differs from what was sent")
	}
	return err
}

func (u *upload) corrupt(message string) error {
	return u.fault(health.DataCorrupt, "", message, "check any proxy between the registry and the store")
}
