package harness

import (
	"context"
	"fmt"
	"net"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
)

// The one account that Azurite is started with.
const (
	AzureAccount = "e2eaccount"
	AzureKey     = "ZTJlLWF6dXJlLWtleS0wYjdlLWUyZS1henVyZS1rZXk="
)

// Azurite is a running Azure Blob Storage emulator.
type Azurite struct {
	*Process
	Addr, URL string // URL has no account in its path
	Client    *azblob.Client
}

// StartAzurite starts Azurite with no containers.
func StartAzurite(t T) *Azurite {
	t.Helper()
	addr := FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	a := &Azurite{Addr: addr, URL: "http://" + addr}
	a.Process = Start(t, Cmd{Path: Tool(t, "azurite-blob"), Dir: TempDir(t),
		Env: []string{"AZURITE_ACCOUNTS=" + AzureAccount + ":" + AzureKey},
		Args: []string{"--blobHost", host, "--blobPort", port,
			"--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"}})
	options := &azblob.ClientOptions{}
	options.Transport = Client
	a.Client = sure(azblob.NewClientWithSharedKeyCredential(a.URL+"/"+AzureAccount, sure(azblob.NewSharedKeyCredential(AzureAccount, AzureKey)), options))
	a.Await("Azurite to start", func() bool { return Status(a.URL) != 0 })
	return a
}

// Storage is the storage section for a container reached at endpoint: a.URL, or a proxy's. Lines indented by four
// spaces may be appended to it as further parameters. Redirects are off, as the registry signs HTTPS-only URLs.
func (a *Azurite) Storage(endpoint, container string) string {
	return fmt.Sprintf("storage:\n  redirect:\n    disable: true\n  azure:\n    container: %s\n    accountname: %s\n    accountkey: %s\n"+
		"    serviceurl: %s/%[2]s\n    credentials:\n      type: shared_key", container, AzureAccount, AzureKey, endpoint)
}

// Container makes an empty container and returns its name.
func (a *Azurite) Container(t T) string {
	t.Helper()
	container := uniqueName("container")
	_, err := a.Client.CreateContainer(context.Background(), container, nil)
	Must(t, err)
	return container
}

// Put stores a block blob.
func (a *Azurite) Put(t T, container, key, content string) {
	t.Helper()
	_, err := a.Client.UploadBuffer(context.Background(), container, key, []byte(content), nil)
	Must(t, err)
}

// Objects lists every key in a container.
func (a *Azurite) Objects(t T, container string) (keys []string) {
	t.Helper()
	for pages := a.Client.NewListBlobsFlatPager(container, nil); pages.More(); {
		page, err := pages.NextPage(context.Background())
		Must(t, err)
		for _, blob := range page.Segment.BlobItems {
			keys = append(keys, *blob.Name)
		}
	}
	return keys
}
