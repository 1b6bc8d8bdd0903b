//go:build linux

package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/registrygate/registry-gate/e2e/harness"
)

func s3Values(parameters values) values { return storageValues(values{"s3": parameters}) }

var missingBucket = s3Values(values{"bucket": "no-such-bucket"})

// The control. If this fails, the other tests show nothing about the gate.
func TestWithoutTheGateABadUpgradeSucceeds(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		r := n.newRelease(h, storageValues(n.newBucket().storage()))
		r.chart = "testdata/plain"
		reference := r.install() + "/app:v1"
		image := n.push(reference)
		harness.Must(t, n.pull(reference, image))

		upgrade := r.upgrade(missingBucket)
		upgrade.must(t)
		t.Logf("missing bucket: Helm reported success after %.1f s", upgrade.took.Seconds())
		harness.Eventually(t, "pulls to fail", func() bool { return n.pull(reference, image) != nil })
	})
}

func TestBadUpgradesFailThroughTheHook(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		b := n.newBucket()
		reader := b.minio.User(t, harness.Allow(b.name, "s3:GetObject", "s3:ListBucket"))
		r := n.newRelease(h, storageValues(b.storage()))

		install := r.upgrade(missingBucket)
		if install.err == nil || !strings.Contains(install.output, "bucket_not_found") || install.took > patience/2 {
			t.Fatalf("a bad first install gave:\n%s", install.output)
		}
		t.Logf("first install, missing bucket: failed after %.1f s", install.took.Seconds())

		stopPulling := n.keepPulling(r.install())
		n.awaitImagesSeen()
		deployed, pods := r.deployedValues(), n.awaitPods(registryPods, 1, 1)
		for _, bad := range []struct {
			name, code string
			change     values
		}{
			{"missing S3 bucket", "bucket_not_found", missingBucket},
			{"missing GCS bucket", "bucket_not_found", n.gcsValues("no-such-bucket")},
			{"wrong key", "credentials_rejected", s3Values(values{"secretkey": "not-the-secret"})},
			{"read-only credentials", "access_denied", s3Values(values{"accesskey": reader.Access, "secretkey": reader.Secret})},
			{"changed rootdirectory", "images_missing", s3Values(values{"rootdirectory": "/elsewhere"})},
		} {
			upgrade := r.upgrade(bad.change)
			r.mustFailFast(bad.name, upgrade, bad.code)
			for _, secret := range []string{b.minio.Root.Secret, reader.Secret, "not-the-secret", "PRIVATE KEY"} {
				if strings.Contains(upgrade.output, secret) {
					t.Errorf("%s: Helm's output holds a secret:\n%s", bad.name, upgrade.output)
				}
			}
			if got := r.deployedValues(); got != deployed {
				t.Fatalf("%s: the release went from\n%s\nto\n%s", bad.name, deployed, got)
			}
		}
		stopPulling()
		if got := n.pods(registryPods); !slices.Equal(got, pods) {
			t.Errorf("the pods went from %+v to %+v", pods, got)
		}
	})
}

// awaitImagesSeen waits until the gate in service has noticed the first push.
func (n *namespace) awaitImagesSeen() {
	n.t.Helper()
	client, url := n.httpClient(n.t), "http://"+n.serviceIP(releaseName)+":5002/status"
	eventually(n.t, "HoldsImages", func() error {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var status harness.GateStatus
		if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
			return err
		}
		if condition := status.Condition("HoldsImages"); condition.Status != "True" {
			return fmt.Errorf("it is %+v", condition)
		}
		return nil
	})
}

