//go:build linux

package cluster

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// apiServer is a real API server on loopback with no controllers, for what would disturb the shared
// cluster: made-up nodes, webhooks that match everything, an outage.
type apiServer struct {
	kubeconfig string

	t          *testing.T
	url, token string
	client     *http.Client
	command    harness.Cmd
	process    *harness.Process
}

func newAPIServer(t *testing.T) *apiServer {
	t.Helper()
	etcd, peer := "http://"+harness.FreeAddr(t), "http://"+harness.FreeAddr(t)
	harness.Start(t, harness.Cmd{Path: harness.Tool(t, "etcd"), Args: []string{
		"--data-dir", t.TempDir(), "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}})

	address, cert := harness.FreeAddr(t), harness.NewCert(t, harness.CertOptions{})
	host, port, err := net.SplitHostPort(address)
	harness.Must(t, err)
	transport := harness.Transport()
	transport.MaxIdleConnsPerHost = 16
	a := &apiServer{t: t, url: "https://" + address, token: rand.Text(), client: &http.Client{Transport: transport, Timeout: patience}}
	a.command = harness.Cmd{Path: harness.Tool(t, "kube/bin/kube-apiserver"), Args: []string{
		"--etcd-servers", etcd, "--bind-address", host, "--secure-port", port, "--permit-port-sharing", "--permit-address-sharing",
		"--advertise-address", host, "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.89.0.0/24",
		"--tls-cert-file", cert.CertFile, "--tls-private-key-file", cert.KeyFile,
		"--token-auth-file", harness.File(t, "tokens.csv", a.token+",admin,admin,system:masters\n"),
		"--service-account-issuer", "test", "--service-account-key-file", cert.CertFile, "--service-account-signing-key-file", cert.KeyFile,
		"--disable-admission-plugins", "ServiceAccount", // no controller makes the default accounts
	}}
	a.kubeconfig = harness.File(t, "kubeconfig", fmt.Sprintf(`---
{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: test, user: admin}}],
 clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}], users: [{name: admin, user: {token: %q}}]}`,
		a.url, harness.CAFile(t), a.token))
	a.start()
	return a
}

// start also undoes a.process.Kill.
func (a *apiServer) start() {
	a.t.Helper()
	a.process = harness.Start(a.t, a.command)
	a.process.Await("the API server to be ready", func() bool {
		_, err := a.try(http.MethodGet, "/readyz", "")
		return err == nil
	})
}

// try sends YAML, or with PATCH a JSON merge patch, and returns the reply.
func (a *apiServer) try(method, path, body string) (string, error) {
	contentType, marker := "application/yaml", "---\n"
	if method == http.MethodPatch || body == "" {
		contentType, marker = "application/merge-patch+json", ""
	}
	request, err := http.NewRequest(method, a.url+path, strings.NewReader(marker+body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", contentType)
	response, err := a.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return string(reply), err
}

func (a *apiServer) do(method, path, body string) string {
	a.t.Helper()
	reply, err := a.try(method, path, body)
	harness.Must(a.t, err)
	return reply
}

// gate is a command of the gate against this server.
func (a *apiServer) gate(args ...string) harness.Cmd {
	return harness.Cmd{Path: harness.GateBinary(a.t), Args: append(args, "--kubeconfig", a.kubeconfig, "--timeout", patience.String())}
}
