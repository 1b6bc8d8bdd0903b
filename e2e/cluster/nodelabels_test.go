//go:build linux

package cluster

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/e2e/harness"
)

const labellerName = releaseName + "-labeller"

// history records when something about the cluster turned true or false.
type history struct {
	mu    sync.Mutex
	turns []turn
}

type turn struct {
	to bool
	at time.Time
}

// follow watches objects. The history is true while holds is, for the template's text of any of them.
func (n *namespace) follow(template string, holds func(string) bool, objects ...string) *history {
	n.t.Helper()
	cmd := n.command(n.kubectlPath, append([]string{
		"get", "--namespace", n.name, "--watch", `--output=jsonpath={.metadata.uid} ` + template + `{"\n"}`,
	}, objects...)...)
	lines, err := cmd.StdoutPipe()
	harness.Must(n.t, err)
	harness.Must(n.t, cmd.Start())
	h := &history{turns: []turn{{}}}
	var reading sync.WaitGroup
	reading.Go(func() {
		holding := map[string]bool{}
		for scanner := bufio.NewScanner(lines); scanner.Scan(); {
			uid, text, _ := strings.Cut(scanner.Text(), " ")
			if holding[uid] = true; !holds(text) {
				delete(holding, uid)
			}
			h.mu.Lock()
			if now := len(holding) > 0; now != h.turns[len(h.turns)-1].to {
				h.turns = append(h.turns, turn{now, time.Now()})
			}
			h.mu.Unlock()
		}
	})
	n.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		reading.Wait()
		_ = cmd.Wait()
	})
	return h
}

// turned returns when it first turned to the value after since, waiting at most for limit.
func (h *history) turned(to bool, since time.Time, limit time.Duration) (time.Time, bool) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		h.mu.Lock()
		turns := slices.Clone(h.turns)
		h.mu.Unlock()
		if i := slices.IndexFunc(turns, func(t turn) bool { return t.to == to && t.at.After(since) }); i >= 0 {
			return turns[i].at, true
		}
	}
	return time.Time{}, false
}

func (h *history) await(t *testing.T, what string, to bool, since time.Time) time.Time {
	t.Helper()
	at, ok := h.turned(to, since, patience)
	if !ok {
		t.Fatalf("waited %s for %s to turn %t", patience, what, to)
	}
	return at
}

// newLabelledRelease is a DaemonSet with the labeller. Its label is no other test's.
func (n *namespace) newLabelledRelease(h helm, layers ...values) (r *release, label string) {
	label = "example.com/" + n.name
	r = n.newRelease(h, append([]values{{
		"kind":       "DaemonSet",
		"hook":       values{"mode": "never"},
		"gate":       values{"shutdownDelaySeconds": 1, "extraArgs": []string{"--interval=1s", "--threshold=2"}},
		"nodeLabels": values{"enabled": true, "label": label},
	}}, layers...)...)
	// Deleting the namespace would leave the marks and the cluster's roles.
	n.t.Cleanup(func() {
		if n.t.Failed() {
			n.describe()
		}
		r.uninstall()
	})
	return r, label
}

func (r *release) uninstall() {
	r.t.Helper()
	r.helm(r.version, "uninstall", releaseName, "--ignore-not-found", "--timeout="+patience.String()).must(r.t)
}

// rightsOn lists what a service account may do with a resource throughout the cluster.
func (n *namespace) rightsOn(resource, account string) string {
	n.t.Helper()
	for line := range strings.Lines(n.kubectl("auth", "can-i", "--list", "--namespace=default", "--as=system:serviceaccount:"+n.name+":"+account)) {
		if name, _, _ := strings.Cut(line, " "); name == resource || strings.HasPrefix(name, "*") {
			return strings.TrimSpace(line[strings.LastIndex(line, "["):])
		}
	}
	return "[]"
}

func (n *namespace) firstNode() (node nodeMarks) {
	n.t.Helper()
	var list struct{ Items []nodeMarks }
	if n.get(&list, "nodes"); len(list.Items) != 1 {
		harness.Missing(n.t, "a cluster of exactly one node")
	}
	return list.Items[0]
}

// killRegistry sends SIGKILL to the registry's container alone, as the kernel does when memory runs out.
func (n *namespace) killRegistry() {
	n.t.Helper()
	eventually(n.t, "a registry to kill", func() error {
		id := n.kubectl("get", "pods", "--selector="+registryPods, "--output=jsonpath={.items[0].status.initContainerStatuses[0].containerID}")
		return run(n.script("exec", "ctr", "--namespace=k8s.io", "task", "kill", "--signal=SIGKILL", strings.TrimPrefix(id, "containerd://")), nil).err
	})
}

