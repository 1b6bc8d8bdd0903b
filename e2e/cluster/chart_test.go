//go:build linux

package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/e2e/harness"
)

func TestDefaultsInstallAndWork(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		// The namespace really enforces the restricted standard, or installing in it would show nothing.
		plain := n.tryKubectl("", "run", "plain", "--image="+n.busyboxImage.String(), "--dry-run=server")
		if !strings.Contains(plain.output, "violates PodSecurity") {
			t.Fatalf("a pod without a security context gave: %s", plain.output)
		}
		r := n.newRelease(h)
		reference := r.install() + "/app:v1"
		image := n.push(reference)
		harness.Must(t, n.pull(reference, image))

		pod := n.awaitPods(registryPods, 1, 1)[0].name
		direct := n.kubectl("get", "pod", pod, "--output=jsonpath={.status.podIP}") + ":5003"
		if conn, err := n.dial(t.Context(), "tcp", direct); err == nil {
			conn.Close()
			t.Error("the registry can be reached around the front")
		}

		// This upgrade only tells `helm test` the Service's address, so it must not replace the pod.
		r.upgrade(nil).must(t)
		harness.Must(t, n.pull(reference, image))
		n.helm(h, "test", releaseName, "--logs").must(t)

		n.kubectl("exec", pod, "--", "registry-gate", "drain")
		n.awaitPods(registryPods, 1, 0)
		if test := n.helm(h, "test", releaseName); test.err == nil {
			t.Errorf("helm test passed with no pod in service:\n%s", test.output)
		}
	})
}

// No hook can have a ReadWriteOnce claim, so the gate in the pod does its job.
func TestImagesOnAClaimAreGuardedByThePod(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		dir := harness.TempDir(t)
		harness.Must(t, os.Chmod(dir, 0o777))
		n.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {storageClassName: %[1]s,
  capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %q}}}`, n.name, dir))
		t.Cleanup(func() { n.kubectl("delete", "persistentvolume", n.name, "--wait=false") })
		r := n.newRelease(h, values{"persistence": values{"enabled": true, "storageClass": n.name}})
		reference := r.install() + "/app:v1"
		image := n.push(reference)
		n.awaitImagesSeen()

		r.upgradeUntilTimeout("images_missing", storageValues(values{"filesystem": values{"rootdirectory": "/var/lib/registry/new"}}))
		harness.Must(t, n.pull(reference, image))
	})
}

func TestStoreOutageRestartsNothing(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		b := n.newBucket()
		reference := n.newRelease(h, storageValues(b.storage()), values{"replicaCount": 2}).install() + "/app:v1"
		image := n.push(reference)
		deleted := n.awaitPods(registryPods, 2, 2)[0].name

		b.stop()
		minute := time.After(time.Minute)
		n.kubectl("delete", "pod", deleted, "--wait=false")
		n.awaitPods(registryPods, 2, 0)
		eventually(t, "the new pod to say what it waits for", func() error {
			if len(n.startupFailures("endpoint_unreachable")) == 0 {
				return errors.New("no such Event")
			}
			return nil
		})
		<-minute
		b.start(t)
		restarted := time.Now()

		for _, pod := range n.awaitPods(registryPods, 2, 2) {
			if pod.restarts > 0 {
				t.Errorf("%s had %d restarts", pod.name, pod.restarts)
			}
		}
		t.Logf("both pods were Ready %.1f s after the store came back", time.Since(restarted).Seconds())
		eventually(t, "a pull", func() error { return n.pull(reference, image) })
	})
}

// These choices rest on `lookup`, so they cannot be tested without a cluster. No pod has to run.
func TestHookFollowsWhatIsInstalled(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		const hook, running, account = "kind: Job", "--running=", "serviceAccountName: " + releaseName
		r := n.newRelease(h, values{"nodeSelector": values{"no-such": "node"}})
		upgrade := func(layers []values, flags ...string) string {
			args := slices.Concat([]string{"upgrade", "--install", releaseName, gateChart}, n.valuesFlags(slices.Concat(r.base, layers)...), flags)
			return n.helm(h, args...).must(t)
		}
		expect := func(what string, want []string, layers ...values) {
			t.Helper()
			hooks, _, _ := strings.Cut(upgrade(layers, "--dry-run=server"), "\nMANIFEST:")
			got := slices.DeleteFunc([]string{hook, running, account}, func(part string) bool { return !strings.Contains(hooks, part) })
			if !slices.Equal(got, want) {
				t.Errorf("%s: the hooks have %q, want %q", what, got, want)
			}
		}
		keyless := s3Values(values{"bucket": "b", "region": "us-east-1"})
		role := func(name string) values { return values{"serviceAccount": values{"annotations": values{"role": name}}} }
		n.kubectl("create", "secret", "generic", "keys", "--from-literal=AWS_ACCESS_KEY_ID=id")

		expect("a first install without keys", nil, keyless)
		expect("a first install with keys in a Secret", []string{hook},
			keyless, values{"registry": values{"envFrom": []values{{"secretRef": values{"name": "keys"}}}}})
		upgrade([]values{keyless, role("a")}, "--no-hooks")
		expect("the same identity", []string{hook, running, account}, keyless, role("a"))
		expect("another identity", nil, keyless, role("b"))
		expect("falling back to an emptyDir", []string{hook, running, account}, role("a"))
	})
}
