//go:build linux

package cluster

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// namespace belongs to one test, so that tests can run in parallel.
type namespace struct {
	*cluster
	t    *testing.T
	name string
}

// newNamespace makes a namespace that enforces the restricted Pod Security Standard.
func newNamespace(t *testing.T) *namespace {
	t.Helper()
	n := &namespace{cluster: sharedCluster(t), t: t, name: "test-" + strings.ToLower(rand.Text()[:8])}
	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace,
  metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, n.name))
	t.Cleanup(func() {
		if t.Failed() {
			n.describe()
		}
		n.kubectl("delete", "namespace", n.name, "--wait=false")
	})
	n.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout="+patience.String())
	return n
}

// allowAnyPod lifts the Pod Security Standard.
func (n *namespace) allowAnyPod() {
	n.t.Helper()
	n.kubectl("label", "--overwrite", "namespace", n.name, "pod-security.kubernetes.io/enforce=privileged")
}

// tryKubectl runs kubectl in the namespace, with stdin as its standard input.
func (n *namespace) tryKubectl(stdin string, args ...string) result {
	cmd := n.command(n.kubectlPath, append([]string{"--namespace", n.name}, args...)...)
	return run(cmd, strings.NewReader(stdin))
}

// kubectl returns the output of a command that must succeed.
func (n *namespace) kubectl(args ...string) string {
	n.t.Helper()
	return n.tryKubectl("", args...).must(n.t)
}

// apply takes YAML, also in flow style, which kubectl would mistake for JSON but for the leading marker.
func (n *namespace) apply(manifests string) {
	n.t.Helper()
	n.tryKubectl("---\n"+manifests, "apply", "--validate=false", "--filename=-").must(n.t)
}

// get decodes `kubectl get args` into out.
func (n *namespace) get(out any, args ...string) {
	n.t.Helper()
	harness.Must(n.t, json.Unmarshal([]byte(n.kubectl(append([]string{"get", "--output=json"}, args...)...)), out))
}

func (n *namespace) serviceIP(name string) string {
	n.t.Helper()
	return n.kubectl("get", "service", name, "--output=jsonpath={.spec.clusterIP}")
}

// describe logs what is needed to understand a failure.
func (n *namespace) describe() {
	n.t.Logf("pods and events:\n%s%s", n.tryKubectl("", "get", "pods", "--output=wide").output,
		n.tryKubectl("", "get", "events", "--sort-by=.lastTimestamp").output)
	for pod := range strings.FieldsSeq(n.tryKubectl("", "get", "pods", "--output=name").stdout) {
		n.t.Log(n.tryKubectl("", "logs", pod, "--all-containers", "--prefix", "--ignore-errors", "--tail=15").output)
	}
}

// helm is a major version of Helm.
type helm int

const (
	helm3 helm = 3
	helm4 helm = 4
)

func (h helm) String() string { return fmt.Sprintf("helm%d", int(h)) }

// eachHelm runs test on both versions in parallel, each in a namespace of its own.
func eachHelm(t *testing.T, test func(t *testing.T, n *namespace, h helm)) {
	for _, h := range []helm{helm3, helm4} {
		t.Run(h.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newNamespace(t), h)
		})
	}
}

// helm runs Helm in the namespace. Each namespace has its own plugins.
func (n *namespace) helm(h helm, args ...string) result {
	cmd := n.command(harness.Tool(n.t, h.String()+"/bin/helm"), args...)
	cmd.Env = append(cmd.Env, "HELM_NAMESPACE="+n.name, "HELM_DATA_HOME="+filepath.Join(n.dir, n.name))
	// The gate is a post-renderer.
	cmd.Env = append(cmd.Env, n.path()+":"+filepath.Dir(harness.GateBinary(n.t)))
	return run(cmd, nil)
}

// values are a chart's values, or a map inside them.
type values = map[string]any

// valuesFlags writes each layer to a file, and returns the flags that give them to Helm. Later layers win.
func (n *namespace) valuesFlags(layers ...values) []string {
	n.t.Helper()
	var flags []string
	for _, layer := range layers {
		text, err := json.Marshal(layer)
		harness.Must(n.t, err)
		flags = append(flags, "--values="+harness.File(n.t, "values.json", string(text)))
	}
	return flags
}
