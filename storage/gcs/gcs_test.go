package gcs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"github.com/registrygate/registry-gate/internal/storagetest"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const (
	testBucket  = "registry"
	testAccount = "registry@project.iam.gserviceaccount.com"
	testToken   = "ya29.secret-token"
)

var testKey = sync.OnceValue(func() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

// cloud is Google on loopback: the store and IAM behind TLS, the token service and the metadata server without.
type cloud struct {
	t       *testing.T
	fake    *fakestorage.Server
	store   *httptest.Server
	tokens  *httptest.Server
	options Options

	mu       sync.Mutex
	requests []string
	// intercept may answer a request first. It is set before the first request.
	intercept func(call string, w http.ResponseWriter, r *http.Request) bool
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{t: t}
	c.store, c.tokens = httptest.NewUnstartedServer(c), httptest.NewServer(c)
	t.Cleanup(c.store.Close)
	t.Cleanup(c.tokens.Close)
	var err error
	c.fake, err = fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true, PublicHost: c.store.Listener.Addr().String()})
	if err != nil {
		t.Fatal(err)
	}
	c.fake.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: testBucket})
	c.store.Config.ErrorLog = log.New(io.Discard, "", 0) // spare connections end in mid-handshake
	c.store.StartTLS()
	c.options = Options{
		Bucket: testBucket, Credentials: c.serviceAccount(testKey()), CredentialsSetting: "keyfile",
		MetadataHost: c.tokens.Listener.Addr().String(), SendMD5: true, Timeout: time.Minute,
	}
	return c
}

func (c *cloud) serviceAccount(key string) []byte {
	return c.file(map[string]any{
		"type": "service_account", "client_email": testAccount, "private_key": key, "token_uri": c.tokens.URL + "/token",
	})
}

func (c *cloud) file(fields map[string]any) []byte {
	data, err := json.Marshal(fields)
	if err != nil {
		c.t.Fatal(err)
	}
	return data
}

// callOf names a request as Google's reference does.
func callOf(r *http.Request) string {
	path, query := r.URL.Path, r.URL.Query()
	switch {
	case strings.HasSuffix(path, "/token"):
		return "token"
	case strings.HasSuffix(path, "/email"):
		return "email"
	case strings.HasPrefix(path, "/v1/projects/"):
		return path[strings.LastIndex(path, ":")+1:]
	case query.Has("Signature"):
		return "signed"
	case query.Has("upload_id"):
		return "chunk"
	case query.Has("uploadType"):
		return query.Get("uploadType")
	case strings.Contains(path, "/rewriteTo/"):
		return "rewrite"
	case strings.Contains(path, "/copyTo/"):
		return "copy"
	case r.Method == http.MethodDelete:
		return "delete"
	case !strings.HasPrefix(path, "/storage/v1/"):
		return "download"
	case strings.HasSuffix(path, "/o"):
		return "list"
	case strings.Contains(path, "/o/"):
		return "get"
	}
	return r.Method + " " + path
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := callOf(r)
	c.mu.Lock()
	c.requests = append(c.requests, call)
	c.mu.Unlock()
	if c.intercept != nil && c.intercept(call, w, r) {
		return
	}
	switch {
	case strings.HasPrefix(r.URL.Path, "/computeMetadata/") && r.Header.Get("Metadata-Flavor") != "Google":
		reply(w, http.StatusForbidden, "Missing Metadata-Flavor:Google header.")
	case call == "token":
		reply(w, http.StatusOK, `{"access_token": "`+testToken+`", "token_type": "Bearer", "expires_in": 3600}`)
	case call == "email":
		reply(w, http.StatusOK, testAccount)
	case call != "signed" && r.Header.Get("Authorization") != "Bearer "+testToken:
		reply(w, http.StatusUnauthorized, apiError(401, "authError", "Invalid Credentials"))
	case call == "generateAccessToken":
		reply(w, http.StatusOK, `{"accessToken": "`+testToken+`", "expireTime": "2999-01-01T00:00:00Z"}`)
	case call == "signBlob":
		reply(w, http.StatusOK, `{"keyId": "1", "signedBlob": "c2lnbmVk"}`)
	default:
		c.fake.HTTPHandler().ServeHTTP(w, r)
	}
}

