package s3

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storagetest"
	"github.com/registrygate/registry-gate/storage"
)

const (
	testBucket = "images"
	testKey    = "AKIAEXAMPLEKEY"
	testSecret = "example-secret-key"
)

var (
	rules28    = Rules{ListsV1: true, SurvivesRefusedDelete: true, OldCredentials: true}
	rules3     = Rules{PathStyleSetting: "forcepathstyle"}
	rulesSDKv2 = Rules{SDKv2: true, PathStyleSetting: "pathstyle"}
)

// fakeStore is gofakes3, with the part copy that it lacks, a record of requests, and a way to answer in its place.
type fakeStore struct {
	t       *testing.T
	url     string
	backend *s3mem.Backend
	s3      http.Handler

	mu       sync.Mutex
	requests []*http.Request
	replies  map[string]http.HandlerFunc
}

func newFakeStore(t *testing.T) *fakeStore {
	f := &fakeStore{t: t, backend: s3mem.New(), replies: map[string]http.HandlerFunc{}}
	if err := f.backend.CreateBucket(testBucket); err != nil {
		t.Fatal(err)
	}
	f.s3 = gofakes3.New(f.backend).Server()
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func operationOf(r *http.Request) string {
	query, copying := r.URL.Query(), r.Header.Get("X-Amz-Copy-Source") != ""
	switch kind := r.Method; {
	case query.Has("X-Amz-Signature"):
		return "redirect"
	case query.Has("uploads"):
		return map[string]string{"GET": opUploads.name, "POST": opStart.name}[kind]
	case query.Has("uploadId") && copying:
		return opPartCopy.name
	case query.Has("uploadId"):
		return map[string]string{"GET": opParts.name, "PUT": opPart.name, "POST": opComplete.name, "DELETE": opAbort.name}[kind]
	case query.Has("prefix") || query.Has("list-type"):
		return opList.name
	case copying:
		return opCopy.name
	default:
		return map[string]string{"GET": opGet.name, "HEAD": opHead.name, "PUT": opPut.name, "POST": opDelete.name}[kind]
	}
}

func (f *fakeStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	operation := operationOf(r)
	f.mu.Lock()
	f.requests = append(f.requests, r.Clone(r.Context()))
	reply := f.replies[operation]
	f.mu.Unlock()
	switch {
	case reply != nil:
		reply(w, r)
	case operation == opPartCopy.name:
		f.copyPart(w, r)
	default:
		f.s3.ServeHTTP(w, r)
	}
}

func (f *fakeStore) copyPart(w http.ResponseWriter, r *http.Request) {
	source := f.direct(http.MethodGet, (&url.URL{Path: "/" + r.Header.Get("X-Amz-Copy-Source")}).String(), nil)
	part := f.direct(http.MethodPut, r.URL.RequestURI(), source.Body.Bytes())
	fmt.Fprintf(w, "<CopyPartResult><ETag>%s</ETag></CopyPartResult>", part.Header().Get("ETag"))
}

func (f *fakeStore) direct(method, target string, body []byte) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, bytes.NewReader(body))
	r.Header.Set("Content-Length", fmt.Sprint(len(body)))
	f.s3.ServeHTTP(w, r)
	return w
}

func (f *fakeStore) answer(op operation, reply http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replies[op.name] = reply
}

func (f *fakeStore) seen() []*http.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests
}

func (f *fakeStore) put(name string, data []byte) {
	if w := f.direct(http.MethodPut, (&url.URL{Path: "/" + testBucket + "/" + name}).String(), data); w.Code != http.StatusOK {
		f.t.Fatalf("storing %q: %s", name, w.Body)
	}
}

func (f *fakeStore) contents() []string {
	var names []string
	for _, query := range []string{"", "?uploads"} {
		var listing struct{ Contents, Upload []struct{ Key string } }
		if err := xml.Unmarshal(f.direct(http.MethodGet, "/"+testBucket+query, nil).Body.Bytes(), &listing); err != nil {
			f.t.Error(err)
		}
		for _, entry := range append(listing.Contents, listing.Upload...) {
			names = append(names, entry.Key)
		}
	}
	return names
}

func testOptions(endpoint string) Options {
	return Options{
		Rules: rules3, Bucket: testBucket, Region: "us-east-1", Endpoint: endpoint, PathStyle: true,
		AccessKey: testKey, SecretKey: testSecret, Getenv: environment(),
		ACL: "private", StorageClass: "STANDARD", CopyThreshold: 32 << 20, Timeout: time.Minute,
	}
}

// environment takes NAME=value. The instance metadata service is off unless it is given a stub's address.
func environment(variables ...string) func(string) string {
	values := map[string]string{"HOME": "/nonexistent"}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	if values["AWS_EC2_METADATA_SERVICE_ENDPOINT"] == "" {
		values["AWS_EC2_METADATA_DISABLED"] = "true"
	}
	return func(name string) string { return values[name] }
}

func mustNew(t *testing.T, o Options) *Driver {
	t.Helper()
	d, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.http.CloseIdleConnections)
	return d
}

func rehearse(t *testing.T, o Options) storage.Result {
	t.Helper()
	return storage.NewStore(mustNew(t, o), storage.Options{}).Rehearse(t.Context())
}

func reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func refuse(status int, code, message string, header ...string) http.HandlerFunc {
	return reply(status, fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, message), header...)
}

func findingOf(t *testing.T, err error) health.Finding {
	t.Helper()
	fault, ok := errors.AsType[*storage.Fault](err)
	if !ok {
		t.Fatalf("got %v, want a Fault", err)
	}
	return fault.Finding
}

func TestConformance(t *testing.T) {
	for name, rules := range map[string]Rules{"2.8": rules28, "3": rules3, "SDK v2": rulesSDKv2} {
		options := func(endpoint string) Options {
			o := testOptions(endpoint)
			o.Rules, o.Redirect, o.Checksum = rules, true, "CRC64NVME"
			return o
		}
		t.Run(name, func(t *testing.T) {
			storagetest.Run(t, storagetest.Harness{
				Open: func(t *testing.T, root string) storagetest.Store {
					f := newFakeStore(t)
					o := options(f.url)
					o.Root = root
					return storagetest.Store{Driver: mustNew(t, o), Put: f.put, Contents: f.contents}
				},
				OpenMissing: func(t *testing.T) storage.Driver {
					o := options(newFakeStore(t).url)
					o.Bucket = "absent"
					return mustNew(t, o)
				},
				OpenAt: func(t *testing.T, url string, timeout time.Duration) storage.Driver {
					o := options(url)
					o.Timeout = timeout
					return mustNew(t, o)
				},
				BreaksPushes: "+%?",
			})
		})
	}
}
