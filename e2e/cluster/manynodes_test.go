//go:build linux

package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/registrygate/registry-gate/e2e/harness"
)

const (
	manyNodes = 1000
	// foreignTaint is put on each new node by the API server.
	foreignTaint = "node.kubernetes.io/not-ready"
)

// nodeMarks is the part of a Node that the labeller may change.
type nodeMarks struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Spec struct{ Taints []struct{ Key string } }
}

// of gives the value of one label, and the keys of all taints.
func (n nodeMarks) of(label string) string {
	marks := []string{n.Metadata.Labels[label]}
	for _, taint := range n.Spec.Taints {
		marks = append(marks, taint.Key)
	}
	return strings.TrimSpace(strings.Join(marks, " "))
}

func (a *apiServer) setPodReady(i int, status string) error {
	_, err := a.try(http.MethodPatch, fmt.Sprintf("/api/v1/namespaces/default/pods/pod-%d/status", i),
		`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "`+status+`"}]}}`)
	return err
}

// addNodes gives each node the bulk of a real one, which is mostly its list of images, and a pod.
// Every tenth pod is not ready.
func (a *apiServer) addNodes() {
	var images []string
	for i := range 25 {
		images = append(images, fmt.Sprintf(`{names: ["example.com/team/app-%d@sha256:%064d", "example.com/team/app-%d:1"], sizeBytes: 1000000}`, i, i, i))
	}
	var group errgroup.Group
	group.SetLimit(8)
	for i := range manyNodes {
		group.Go(func() error {
			if _, err := a.try(http.MethodPost, "/api/v1/nodes", fmt.Sprintf(
				`{metadata: {name: node-%d, labels: {kubernetes.io/hostname: node-%[1]d, kubernetes.io/os: linux, kubernetes.io/arch: amd64}}, status: {images: [%s]}}`,
				i, strings.Join(images, ", "))); err != nil {
				return err
			}
			if _, err := a.try(http.MethodPost, "/api/v1/namespaces/default/pods", fmt.Sprintf(
				`{metadata: {name: pod-%d, labels: {app: registry}}, spec: {nodeName: node-%[1]d, containers: [{name: registry, image: "registry:3"}]}}`, i)); err != nil || i%10 == 0 {
				return err
			}
			return a.setPodReady(i, "True")
		})
	}
	harness.Must(a.t, group.Wait())
}

func (a *apiServer) expectMarks(want func(name string) string) {
	a.t.Helper()
	var list struct{ Items []nodeMarks }
	harness.Must(a.t, json.Unmarshal([]byte(a.do(http.MethodGet, "/api/v1/nodes", "")), &list))
	if len(list.Items) != manyNodes {
		a.t.Fatalf("%d nodes", len(list.Items))
	}
	for _, node := range list.Items {
		if got := node.of("ready"); got != want(node.Metadata.Name) {
			a.t.Fatalf("%s has %q, want %q", node.Metadata.Name, got, want(node.Metadata.Name))
		}
	}
}

// requestCounts are the API server's own counts of requests for nodes and pods, their status aside.
func (a *apiServer) requestCounts() []string {
	return regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(nodes|pods)".*subresource="",.*$`).
		FindAllString(a.do(http.MethodGet, "/metrics", ""), -1)
}

// It is not parallel, because it keeps every core busy.
func TestAThousandNodes(t *testing.T) {
	a := newAPIServer(t)
	eventually(t, "the default namespace", func() error {
		_, err := a.try(http.MethodGet, "/api/v1/namespaces/default", "")
		return err
	})
	a.addNodes()

	probes := harness.FreeAddr(t)
	marks := []string{"label-nodes", "--label=ready", "--taint=unready"}
	labeller := harness.Start(t, a.gate(append(marks, "--namespace=default", "--selector=app=registry", "--listen="+probes)...))
	answers := func(path string, status int) func() bool {
		return func() bool { return harness.Status("http://"+probes+path) == status }
	}
	labeller.Await("every node to be marked", answers("/ready", http.StatusOK))
	took := time.Since(labeller.Started)
	a.expectMarks(func(name string) string {
		if strings.HasSuffix(name, "0") {
			return foreignTaint + " unready"
		}
		return "true " + foreignTaint
	})

	before := a.requestCounts()
	if !slices.ContainsFunc(before, regexp.MustCompile(`resource="nodes".*verb="PATCH".* 1000$`).MatchString) {
		t.Errorf("want one patch for each node:\n%s", strings.Join(before, "\n"))
	}
	for i := range 100 {
		a.do(http.MethodPatch, fmt.Sprintf("/api/v1/nodes/node-%d/status", i), `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)
	}
	time.Sleep(2 * time.Second)
	if after := a.requestCounts(); !slices.Equal(before, after) {
		t.Errorf("heartbeats led to requests; before:\n%s\nafter:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
	}
	t.Logf("%d nodes were marked %.1f s after the start; peak resident memory %.0f MiB",
		manyNodes, took.Seconds(), labeller.Memory("VmHWM"))

	a.process.Kill()
	labeller.Await("the outage to show", answers("/ready", http.StatusServiceUnavailable))
	if !answers("/live", http.StatusOK)() {
		t.Error("the outage failed /live")
	}
	a.start()
	harness.Must(t, a.setPodReady(1, "False"))
	took = labeller.Await("a change after the outage to be followed", func() bool {
		var node nodeMarks
		harness.Must(t, json.Unmarshal([]byte(a.do(http.MethodGet, "/api/v1/nodes/node-1", "")), &node))
		return node.of("ready") == foreignTaint+" unready"
	})
	t.Logf("a change was followed %.1f s after the API server came back", took.Seconds())
	if r := labeller.Stop(); r.Exit != 0 {
		t.Errorf("exit %d on SIGTERM", r.Exit)
	}

	cleanup := harness.Run(t, a.gate(append(marks, "--cleanup")...))
	if cleanup.Exit != 0 || cleanup.Stdout != "nodes cleaned: 1000\n" {
		t.Fatalf("--cleanup: %+v", cleanup)
	}
	a.expectMarks(func(string) string { return foreignTaint })
	t.Logf("--cleanup took %.1f s", cleanup.Took.Seconds())
}
