package azure

import (
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storagetest"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const (
	testAccount   = "account"
	testContainer = "registry"
	testKey       = "c2VjcmV0LWtleQ=="
	pull          = health.ImpactPull
	push          = health.ImpactPush
)

type verdict = storagetest.Verdict

var (
	definite, transient = storagetest.Definite, storagetest.Transient
	secrets             = []string{testKey, testSecret, testToken, "c2lnbmF0dXJl", "sig=", "RequestId", "Trace ID"}
)

// cloud is an account behind TLS on loopback.
type cloud struct {
	*account
	t       *testing.T
	options Options
	http    storehttp.Options
	// tokens stands in for the token services.
	tokens *http.Client
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{t: t, account: &account{blobs: map[string]*storedBlob{}}}
	server := httptest.NewUnstartedServer(c.account)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // spare connections end in mid-handshake
	server.StartTLS()
	t.Cleanup(server.Close)
	c.http = storehttp.Options{Timeout: time.Minute, RootCAs: x509.NewCertPool()}
	c.http.RootCAs.AddCert(server.Certificate())
	c.options = Options{
		ServiceURL: server.URL + "/" + testAccount, Container: testContainer, AccountName: testAccount, AccountKey: testKey,
		Redirect: true, CopyPolls: 4, CopyDelay: time.Millisecond,
	}
	return c
}

func (c *cloud) driver() storage.Driver {
	c.t.Helper()
	d, err := newDriver(c.options, c.http, c.tokens)
	if err != nil {
		c.t.Fatal(err)
	}
	return d
}

var generations = map[string]func(*Options){
	"current":      func(*Options) {},
	"append blobs": func(o *Options) { o.AppendSmallWrites = true },
	"legacy":       func(o *Options) { o.Legacy, o.LeadingSlash = true, true },
}