func TestTheLabelFollowsTheRegistry(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	if n.firstNode(); n.stateDir == "" {
		harness.Missing(t, "the container runtime of cluster.sh")
	}
	store := n.newBucket()
	r, label := n.newLabelledRelease(helm4, storageValues(store.storage()))
	is := func(want string) func(string) bool { return func(got string) bool { return got == want } }
	serving := n.follow(`{.metadata.deletionTimestamp}{.status.conditions[?(@.type=="Ready")].status}`, is("True"), "pods", "--selector="+registryPods)
	labelled := n.follow("{.metadata.labels."+strings.ReplaceAll(label, ".", `\.`)+"}", is("true"), "nodes")
	gate := func(command string) { n.kubectl("exec", "daemonset/"+releaseName, "--", "registry-gate", command) }

	since := time.Now()
	r.install()
	labelled.await(t, "the label", true, since)
	if ours, theirs := n.rightsOn("nodes", labellerName), n.rightsOn("nodes", releaseName); ours != "[list watch patch]" || theirs != "[]" {
		t.Errorf("on nodes the labeller may %s, and the registry %s", ours, theirs)
	}

	var lags []time.Duration
	follows := func(what string, to bool) {
		t.Helper()
		podTurned, labelTurned := serving.await(t, "the pod's readiness", to, since), labelled.await(t, "the label", to, since)
		lags = append(lags, labelTurned.Sub(podTurned).Abs())
		t.Logf("%s: the pod turned after %.1f s, and the label %d ms later", what, podTurned.Sub(since).Seconds(), labelTurned.Sub(podTurned).Milliseconds())
	}
	for _, fault := range []struct {
		name        string
		cause, mend func()
	}{
		{"SIGKILL", func() {
			// The first restart is immediate, so a busy kubelet may never report it. The next has a back-off.
			n.killRegistry()
			if _, gone := serving.turned(false, since, 15*time.Second); !gone {
				since = time.Now()
				n.killRegistry()
			}
		}, func() {}},
		{"a broken store", store.stop, func() { store.start(t) }},
		{"drain", func() { gate("drain") }, func() { gate("undrain") }},
		{"a deleted pod", func() { n.kubectl("delete", "pods", "--selector="+registryPods, "--wait=false") }, func() {}},
	} {
		since = time.Now()
		fault.cause()
		follows(fault.name, false)
		fault.mend()
		follows("recovery from "+fault.name, true)
		n.awaitPods(registryPods, 1, 1)
	}
	// A busy machine may hold up any one of them.
	if slices.Sort(lags); lags[len(lags)/2] > 2*time.Second || lags[len(lags)-1] > 30*time.Second {
		t.Errorf("the label lagged by %v", lags)
	}

	n.kubectl("scale", "deployment", labellerName, "--replicas=0")
	n.awaitPods("app.kubernetes.io/component=labeller", 0, 0)
	since = time.Now()
	gate("drain")
	serving.await(t, "the pod's readiness", false, since)
	if got := n.firstNode().Metadata.Labels[label]; got != "true" {
		t.Fatalf("the label is %q though no labeller ran", got)
	}
	n.kubectl("scale", "deployment", labellerName, "--replicas=1")
	labelled.await(t, "the label", false, since)

	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: work}, spec: {nodeSelector: {%s: "true"}, terminationGracePeriodSeconds: 0,
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: work, image: %q, args: [-c, sleep 600], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`,
		label, n.busyboxImage))
	n.kubectl("wait", "pod/work", `--for=jsonpath={.status.conditions[?(@.type=="PodScheduled")].reason}=Unschedulable`, "--timeout="+patience.String())
	gate("undrain")
	n.kubectl("wait", "pod/work", "--for=condition=PodScheduled", "--timeout="+patience.String())

	r.uninstall()
	if value, left := n.firstNode().Metadata.Labels[label]; left {
		t.Errorf("the label is still %q after the uninstall", value)
	}
}

// It is not parallel, because the taint keeps every other test's pods off the node.
func TestTheTaintLocksNobodyOutAndGoesOnUninstall(t *testing.T) {
	n := newNamespace(t)
	const taint, other = "example.com/registry-unready", "example.com/other"
	node := n.firstNode().Metadata.Name
	// As a node that registers with the taint has it.
	n.kubectl("taint", "node", node, taint+"=true:NoSchedule", other+":PreferNoSchedule")
	t.Cleanup(func() {
		n.tryKubectl("", "taint", "node", node, taint+"-") // it is gone if all went well
		n.kubectl("taint", "node", node, other+"-")
	})
	r, label := n.newLabelledRelease(helm3, values{"hook": values{"mode": "always"}, "nodeLabels": values{"taint": taint}})
	awaitMarks := func(want string) {
		t.Helper()
		eventually(t, "the marks "+want, func() error {
			if got := n.firstNode().of(label); got != want {
				return fmt.Errorf("the node has %q", got)
			}
			return nil
		})
	}
	r.install()
	awaitMarks("true " + other)
	n.kubectl("exec", "daemonset/"+releaseName, "--", "registry-gate", "drain")
	awaitMarks(other + " " + taint)

	r.uninstall()
	n.awaitPods("app.kubernetes.io/component=labeller", 0, 0)
	if got := n.firstNode().of(label); got != other {
		t.Errorf("after the uninstall the node has %q", got)
	}
	if left := n.kubectl("get", "clusterroles,clusterrolebindings", "--output=name"); strings.Contains(left, n.name) {
		t.Errorf("roles of %s are left:\n%s", n.name, left)
	}
}
