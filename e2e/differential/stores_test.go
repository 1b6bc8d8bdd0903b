package differential

import (
	"net/http"
	"path/filepath"
	"strconv"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

const (
	region    = "eu-west-1"
	awsDomain = "s3." + region + ".amazonaws.com"
	s3Domain  = "s3.test"
)

var (
	minio = h.Share(func(t h.T) *h.MinIO {
		return h.StartMinIO(t, h.MinIOOptions{Region: region, Domains: []string{s3Domain, awsDomain}})
	})
	gcs     = h.Share(h.StartGCS)
	azurite = h.Share(h.StartAzurite)
)

func onS3(r *rig) {
	m := minio(r.t)
	r.bucket, r.proxy = m.Bucket(r.t), h.NewProxy(r.t, m.URL)
	r.driver, r.params = "s3", params{
		"bucket": r.bucket, "region": region, "regionendpoint": r.proxy.URL,
		"accesskey": m.Root.Access, "secretkey": m.Root.Secret, "multipartcopythresholdsize": strconv.Itoa(copyThreshold),
	}
	if r.version != h.V28 {
		r.params["forcepathstyle"] = "true"
	}
	r.put = func(key, content string) { m.Put(r.t, r.bucket, key, content) }
	r.secrets = append(r.secrets, m.Root.Secret, "X-Amz-Signature=")
}

func onGCS(r *rig) {
	g := gcs(r.t)
	r.bucket, r.proxy = g.Bucket(r.t), h.NewProxy(r.t, g.URL)
	r.driver, r.params = "gcs", params{"bucket": r.bucket, "keyfile": g.KeyFile}
	r.hosts = h.GoogleHosts(r.proxy.URL)
	r.put = func(key, content string) { g.Put(r.t, r.bucket, key, content) }
	r.secrets = append(r.secrets, h.GCSToken, "BEGIN PRIVATE KEY", "Signature=")
}

func onAzure(r *rig) {
	a := azurite(r.t)
	r.bucket, r.proxy, r.redirects = a.Container(r.t), h.NewProxy(r.t, a.URL), false
	r.driver, r.params = "azure", params{
		"container": r.bucket, "accountname": h.AzureAccount, "accountkey": h.AzureKey,
		"serviceurl": r.proxy.URL + "/" + h.AzureAccount, "credentials": "{type: shared_key}",
	}
	r.put = func(key, content string) { a.Put(r.t, r.bucket, key, content) }
	r.secrets = append(r.secrets, h.AzureKey, "sig=")
}

func onFilesystem(r *rig) {
	r.root = filepath.Join(r.dir, "data")
	r.driver, r.params = "filesystem", params{"rootdirectory": r.root}
	r.put = func(key, content string) { h.WriteTree(r.t, r.root, map[string]string{key: content}) }
}

// inject makes the store answer the requests that match with reply.
func inject(match h.Match, reply http.HandlerFunc) func(*rig) {
	return func(r *rig) { r.proxy.Inject(match, reply) }
}

// each applies several changes.
func each(changes ...func(*rig)) func(*rig) {
	return func(r *rig) {
		for _, change := range changes {
			change(r)
		}
	}
}

func page(status int) http.HandlerFunc {
	return h.Reply(status, "text/html", "<!doctype html><html><head><title>Console</title></head><body>Sign in</body></html>")
}
