package gcs

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

const (
	placeholderContentType = "application/x-docker-upload-session"
	// chunkSize is the least that a session takes before its last chunk.
	chunkSize = 256 << 10
)

// upload is one rehearsal of a layer's way into the store. The registry keeps its placeholder under the layer's own
// name; here they are apart, so that both are rehearsed at once.
type upload struct {
	*driver
	placeholder, source, destination string
	layer                            []byte
	session                          string
}

func (d *driver) PushSteps(dir string, marker storage.Sample) []storage.Step {
	u := &upload{
		driver: d, placeholder: dir + "/placeholder", source: dir + "/upload", destination: dir + "/moved",
		layer: append(make([]byte, chunkSize, chunkSize+len(marker.Head)+1), marker.Head...),
	}
	u.layer = append(u.layer, '\n')
	return []storage.Step{
		{Name: "open upload", Run: u.open},
		{Name: "save upload", After: []string{"open upload"}, Run: u.save},
		{Name: "reopen upload", After: []string{"save upload"}, Run: u.reopen},
		{Name: "start session", Run: u.start},
		{Name: "upload chunk", After: []string{"start session"}, Run: u.sendChunk},
		{Name: "commit upload", After: []string{"upload chunk"}, Run: u.commit},
		{Name: "copy", After: []string{"commit upload"}, Run: u.copy},
	}
}

// explain is the driver's, for steps that work on what an earlier one wrote.
func (u *upload) explain(ctx context.Context, c call, err error) error {
	err = u.driver.explain(ctx, c, err)
	if errors.Is(err, storage.ErrNotExist) {
		return fault(health.StorageError, "bucket", "the store lost an upload that it had just accepted",
			"check for anything that deletes new objects")
	}
	return err
}

func (u *upload) open(ctx context.Context) error {
	return u.explain(ctx, writing, u.writePlaceholder(ctx, "0"))
}

// save replaces the placeholder, as the registry does after each request of a push. That takes the right to delete.
func (u *upload) save(ctx context.Context) error {
	err := u.writePlaceholder(ctx, "1")
	// One name may be written about once a second. The registry waits that out.
	if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusTooManyRequests && r.says("object mutation") {
		return nil
	}
	return u.explain(ctx, replacing, err)
}

func (u *upload) writePlaceholder(ctx context.Context, offset string) error {
	return u.insert(ctx, u.placeholder, nil, placeholderContentType, map[string]string{"Offset": offset})
}

func (u *upload) reopen(ctx context.Context) error {
	attrs, err := u.bucket.Object(u.name(u.placeholder)).Attrs(ctx)
	if err != nil {
		return u.explain(ctx, reading, err)
	}
	if attrs.ContentType != placeholderContentType || attrs.Metadata["Offset"] == "" {
		return unsupported("the store does not keep an object's content type and metadata, which hold an upload's state")
	}
	return nil
}

func (u *upload) start(ctx context.Context) error {
	target := u.endpoints.sessions.String() + "/upload/storage/v1/b/" + url.PathEscape(u.options.Bucket) +
		"/o?uploadType=resumable&name=" + url.QueryEscape(u.name(u.source))
	resp, err := u.request(ctx, http.MethodPost, target, http.Header{"X-Upload-Content-Type": {blobContentType}}, nil)
	if err != nil {
		return u.explain(ctx, writing, err)
	}
	resp.Body.Close()
	if u.session = resp.Header.Get("Location"); u.session == "" {
		return unsupported("the store opened no resumable upload session")
	}
	return nil
}

func (u *upload) sendChunk(ctx context.Context) error {
	status, received, err := u.put(ctx, 0, chunkSize, "*")
	if err == nil && (status != http.StatusPermanentRedirect || received != fmt.Sprintf("bytes=0-%d", chunkSize-1)) {
		return unsupported(fmt.Sprintf("the store answered an upload's first chunk with HTTP %d, and not with 308 and its range", status))
	}
	return err
}

func (u *upload) commit(ctx context.Context) error {
	status, _, err := u.put(ctx, chunkSize, len(u.layer), fmt.Sprint(len(u.layer)))
	if err == nil && status == http.StatusPermanentRedirect {
		return unsupported("the store did not finish an upload after its last chunk")
	}
	return err
}

// put sends part of the layer to the session, and returns the range that the session says it holds.
func (u *upload) put(ctx context.Context, from, to int, total string) (status int, received string, err error) {
	header := http.Header{
		"Content-Type":  {blobContentType},
		"Content-Range": {fmt.Sprintf("bytes %d-%d/%s", from, to-1, total)},
	}
	resp, err := u.request(ctx, http.MethodPut, u.session, header, u.layer[from:to])
	if err != nil {
		return 0, "", u.explain(ctx, continuing, err)
	}
	resp.Body.Close()
	return resp.StatusCode, resp.Header.Get("Range"), nil
}

// copy is the first half of a move. The registry survives a failure of the second, and Remove rehearses it.
func (u *upload) copy(ctx context.Context) error {
	var copied struct {
		Size    int64 `json:",string"`
		MD5Hash []byte
	}
	if u.options.LegacyAPI {
		object := func(key string) string {
			return "/b/" + url.PathEscape(u.options.Bucket) + "/o/" + url.PathEscape(u.name(key))
		}
		target := u.endpoints.api.String() + "/storage/v1" + object(u.source) + "/copyTo" + object(u.destination)
		if err := u.post(ctx, target, struct{}{}, &copied); err != nil {
			return u.explain(ctx, continuing, err)
		}
	} else {
		attrs, err := u.bucket.Object(u.name(u.destination)).CopierFrom(u.bucket.Object(u.name(u.source))).Run(ctx)
		if err != nil {
			return u.explain(ctx, continuing, err)
		}
		if attrs != nil {
			copied.Size, copied.MD5Hash = attrs.Size, attrs.MD5
		}
	}
	sum := md5.Sum(u.layer)
	if copied.Size != int64(len(u.layer)) || (len(copied.MD5Hash) > 0 && !bytes.Equal(copied.MD5Hash, sum[:])) {
		return fault(health.DataCorrupt, "", "a layer that was uploaded and copied differs from what was sent",
			"check any proxy between the registry and the store")
	}
	return nil
}

func unsupported(message string) *storage.Fault {
	return fault(health.OperationUnsupported, "", message, "use Cloud Storage itself, or remove the proxy that alters its replies")
}