func TestConformance(t *testing.T) {
	for name, generation := range generations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storagetest.Run(t, storagetest.Harness{
				Open: func(t *testing.T, root string) storagetest.Store {
					c := newCloud(t)
					c.options.Root = root
					generation(&c.options)
					slash := ""
					if c.options.LeadingSlash {
						slash = "/"
					}
					return storagetest.Store{
						Driver: c.driver(),
						Put: func(name string, data []byte) {
							c.mu.Lock()
							defer c.mu.Unlock()
							c.blobs[slash+name] = &storedBlob{kind: "BlockBlob", data: data}
						},
						Contents: func() (names []string) {
							for _, name := range c.names() {
								name, ok := strings.CutPrefix(name, slash)
								if names = append(names, name); !ok {
									t.Errorf("%q lacks the leading slash", name)
								}
							}
							return names
						},
					}
				},
				OpenMissing: func(t *testing.T) storage.Driver {
					c := newCloud(t)
					c.options.Container = "regsitry"
					return c.driver()
				},
				OpenAt: func(t *testing.T, url string, timeout time.Duration) storage.Driver {
					o := Options{ServiceURL: url, Container: testContainer, AccountName: testAccount, AccountKey: testKey, Timeout: timeout}
					generation(&o)
					d, err := New(o)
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
	for name, generation := range generations {
		c := newCloud(t)
		generation(&c.options)
		version := map[bool]string{true: "2016-05-31", false: "2025-01-05"}[c.options.Legacy]
		c.intercept = func(call string, _ http.ResponseWriter, r *http.Request) bool {
			if got := r.Header.Get("x-ms-version") + r.URL.Query().Get("sv"); got != version {
				t.Errorf("%s: %s asks for version %q, want %s", name, call, got, version)
			}
			conditional := r.Header.Get("If-Match") != "" && r.Header.Get("x-ms-blob-condition-appendpos") == "0"
			if call == "appendblock" && strings.HasSuffix(r.URL.Path, "/upload") && conditional == c.options.Legacy {
				t.Errorf("%s: an append has the wrong conditions: %v", name, r.Header)
			}
			return false
		}
		verdict{}.Check(t, c.driver())

		want := []string{"AppendBlob", "BlockBlob", "DELETE", "GET", "HEAD", "appendblock", "copy", "list", "signed"}
		if c.options.AppendSmallWrites {
			want = slices.Delete(want, 1, 2)
		}
		if got := slices.Compact(slices.Sorted(slices.Values(c.calls))); !slices.Equal(got, want) || len(c.names()) != 0 {
			t.Errorf("%s: the calls were %q and %q remains, want %q and nothing", name, got, c.names(), want)
		}
	}
}

func TestWriteReplacesABlobOfAnotherType(t *testing.T) {
	c := newCloud(t)
	for _, appends := range []bool{true, false, true} {
		c.options.AppendSmallWrites = appends
		if err := c.driver().Write(t.Context(), "link", []byte("text")); err != nil {
			t.Errorf("with append blobs %t: %v", appends, err)
		}
	}
}

func TestContainerThatTheRegistryWouldCreate(t *testing.T) {
	c := newCloud(t)
	c.options.Container, c.options.CreatesContainer = "new", true
	definite(health.BucketNotFound, health.ImpactNone, "will create").Check(t, c.driver())
	if !slices.Equal(c.calls, []string{"list"}) {
		t.Errorf("the calls were %q, want one listing", c.calls)
	}

	c.options.Container = "Not_Valid"
	definite(health.BucketNotFound, pull, "Not_Valid").Check(t, c.driver())

	// A running registry does not create it again.
	c.options.Container = testContainer
	d := c.driver()
	verdict{}.Check(t, d)
	c.refuseAll("list", 404, "ContainerNotFound", "The specified container does not exist.")
	definite(health.BucketNotFound, pull, "does not exist").Check(t, d)
}

func TestPendingCopy(t *testing.T) {
	for _, tc := range []struct {
		pending, polls, aborts int
		want                   verdict
	}{
		{4, 4, 0, verdict{}},
		{5, 4, 1, transient(health.StorageError, push, "max_retries")},
		{1, 0, 1, definite(health.StorageError, push, "max_retries")},
	} {
		c := newCloud(t)
		c.pendingLooks, c.options.CopyPolls = tc.pending, tc.polls
		tc.want.Check(t, c.driver())
		if c.count("abort") != tc.aborts || len(c.names()) != 0 {
			t.Errorf("%+v: %d aborts, and %q remains", tc, c.count("abort"), c.names())
		}
	}
}

func TestSharedKeySignatureIsTheSDKs(t *testing.T) {
	c := newCloud(t)
	c.options.LeadingSlash = true
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	signed, err := c.driver().(*driver).sign(t.Context(), "a b/żółć", now)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := service.NewSharedKeyCredential(testAccount, testKey)
	want, err := sas.BlobSignatureValues{
		Version: currentVersion, Protocol: sas.ProtocolHTTPS, StartTime: now.Add(-10 * time.Second), ExpiryTime: now.Add(20 * time.Minute),
		Permissions: "r", ContainerName: testContainer, BlobName: "/a b/żółć",
	}.SignWithSharedKey(key)
	if got, _ := url.Parse(signed); err != nil || got.RawQuery != want.Encode() || got.Path != "/account/registry//a b/żółć" {
		t.Errorf("got %s, %v; want the query %s", signed, err, want.Encode())
	}
}

func TestRefusedOptions(t *testing.T) {
	for setting, changes := range map[string][]func(*Options){
		"accountkey": {func(o *Options) { o.AccountKey = "AccountKey=" + testKey }},
		"serviceurl": {
			func(o *Options) { o.ServiceURL = "localhost:10000" },
			func(o *Options) { o.ServiceURL, o.Credentials = "http://localhost", ClientSecret },
		},
		"tenant_id": {func(o *Options) {
			o.Credentials, o.TenantID, o.ClientID, o.Secret = ClientSecret, "a/b", "id", testSecret
		}},
	} {
		for _, change := range changes {
			o := Options{ServiceURL: "https://localhost", AccountKey: testKey, Settings: map[string]string{"credentials.tenantid": "tenant_id"}}
			change(&o)
			_, err := New(o)
			if f, ok := errors.AsType[*storage.Fault](err); !ok || f.Code != health.ConfigInvalid || f.Setting != setting || strings.Contains(f.Message, testKey) {
				t.Errorf("got %+v, want config_invalid on %s", err, setting)
			}
		}
	}
}
