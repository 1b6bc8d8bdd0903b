//go:build linux

package cluster

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// startProxy opens a cheap way to poll the API server: starting kubectl each time would starve the cluster of CPU.
func (c *cluster) startProxy(t harness.T) {
	socket := filepath.Join(c.dir, "api.sock")
	// The proxy acts as the cluster's administrator for whoever can reach the socket.
	harness.Must(t, os.Chmod(c.dir, 0o700))
	proxy := c.command(c.kubectlPath, "proxy", "--unix-socket="+socket)
	harness.Must(t, proxy.Start())
	t.Cleanup(func() {
		_ = proxy.Process.Kill()
		_ = proxy.Wait()
	})
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	c.api = &http.Client{Transport: &http.Transport{DialContext: dial}, Timeout: patience}
	harness.Eventually(t, "kubectl proxy", func() bool {
		conn, err := dial(context.Background(), "", "")
		return err == nil && conn.Close() == nil
	})
}

// list decodes the namespace's objects of a core resource, such as "pods?labelSelector=a%3Db", into out.
func (n *namespace) list(out any, resource string) {
	n.t.Helper()
	response, err := n.api.Get("http://localhost/api/v1/namespaces/" + n.name + "/" + resource)
	harness.Must(n.t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		n.t.Fatalf("listing %s: %s", resource, response.Status)
	}
	harness.Must(n.t, json.NewDecoder(response.Body).Decode(out))
}
