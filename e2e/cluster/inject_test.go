//go:build linux

package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// injected prepares a release of a chart that knows nothing of the gate, with `inject` as its post-renderer.
func (n *namespace) injected(h helm, b *bucket, flags ...string) *release {
	r := n.newRelease(h, storageValues(b.storage()))
	r.chart = "testdata/plain"
	flags = append(flags, "--image="+n.gateImage.String())
	if h == helm3 {
		flags = slices.Insert(flags, 0, "inject")
	} else {
		plugin, err := filepath.Abs("../../helm-plugin")
		harness.Must(n.t, err)
		n.helm(h, "plugin", "install", plugin).must(n.t)
	}
	r.flags = []string{"--post-renderer=registry-gate"}
	for _, flag := range flags {
		r.flags = append(r.flags, "--post-renderer-args="+flag)
	}
	return r
}

func TestAPlainChartRollsBackThroughInject(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		r := n.injected(h, n.newBucket())
		stopPulling := n.keepPulling(r.install())
		deployed, pods := r.deployedValues(), n.awaitPods("app=registry", 1, 1)

		r.upgradeUntilTimeout("bucket_not_found", missingBucket)
		if got := n.awaitPods("app=registry", 1, 1); !slices.Equal(got, pods) {
			t.Errorf("the pods went from %+v to %+v", pods, got)
		}
		if got := r.deployedValues(); got != deployed {
			t.Errorf("the release went from\n%s\nto\n%s", deployed, got)
		}
		stopPulling()
	})
}

func TestAPlainChartFailsFastThroughTheInjectedHook(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	r := n.injected(helm4, n.newBucket(), "--hook")
	stopPulling := n.keepPulling(r.install())
	deployed, pods := r.deployedValues(), n.awaitPods("app=registry", 1, 1)

	for code, change := range map[string]values{
		"bucket_not_found":     missingBucket,
		"credentials_rejected": s3Values(values{"secretkey": "not-the-secret"}),
	} {
		r.mustFailFast(code, r.upgrade(change), code)
		if got := r.deployedValues(); got != deployed {
			t.Fatalf("the release went from\n%s\nto\n%s", deployed, got)
		}
	}
	stopPulling()
	if got := n.pods("app=registry"); !slices.Equal(got, pods) {
		t.Errorf("the pods went from %+v to %+v", pods, got)
	}

	r.upgrade(s3Values(values{"chunksize": 20971520})).must(t)
	if left := n.kubectl("get", "jobs,secrets", "--output=name"); strings.Contains(left, "gate-check") {
		t.Errorf("the hook left behind:\n%s", left)
	}
}

func TestInjectInAPipeToKubectl(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	r := n.newRelease(helm3, storageValues(n.newBucket().storage()), missingBucket)
	manifests := n.helm(helm3, append([]string{"template", "plain", "testdata/plain"}, n.valuesFlags(r.base...)...)...)
	harness.Must(t, manifests.err)
	gated := run(n.command(harness.GateBinary(t), "inject", "--image", n.gateImage.String()), strings.NewReader(manifests.stdout))
	harness.Must(t, gated.err)
	run(n.command(n.kubectlPath, "apply", "--namespace", n.name, "--filename=-"), strings.NewReader(gated.stdout)).must(t)

	eventually(t, "the reason to be in an Event", func() error {
		if len(n.startupFailures("bucket_not_found")) == 0 {
			return os.ErrNotExist
		}
		return nil
	})
	n.awaitPods("app=registry", 1, 0)
}
