//go:build linux

package cluster

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/e2e/harness"
)

const (
	gateChart = "../../charts/registry-gate"
	// releaseName is also the name of the chart's workload and Service.
	releaseName = "registry-gate"
	// registryPods selects the pods behind that Service.
	registryPods = "app.kubernetes.io/component=registry"
)

// release is a Helm release in a test's namespace.
type release struct {
	*namespace
	version helm
	chart   string
	// base and flags are given to every install and upgrade.
	base  []values
	flags []string
}

// newRelease prepares a release of the project's chart, with the test images and then the layers as its values.
func (n *namespace) newRelease(h helm, layers ...values) *release {
	// Small requests, so that every test's pods fit on one node at once.
	small := values{"requests": values{"cpu": "10m", "memory": "32Mi"}}
	images := values{
		"registry": values{"image": n.registryImage.values(), "resources": small, "env": env()},
		"gate":     values{"image": n.gateImage.values(), "resources": small},
	}
	return &release{namespace: n, version: h, chart: gateChart, base: append([]values{images}, layers...)}
}

// env is registry.env with these names and values. It keeps the cloud SDKs from any metadata service.
func env(pairs ...string) []values {
	pairs = append(pairs, "AWS_EC2_METADATA_DISABLED", "true", "GCE_METADATA_HOST", "127.0.0.1:1")
	var list []values
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, values{"name": pair[0], "value": pair[1]})
	}
	return list
}

// storageValues are the chart's values for a storage section, or for changes to one.
func storageValues(storage values) values {
	return values{"registry": values{"config": values{"storage": storage}}}
}

// upgrade runs `helm upgrade --install --atomic` with change, which may be nil, laid over the release's values.
func (r *release) upgrade(change values, flags ...string) result {
	atomic := map[helm]string{helm3: "--atomic", helm4: "--rollback-on-failure"}[r.version]
	layers := slices.Clone(r.base)
	if change != nil {
		layers = append(layers, change)
	}
	args := []string{"upgrade", "--install", releaseName, r.chart, atomic, "--timeout=" + patience.String()}
	return r.helm(r.version, slices.Concat(args, r.valuesFlags(layers...), r.flags, flags)...)
}

// install installs the release, and returns the host and port of its registry.
func (r *release) install() string {
	r.t.Helper()
	r.upgrade(nil).must(r.t)
	ip := r.serviceIP(releaseName)
	if r.chart == gateChart {
		// The cluster has no DNS.
		r.base = append(r.base, values{"gate": values{"runningURL": "http://" + ip + ":5002"}})
	}
	// A pod is Ready a moment before kube-proxy sends it traffic.
	eventually(r.t, "the Service to answer", func() error {
		conn, err := r.dial(r.t.Context(), "tcp", ip+":5000")
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return ip + ":5000"
}

// deployedValues are the values of the latest revision, which must be deployed.
func (r *release) deployedValues() string {
	r.t.Helper()
	var status struct {
		Info   struct{ Status, Description string }
		Config json.RawMessage
	}
	harness.Must(r.t, json.Unmarshal([]byte(r.helm(r.version, "status", releaseName, "--output=json").must(r.t)), &status))
	if status.Info.Status != "deployed" {
		r.t.Fatalf("the release is %s: %s", status.Info.Status, status.Info.Description)
	}
	return string(status.Config)
}

// mustRollBack fails the test unless the upgrade failed, said each of the words, and was rolled back.
func (r *release) mustRollBack(upgrade result, words ...string) {
	r.t.Helper()
	if upgrade.err == nil {
		r.t.Fatalf("Helm accepted a bad upgrade:\n%s", upgrade.output)
	}
	for _, want := range append(words, "has been rolled back") {
		if !strings.Contains(upgrade.output, want) {
			r.t.Fatalf("Helm did not say %q: %v", want, upgrade.err)
		}
	}
}

// mustFailFast fails the test unless the hook refused the upgrade with code, long before Helm's timeout.
func (r *release) mustFailFast(what string, upgrade result, code string) {
	r.t.Helper()
	r.mustRollBack(upgrade, "pre-upgrade hooks failed", code)
	r.t.Logf("%s: failed and rolled back after %.1f s, saying:\n%s", what, upgrade.took.Seconds(), upgrade.output)
	if upgrade.took > patience/2 {
		r.t.Errorf("%s: that is not long before Helm's timeout of %v", what, patience)
	}
}

// upgradeUntilTimeout makes a bad upgrade that only the new pod can catch, so that Helm waits out its timeout.
// It returns the Events about pods whose probe gave code as the reason.
func (r *release) upgradeUntilTimeout(code string, change values, flags ...string) []event {
	r.t.Helper()
	// On a busy machine the short timeout may pass before the pod has run.
	for _, timeout := range []time.Duration{40 * time.Second, patience} {
		upgrade := r.upgrade(change, append(flags, "--timeout="+timeout.String())...)
		if reasons := r.startupFailures(code); len(reasons) > 0 || upgrade.err == nil {
			r.mustRollBack(upgrade)
			r.t.Logf("%s: rolled back after %.1f s; the Event says: %s", code, upgrade.took.Seconds(), reasons[0].Message)
			return reasons
		}
	}
	r.t.Fatalf("no Event gives the reason %s", code)
	return nil
}

type event struct {
	Message        string
	InvolvedObject struct{ Name string }
}

// startupFailures returns the Events in which a startup probe gave code as the reason.
func (n *namespace) startupFailures(code string) []event {
	n.t.Helper()
	var events struct{ Items []event }
	n.list(&events, "events")
	return slices.DeleteFunc(events.Items, func(e event) bool {
		return !strings.HasPrefix(e.Message, "Startup probe failed") || !strings.Contains(e.Message, code)
	})
}

// podState is what the tests need to know of a pod.
type podState struct {
	name               string
	ready, terminating bool
	restarts           int
}

// pods returns the pods that match a label selector.
func (n *namespace) pods(selector string) []podState {
	n.t.Helper()
	type container struct{ RestartCount int }
	var list struct {
		Items []struct {
			Metadata struct{ Name, DeletionTimestamp string }
			Status   struct {
				Conditions                               []struct{ Type, Status string }
				InitContainerStatuses, ContainerStatuses []container
			}
		}
	}
	n.list(&list, "pods?labelSelector="+url.QueryEscape(selector))
	var pods []podState
	for _, item := range list.Items {
		pod := podState{name: item.Metadata.Name, terminating: item.Metadata.DeletionTimestamp != ""}
		for _, condition := range item.Status.Conditions {
			pod.ready = pod.ready || condition.Type == "Ready" && condition.Status == "True"
		}
		for _, c := range slices.Concat(item.Status.InitContainerStatuses, item.Status.ContainerStatuses) {
			pod.restarts += c.RestartCount
		}
		pods = append(pods, pod)
	}
	return pods
}

// awaitPods waits until exactly so many pods match, none of them terminating, and so many of them are Ready.
func (n *namespace) awaitPods(selector string, total, ready int) (pods []podState) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("%d of %d pods to be Ready", ready, total), func() error {
		pods = n.pods(selector)
		unready := slices.DeleteFunc(slices.Clone(pods), func(p podState) bool { return p.ready })
		if len(pods) != total || len(unready) != total-ready || slices.ContainsFunc(pods, func(p podState) bool { return p.terminating }) {
			return fmt.Errorf("the pods are %+v", pods)
		}
		return nil
	})
	return pods
}
