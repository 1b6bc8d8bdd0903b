//go:build linux

package cluster

import (
	"net/http"
	"strings"

	"github.com/registrygate/registry-gate/e2e/harness"
)

var (
	sharedMinIO = harness.Share(func(t harness.T) *harness.MinIO { return harness.StartMinIO(t, harness.MinIOOptions{}) })
	sharedGCS   = harness.Share(harness.StartGCS)
)

// bucket is a test's own bucket on MinIO. Stopping its relay stops the store for this test alone.
type bucket struct {
	*relay
	minio *harness.MinIO
	name  string
}

func (n *namespace) newBucket() *bucket {
	n.t.Helper()
	minio := sharedMinIO(n.t)
	return &bucket{relay: n.expose(n.t, minio.Addr), minio: minio, name: minio.Bucket(n.t)}
}

// storage is the storage section of a registry on the bucket. Without redirects, every byte crosses the pod.
func (b *bucket) storage() values {
	return values{
		"redirect": values{"disable": true},
		"s3": values{
			"bucket": b.name, "region": b.minio.Region, "regionendpoint": b.url(), "forcepathstyle": true,
			"accesskey": b.minio.Root.Access, "secretkey": b.minio.Root.Secret,
		},
	}
}

// gcsValues move a release of the chart from S3 to a bucket on fake-gcs-server.
func (n *namespace) gcsValues(bucket string) values {
	n.t.Helper()
	gcs := n.expose(n.t, sharedGCS(n.t).Addr)
	tokens := harness.Stub(n.t, harness.Reply(http.StatusOK, "application/json", `{"access_token":"t","token_type":"Bearer","expires_in":3600}`))
	key := harness.GCSKey(n.expose(n.t, strings.TrimPrefix(tokens, "http://")).url())
	n.kubectl("create", "secret", "generic", "gcs-key", "--from-file=key.json="+harness.File(n.t, "key.json", key))
	return values{
		"registry": values{
			"config": values{"storage": values{"s3": nil, "gcs": values{"bucket": bucket, "keyfile": "/keys/key.json"}}},
			"env":    env("STORAGE_EMULATOR_HOST", gcs.url()),
		},
		"extraVolumes":      []values{{"name": "key", "secret": values{"secretName": "gcs-key"}}},
		"extraVolumeMounts": []values{{"name": "key", "mountPath": "/keys"}},
	}
}