func reply(w http.ResponseWriter, status int, body string) {
	if strings.HasPrefix(body, "{") {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

func apiError(code int, reason, message string) string {
	data, _ := json.Marshal(map[string]any{"error": map[string]any{
		"code": code, "message": message, "errors": []any{map[string]string{"domain": "global", "reason": reason, "message": message}},
	}})
	return string(data)
}

// refuse answers every request of one kind with this reply.
func (c *cloud) refuse(call string, status int, body string) {
	c.intercept = func(got string, w http.ResponseWriter, _ *http.Request) bool {
		if got == call {
			reply(w, status, body)
		}
		return got == call
	}
}

func (c *cloud) count(call string) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.requests {
		if r == call {
			n++
		}
	}
	return n
}

func (c *cloud) driver() *driver {
	c.t.Helper()
	base := url.URL{Scheme: "https", Host: c.store.Listener.Addr().String()}
	roots := x509.NewCertPool()
	roots.AddCert(c.store.Certificate())
	d, err := newDriver(c.t.Context(), c.options, endpoints{base, base, base, base},
		storehttp.Options{Timeout: c.options.Timeout, RootCAs: roots})
	if err != nil {
		c.t.Fatal(err)
	}
	return d
}

func (c *cloud) contents() (names []string) {
	list, err := c.fake.ListObjectsWithOptionsPaginated(testBucket, fakestorage.ListOptions{})
	if err != nil {
		c.t.Error(err)
	}
	for _, o := range list.Objects {
		names = append(names, o.Name)
	}
	return names
}

type verdict = storagetest.Verdict

var (
	definite, transient = storagetest.Definite, storagetest.Transient
	secrets             = []string{testToken, "upload_id", "Signature=", "PRIVATE KEY"}
)

func TestConformance(t *testing.T) {
	for name, legacy := range map[string]bool{"rewrite": false, "legacy copy": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storagetest.Run(t, storagetest.Harness{
				Open: func(t *testing.T, root string) storagetest.Store {
					c := newCloud(t)
					c.options.Root, c.options.Redirect, c.options.LegacyAPI = root, true, legacy
					return storagetest.Store{Driver: c.driver(), Contents: c.contents, Put: func(name string, data []byte) {
						c.fake.CreateObject(fakestorage.Object{
							ObjectAttrs: fakestorage.ObjectAttrs{BucketName: testBucket, Name: name}, Content: data,
						})
					}}
				},
				OpenMissing: func(t *testing.T) storage.Driver {
					c := newCloud(t)
					c.options.Bucket = "regsitry"
					return c.driver()
				},
				OpenAt: func(t *testing.T, url string, timeout time.Duration) storage.Driver {
					d, err := New(t.Context(), Options{Bucket: testBucket, Emulator: url, Timeout: timeout})
					if err != nil {
						t.Fatal(err)
					}
					return d
				},
			})
		})
	}
}

func TestRehearsalMakesOnlyTheRegistrysCalls(t *testing.T) {
	for move, legacy := range map[string]bool{"rewrite": false, "copy": true} {
		c := newCloud(t)
		c.options.Redirect, c.options.LegacyAPI, c.options.SendMD5, c.options.UserAgent = true, legacy, !legacy, "mine"
		c.intercept = func(call string, _ http.ResponseWriter, r *http.Request) bool {
			if call != "token" && call != "signed" && r.UserAgent() != "mine" {
				t.Errorf("%s has the user agent %q", call, r.UserAgent())
			}
			if call == "multipart" {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(strings.NewReader(string(body)))
				if strings.Contains(string(body), "md5Hash") == legacy || strings.Contains(string(body), "crc32c") {
					t.Errorf("%s: an insert has the wrong checksums: %s", move, body)
				}
			}
			return false
		}
		verdict{}.Check(t, c.driver(), secrets...)

		want := []string{"chunk", "delete", "download", "get", "list", "multipart", "resumable", "signed", "token", move}
		slices.Sort(want)
		if got := slices.Compact(slices.Sorted(slices.Values(c.requests))); !slices.Equal(got, want) {
			t.Errorf("calls = %q, want %q", got, want)
		}
		if n, left := c.count("token"), c.contents(); n != 1 || len(left) != 0 {
			t.Errorf("%d tokens were fetched and %q remains, want 1 and nothing", n, left)
		}
	}
}

func TestEndpoints(t *testing.T) {
	for _, tc := range []struct {
		options Options
		want    string
	}{
		{Options{}, "https://storage.googleapis.com https://storage.googleapis.com https://www.googleapis.com"},
		{Options{LegacyAPI: true}, "https://www.googleapis.com https://storage.googleapis.com https://www.googleapis.com"},
		{Options{Universe: "cloud.example"}, "https://storage.cloud.example https://storage.cloud.example https://storage.cloud.example"},
		{Options{Emulator: "localhost:4443"}, "http://localhost:4443 http://localhost:4443 http://localhost:4443"},
		{Options{Emulator: "https://[::1]:1/storage/v1/"}, "https://[::1]:1 https://[::1]:1 https://[::1]:1"},
		{Options{Emulator: "ftp://localhost"}, "  "},
	} {
		e, err := tc.options.endpoints()
		if got := e.api.String() + " " + e.media.String() + " " + e.sessions.String(); got != tc.want || (err != nil) != (tc.want == "  ") {
			t.Errorf("%+v: got %q, %v; want %q", tc.options, got, err, tc.want)
		}
	}
}
