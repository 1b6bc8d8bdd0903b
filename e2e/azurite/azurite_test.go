// Package azurite tests the Azure driver on Azurite, which checks what a fake does not: signatures and conditions.
package azurite

import (
	"cmp"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	h "github.com/registrygate/registry-gate/e2e/harness"
	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storagetest"
	"github.com/registrygate/registry-gate/storage"
	"github.com/registrygate/registry-gate/storage/azure"
)

func TestMain(m *testing.M) { h.RunTests(m) }

// secure is Azurite as the cloud is: behind TLS, which signed URLs demand, taking tokens, and refusing API versions
// that it does not know.
var secure = h.Share(func(t h.T) *h.Azurite {
	addr, cert := h.FreeAddr(t), h.NewCert(t, h.CertOptions{})
	host, port, _ := net.SplitHostPort(addr)
	a := &h.Azurite{Addr: addr, URL: "https://" + addr}
	a.Process = h.Start(t, h.Cmd{
		Path: h.Tool(t, "azurite-blob"), Dir: h.TempDir(t), Env: []string{"AZURITE_ACCOUNTS=" + h.AzureAccount + ":" + h.AzureKey},
		Args: []string{
			"--blobHost", host, "--blobPort", port, "--cert", cert.CertFile, "--key", cert.KeyFile, "--oauth", "basic",
			"--inMemoryPersistence", "--disableTelemetry", "--silent",
		},
	})
	key, err := azblob.NewSharedKeyCredential(h.AzureAccount, h.AzureKey)
	h.Must(t, err)
	options := &azblob.ClientOptions{}
	options.Transport, options.PerCallPolicies = h.Client, []policy.Policy{knownVersion{}}
	a.Client, err = azblob.NewClientWithSharedKeyCredential(a.URL+"/"+h.AzureAccount, key, options)
	h.Must(t, err)
	a.Await("Azurite to start", func() bool { return h.Status(a.URL) != 0 })
	return a
})

// knownVersion lets the tests' own client in.
type knownVersion struct{}

func (knownVersion) Do(req *policy.Request) (*http.Response, error) {
	req.Raw().Header["x-ms-version"] = []string{"2025-01-05"} // the SDK's own key
	return req.Next()
}

func open(t *testing.T, o azure.Options) storage.Driver {
	t.Helper()
	o.ServiceURL, o.AccountName, o.AccountKey = secure(t).URL+"/"+h.AzureAccount, h.AzureAccount, cmp.Or(o.AccountKey, h.AzureKey)
	o.SkipVerify, o.Redirect, o.CopyPolls, o.Timeout = true, true, 4, h.Patience
	d, err := azure.New(o)
	h.Must(t, err)
	return d
}

func TestConformance(t *testing.T) {
	for name, options := range map[string]azure.Options{
		"current": {},
		"legacy":  {Legacy: true, LeadingSlash: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, slash := secure(t), ""
			if options.LeadingSlash {
				slash = "/"
			}
			storagetest.Run(t, storagetest.Harness{
				Open: func(t *testing.T, root string) storagetest.Store {
					o := options
					o.Container, o.Root = a.Container(t), root
					return storagetest.Store{
						Driver: open(t, o),
						Put:    func(name string, data []byte) { a.Put(t, o.Container, slash+name, string(data)) },
						Contents: func() (names []string) {
							for _, name := range a.Objects(t, o.Container) {
								names = append(names, strings.TrimPrefix(name, slash))
							}
							return names
						},
					}
				},
				OpenMissing: func(t *testing.T) storage.Driver {
					o := options
					o.Container = "regsitry"
					return open(t, o)
				},
			})
		})
	}
}

func TestRefusals(t *testing.T) {
	container := secure(t).Container(t)
	for _, legacy := range []bool{false, true} {
		storagetest.Definite(health.CredentialsRejected, health.ImpactPull, "accountkey").
			Check(t, open(t, azure.Options{Container: container, AccountKey: "d3Jvbmc=", Legacy: legacy}))
		storagetest.Definite(health.BucketNotFound, health.ImpactPull, "not a valid container name").
			Check(t, open(t, azure.Options{Container: "Registry", Legacy: legacy, CreatesContainer: legacy}))
	}
}