func TestWithoutHooksTheNewPodStopsTheUpgrade(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Deployment", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			eachHelm(t, func(t *testing.T, n *namespace, h helm) {
				r := n.newRelease(h, storageValues(n.newBucket().storage()), values{"kind": kind})
				stopPulling := n.keepPulling(r.install())
				deployed, pods := r.deployedValues(), n.awaitPods(registryPods, 1, 1)

				stopWatching := n.watchReadiness()
				reasons := r.upgradeUntilTimeout("bucket_not_found", missingBucket, "--no-hooks")
				if got := n.awaitPods(registryPods, 1, 1); !slices.Equal(got, pods) {
					t.Errorf("the pods went from %+v to %+v", pods, got)
				}
				seen, newPod := stopWatching(), reasons[0].InvolvedObject.Name
				if !strings.Contains(seen, newPod+"=False") || strings.Contains(seen, newPod+"=True") {
					t.Errorf("%s must never be Ready, but the pods were:\n%s", newPod, seen)
				}
				if events := n.kubectl("get", "events"); !strings.Contains(events, "bucket_not_found") {
					t.Errorf("the reason went with the pod:\n%s", events)
				}
				if got := r.deployedValues(); got != deployed {
					t.Errorf("the release went from\n%s\nto\n%s", deployed, got)
				}
				stopPulling()
			})
		})
	}
}

// watchReadiness records a line NAME=STATUS for each change of a pod, until the returned function is called.
func (n *namespace) watchReadiness() (stop func() string) {
	n.t.Helper()
	var seen bytes.Buffer
	watch := n.command(n.kubectlPath, "get", "pods", "--namespace", n.name, "--watch",
		`--output=jsonpath={.metadata.name}={.status.conditions[?(@.type=="Ready")].status}{"\n"}`)
	watch.Stdout, watch.Stderr = &seen, &seen
	harness.Must(n.t, watch.Start())
	stop = sync.OnceValue(func() string {
		_ = watch.Process.Kill()
		_ = watch.Wait()
		return seen.String()
	})
	n.t.Cleanup(func() { stop() })
	return stop
}

func TestGoodUpgradeFailsNoRequest(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		r := n.newRelease(h, storageValues(n.newBucket().storage()), values{"replicaCount": 2})
		registry := r.install()
		old := n.awaitPods(registryPods, 2, 2)
		stopPulling := n.keepPulling(registry)
		// The requests of one push land on different pods, old and new, so they must all have one http.secret.
		stopPushing := n.continuously("push", func(ctx context.Context, client remote.Option) error {
			return harness.Push(ctx, registry+"/busy:"+rand.Text(), harness.Image(64<<10), client)
		})

		upgrade := r.upgrade(s3Values(values{"chunksize": 20971520}))
		upgrade.must(t)
		t.Logf("good upgrade: done after %.1f s", upgrade.took.Seconds())
		for _, pod := range n.awaitPods(registryPods, 2, 2) {
			if pod.name == old[0].name || pod.name == old[1].name || pod.restarts > 0 {
				t.Errorf("the pods were %+v, and now one is %+v", old, pod)
			}
		}
		stopPushing()
		stopPulling()
	})
}

// Helm 3 cannot roll back to a Secret that the failed revision lacks, and old pods need theirs.
func TestEarlierConfigsAreKeptWhileNeeded(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, n *namespace, h helm) {
		r := n.newRelease(h, storageValues(n.newBucket().storage()), values{"gate": values{"shutdownDelaySeconds": 0}})
		configs := func() []string {
			return strings.Fields(n.kubectl("get", "secrets", "--selector=app.kubernetes.io/component=config", "--output=name"))
		}
		n.push(r.install() + "/app:v1")
		n.awaitImagesSeen()
		first := configs()[0]

		r.upgrade(s3Values(values{"chunksize": 20971520})).must(t)
		if got := configs(); len(got) != 2 || !slices.Contains(got, first) {
			t.Errorf("after one upgrade the configs are %v, want %s and the new one", got, first)
		}
		r.mustRollBack(r.upgrade(missingBucket), "bucket_not_found")
		n.awaitPods(registryPods, 1, 1)

		r.upgrade(s3Values(values{"rootdirectory": "/fresh"}), "--set=gate.allowEmpty=true").must(t)
		if got := configs(); len(got) != 2 || slices.Contains(got, first) {
			t.Errorf("after two upgrades the configs are %v, want two, without %s", got, first)
		}
		r.mustRollBack(r.upgrade(missingBucket), "bucket_not_found")
		if got := r.deployedValues(); !strings.Contains(got, "/fresh") {
			t.Errorf("the release rolled back to %s", got)
		}
	})
}
