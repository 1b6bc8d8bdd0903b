package harness

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// GCS is a running fake-gcs-server, with a stub that issues tokens.
type GCS struct {
	*Process
	Addr, URL string
	KeyFile   string // a service account's, whose token_uri is the stub
}

// GCSToken is the access token that the stub issues.
const GCSToken = "e2e-gcs-token-5d21"

// StartGCS starts fake-gcs-server with no buckets.
func StartGCS(t T) *GCS {
	t.Helper()
	addr := FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	tokens := Stub(t, Reply(http.StatusOK, "application/json", `{"access_token":"`+GCSToken+`","token_type":"Bearer","expires_in":3600}`))
	g := &GCS{Addr: addr, URL: "http://" + addr, KeyFile: File(t, "key.json", GCSKey(tokens))}
	g.Process = Start(t, Cmd{Path: GoTool(t, "fake-gcs-server"), Args: []string{
		"-backend", "memory", "-scheme", "http", "-host", host, "-port", port, "-public-host", host, "-log-level", "error"}})
	g.Await("fake-gcs-server to start", func() bool { return Status(g.URL+"/_internal/healthcheck") == http.StatusOK })
	return g
}

// GCSKey is a made-up service account key, as one line of JSON, that is traded for tokens at tokenURL.
func GCSKey(tokenURL string) string {
	return string(sure(json.Marshal(map[string]string{
		"type": "service_account", "project_id": "e2e", "private_key_id": "1", "private_key": gcsPrivateKey(),
		"client_email": "registry@e2e.iam.gserviceaccount.com", "token_uri": tokenURL,
	})))
}

var gcsPrivateKey = sync.OnceValue(func() string {
	return encodePEM("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(sure(rsa.GenerateKey(rand.Reader, 2048)))))
})

// Env sends a child's Cloud Storage requests to endpoint: g.URL, or a proxy's. That includes uploads, which the
// registry opens at www.googleapis.com whatever it is told.
func (g *GCS) Env(t T, endpoint string) []string {
	t.Helper()
	return append(Hosts(t, GoogleHosts(endpoint)), "STORAGE_EMULATOR_HOST="+endpoint)
}

// GoogleHosts are for Hosts. They make the emulator at endpoint pass for Cloud Storage itself, so that a child fetches
// tokens and signs URLs as it would in production.
func GoogleHosts(endpoint string) map[string]http.Handler {
	forward, host := Forward(endpoint), sure(url.Parse(endpoint)).Host
	google := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Host = host
		forward.ServeHTTP(renamed{w, endpoint}, r)
	})
	return map[string]http.Handler{"www.googleapis.com": google, "storage.googleapis.com": google}
}

// renamed puts Google's host back into the address of an upload session.
type renamed struct {
	http.ResponseWriter
	endpoint string
}

func (w renamed) WriteHeader(status int) {
	if path, ok := strings.CutPrefix(w.Header().Get("Location"), w.endpoint); ok {
		w.Header().Set("Location", "https://www.googleapis.com"+path)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w renamed) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Storage is the storage section for a bucket. Lines indented by four spaces may be appended to it as further
// parameters. Redirects are off, as signed URLs are HTTPS and the emulator is not.
func (g *GCS) Storage(bucket string) string {
	return fmt.Sprintf("storage:\n  redirect:\n    disable: true\n  gcs:\n    bucket: %s\n    keyfile: %s", bucket, g.KeyFile)
}

// Bucket makes an empty bucket and returns its name.
func (g *GCS) Bucket(t T) string {
	t.Helper()
	bucket := uniqueName("bucket")
	g.NamedBucket(t, bucket)
	return bucket
}

// NamedBucket makes an empty bucket of that name.
func (g *GCS) NamedBucket(t T, bucket string) {
	t.Helper()
	g.post(t, "/storage/v1/b", fmt.Sprintf(`{"name":%q}`, bucket))
}

// Put stores an object.
func (g *GCS) Put(t T, bucket, key, content string) {
	t.Helper()
	g.post(t, "/upload/storage/v1/b/"+bucket+"/o?uploadType=media&name="+url.QueryEscape(key), content)
}

func (g *GCS) post(t T, path, body string) {
	t.Helper()
	resp, err := Client.Post(g.URL+path, "application/octet-stream", strings.NewReader(body))
	Must(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("POST %s: %s", path, resp.Status)
	}
}

// Objects lists every key in a bucket.
func (g *GCS) Objects(t T, bucket string) (keys []string) {
	t.Helper()
	var page struct{ Items []struct{ Name string } }
	if status, body := Get(g.URL + "/storage/v1/b/" + bucket + "/o"); status != http.StatusOK || json.Unmarshal([]byte(body), &page) != nil {
		t.Fatalf("listing %s: %d %s", bucket, status, body)
	}
	for _, item := range page.Items {
		keys = append(keys, item.Name)
	}
	return keys
}
