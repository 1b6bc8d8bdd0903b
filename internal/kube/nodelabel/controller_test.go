package nodelabel

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/kubetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	options   = Options{Namespace: "registry", Selector: "app=registry", Label: "ready", Taint: "unready"}
	labelOnly = Options{Namespace: "registry", Selector: "app=registry", Label: "ready"}
)

// node takes labels as "key=value" and taints as "key:effect", as marksOf prints them.
func node(name string, marks ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, mark := range marks {
		mark, effect, isTaint := strings.Cut(mark, ":")
		key, value, _ := strings.Cut(mark, "=")
		if isTaint {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
		} else {
			metav1.SetMetaDataLabel(&n.ObjectMeta, key, value)
		}
	}
	return n
}

func marksOf(api *kubetest.Server, name string) string {
	n := kubetest.Get(api, node(name))
	var marks []string
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		marks = append(marks, key+"="+n.Labels[key])
	}
	for _, taint := range n.Spec.Taints {
		marks = append(marks, taint.ToString())
	}
	return strings.Join(marks, " ")
}

func pod(name, onNode string, ready corev1.ConditionStatus, edits ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "registry", Name: name, Labels: map[string]string{"app": "registry"}},
		Spec:       corev1.PodSpec{NodeName: onNode},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, {Type: corev1.PodReady, Status: ready},
		}},
	}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func clientOf(t *testing.T, api *kubetest.Server) *kube.Client {
	t.Helper()
	client, err := kube.NewClient(api.Options)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func start(t *testing.T, api *kubetest.Server, o Options) *Controller {
	t.Helper()
	log := logrus.New()
	log.SetOutput(io.Discard)
	c, err := New(clientOf(t, api), o, log)
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { c.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return c
}

func await(t *testing.T, want string, got func() string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); got() != want; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("got %q, want %q", got(), want)
		}
	}
}

func awaitMarks(t *testing.T, api *kubetest.Server, name, want string) {
	t.Helper()
	await(t, want, func() string { return marksOf(api, name) })
}

func get(c *Controller, path string) string {
	w := httptest.NewRecorder()
	c.Probes().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return fmt.Sprint(w.Code, " ", strings.TrimSpace(w.Body.String()))
}

func awaitReady(t *testing.T, c *Controller, want string) {
	t.Helper()
	await(t, want, func() string { return get(c, "/ready") })
}

// settle gives a controller the time to do what it should not.
func settle() { time.Sleep(200 * time.Millisecond) }

func refuse(verb, resource string, status int) func(kubetest.Request) int {
	return func(r kubetest.Request) int {
		if r.Verb == verb && r.Resource == resource {
			return status
		}
		return 0
	}
}

func TestStartPutsEveryNodeRight(t *testing.T) {
	t.Parallel()
	const yes, no = "ready=true", "unready:NoSchedule"
	terminating := func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }
	cases := []struct {
		node *corev1.Node
		pods []*corev1.Pod
		want string
	}{
		{node("ready", no), []*corev1.Pod{pod("a", "ready", "True")}, yes},
		{node("unready", yes), []*corev1.Pod{pod("b", "unready", "False")}, no},
		{node("unknown", yes), []*corev1.Pod{pod("c", "unknown", "Unknown")}, no},
		{node("empty", yes), nil, no},
		{node("terminating", yes), []*corev1.Pod{pod("d", "terminating", "True", terminating)}, no},
		{node("surging"), []*corev1.Pod{pod("e", "surging", "True", terminating), pod("f", "surging", "True"), pod("g", "surging", "False")}, yes},
		{node("other-app"), []*corev1.Pod{pod("h", "other-app", "True", func(p *corev1.Pod) { p.Labels["app"] = "web" })}, no},
		{node("other-namespace"), []*corev1.Pod{pod("i", "other-namespace", "True", func(p *corev1.Pod) { p.Namespace = "web" })}, no},
		{node("wrong-value", "ready=yes"), []*corev1.Pod{pod("j", "wrong-value", "True")}, yes},
		{node("false-value", "ready=false"), nil, no},
		{node("registered-tainted", "unready=true:NoSchedule"), []*corev1.Pod{pod("k", "registered-tainted", "True")}, yes},
		{node("still-tainted", "unready=true:NoSchedule"), nil, "unready=true:NoSchedule"},
		{
			node("shared", "zone=a", "gpu:NoSchedule", no, "unready:NoExecute"), []*corev1.Pod{pod("l", "shared", "True")},
			"ready=true zone=a gpu:NoSchedule unready:NoExecute",
		},
	}
	api := kubetest.Start(t, pod("unscheduled", "", "False"), pod("orphan", "gone", "True"))
	for _, c := range cases {
		api.Put(c.node)
		for _, p := range c.pods {
			api.Put(p)
		}
	}
	awaitReady(t, start(t, api, options), "200 ok")
	for _, c := range cases {
		if got := marksOf(api, c.node.Name); got != c.want {
			t.Errorf("node %s has %q, want %q", c.node.Name, got, c.want)
		}
	}
}

func TestTwoReplicasFollowChanges(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("n"))
	start(t, api, options)
	start(t, api, options)
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() {}, "unready:NoSchedule"},
		{func() { api.Put(pod("p", "n", "True")) }, "ready=true"},
		{func() { api.Put(node("n", "unready:NoSchedule")) }, "ready=true"},
		{func() { api.Put(pod("p", "n", "False")) }, "unready:NoSchedule"},
		{func() { api.Put(node("n", "ready=true")) }, "unready:NoSchedule"},
		{func() { api.Put(pod("p", "n", "True")) }, "ready=true"},
		{func() { api.Delete(node("n")); api.Put(node("n")) }, "ready=true"},
		{func() { api.Put(pod("p", "n", "True", func(p *corev1.Pod) { p.Labels = nil })) }, "unready:NoSchedule"},
		{func() { api.Put(pod("q", "n", "True")) }, "ready=true"},
		{func() { api.Delete(pod("q", "n", "True")) }, "unready:NoSchedule"},
	} {
		step.change()
		awaitMarks(t, api, "n", step.want)
	}
}

func TestOneWriteANodeAndThenSilence(t *testing.T) {
	t.Parallel()
	const count = 600 // more than two pages
	api := kubetest.Start(t)
	for i := range count {
		name := fmt.Sprint("n", i)
		api.Put(node(name), pod(name, name, "True"))
	}
	awaitReady(t, start(t, api, options), "200 ok")
	settle()
	before := len(api.Requests())
	api.Put(node("n1", "ready=true", "zone=a"), pod("n2", "n2", "True"))
	settle()
	if extra := api.Requests()[before:]; len(extra) > 0 {
		t.Errorf("changes that do not matter led to %v", extra)
	}
	awaitReady(t, start(t, api, options), "200 ok")
	if got := len(api.Requests("patch")); got != count {
		t.Errorf("%d patches for %d nodes", got, count)
	}
}

func TestTaintsOfOthersSurviveARace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before []string
		ready  corev1.ConditionStatus
		want   string
	}{
		"adding":   {nil, "False", "gpu:NoSchedule unready:NoSchedule"},
		"removing": {[]string{"unready:NoSchedule"}, "True", "ready=true gpu:NoSchedule"},
	} {
		t.Run(name, func(t *testing.T) {
			api := kubetest.Start(t, node("n", c.before...), pod("p", "n", c.ready))
			api.Intercept(beforeFirstPatch(func() { api.Put(node("n", append(c.before, "gpu:NoSchedule")...)) }))
			awaitReady(t, start(t, api, options), "200 ok")
			if got := marksOf(api, "n"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func beforeFirstPatch(f func()) func(kubetest.Request) int {
	var once sync.Once
	return func(r kubetest.Request) int {
		if r.Verb == "patch" {
			once.Do(f)
		}
		return 0
	}
}

func TestWithoutTheTaintOptionTaintsStay(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("a", "unready:NoSchedule"), pod("p", "a", "True"), node("b", "ready=true"))
	start(t, api, labelOnly)
	awaitMarks(t, api, "a", "ready=true unready:NoSchedule")
	awaitMarks(t, api, "b", "")
}

func TestNothingIsWrittenBeforeThePodsAreKnown(t *testing.T) {
	t.Parallel()
	for verb, doing := range map[string]string{"list": "listing", "watch": "watching"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			api := kubetest.Start(t, node("a", "ready=true"), pod("p", "a", "True"), node("b", "ready=true"))
			api.Intercept(refuse(verb, "pods", http.StatusForbidden))
			c := start(t, api, options)
			awaitReady(t, c, "503 "+doing+" pods in registry: Forbidden: cannot "+verb+" pods")
			settle()
			if patches := api.Requests("patch"); len(patches) > 0 {
				t.Fatalf("wrote %v", patches)
			}
			if got := get(c, "/live"); got != "200 ok" {
				t.Errorf("/live: %s", got)
			}
			api.Intercept(nil)
			awaitReady(t, c, "200 ok")
			awaitMarks(t, api, "b", "unready:NoSchedule")
		})
	}
}

func TestAnOutageIsSurvivedAndAStaleCacheUnused(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("a"), pod("p", "a", "True"), node("b"), pod("q", "b", "True"))
	c := start(t, api, options)
	awaitReady(t, c, "200 ok")
	written := len(api.Requests("patch"))

	api.Intercept(func(r kubetest.Request) int {
		if r.Resource == "pods" {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	api.DropConnections()
	awaitReady(t, c, "503 listing pods in registry: Service Unavailable: cannot list pods")
	// The other replica is well, and does its work on one node.
	api.Delete(pod("p", "a", "True"))
	api.Delete(pod("q", "b", "True"))
	api.Put(node("a", "unready:NoSchedule"))
	settle()
	if patches := api.Requests("patch")[written:]; len(patches) > 0 {
		t.Fatalf("wrote %v from a stale cache", patches)
	}

	api.Intercept(nil)
	awaitMarks(t, api, "b", "unready:NoSchedule")
	awaitReady(t, c, "200 ok")
}

func TestALaggingReplicaLeavesTheOthersWorkAlone(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("n", "ready=true"), pod("p", "n", "True"))
	awaitReady(t, start(t, api, options), "200 ok")
	release := api.Hold("pods")
	api.Put(pod("p", "n", "False"), node("n", "unready:NoSchedule"))
	settle()
	release()
	settle()
	if patches := api.Requests("patch"); len(patches) > 0 {
		t.Errorf("wrote %v", patches)
	}
}

func TestControllersThatDisagreeWriteSlowly(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("n"), pod("p", "n", "True"))
	other := labelOnly
	other.Selector = "app=other"
	began := time.Now()
	awaitReady(t, start(t, api, labelOnly), "200 ok")
	awaitReady(t, start(t, api, other), "200 ok")
	settle()
	if got, most := len(api.Requests("patch")), 4+2*int(time.Since(began)/repairGap); got > most {
		t.Errorf("%d patches, want at most %d", got, most)
	}
}

func TestARefusedPatchIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("a"), node("b"), pod("p", "a", "True"), pod("q", "b", "True"))
	api.Intercept(func(r kubetest.Request) int {
		if r.Verb == "patch" && r.Name == "a" {
			return http.StatusForbidden
		}
		return 0
	})
	c := start(t, api, options)
	awaitReady(t, c, `503 1 of the nodes cannot be marked: patching "a" of nodes: Forbidden: cannot patch nodes`)
	awaitMarks(t, api, "b", "ready=true")
	api.Intercept(nil)
	awaitMarks(t, api, "a", "ready=true")
	awaitReady(t, c, "200 ok")
}

func TestNodeSelector(t *testing.T) {
	t.Parallel()
	o := options
	o.NodeSelector = "pool=build"
	api := kubetest.Start(t, node("in", "pool=build"), pod("p", "in", "True"), node("out", "ready=true"))
	awaitReady(t, start(t, api, o), "200 ok")
	awaitMarks(t, api, "in", "pool=build ready=true")
	if got := marksOf(api, "out"); got != "ready=true" {
		t.Errorf("a node outside the selection has %q", got)
	}
	api.Put(node("in", "ready=true"), node("out", "pool=build", "ready=true"))
	awaitMarks(t, api, "in", "")
	awaitMarks(t, api, "out", "pool=build unready:NoSchedule")
}

func TestCleanup(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("a", "unready:NoSchedule"), node("b", "zone=a"), node("out", "pool=web", "ready=true"))
	api.Intercept(beforeFirstPatch(func() { api.Put(node("a", "ready=true", "unready:NoSchedule", "gpu:NoSchedule")) }))
	cleaned, err := Cleanup(t.Context(), clientOf(t, api), Options{Label: "ready", Taint: "unready", NodeSelector: "pool!=web"})
	if cleaned != 1 || err != nil {
		t.Errorf("cleaned %d, error %v", cleaned, err)
	}
	for name, want := range map[string]string{"a": "gpu:NoSchedule", "b": "zone=a", "out": "pool=web ready=true"} {
		if got := marksOf(api, name); got != want {
			t.Errorf("node %s has %q, want %q", name, got, want)
		}
	}
}

func TestCleanupGoesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t, node("a", "ready=true"), node("b", "ready=true"), node("c", "ready=true"))
	var conflicts atomic.Int32
	api.Intercept(func(r kubetest.Request) int {
		if r.Name == "a" {
			conflicts.Add(1)
			return http.StatusConflict
		}
		return 0
	})
	cleaned, err := Cleanup(t.Context(), clientOf(t, api), options)
	const want = `1 of the nodes still have marks: patching "a" of nodes: Conflict: cannot patch nodes`
	if cleaned != 2 || fmt.Sprint(err) != want || conflicts.Load() != maxConflicts {
		t.Errorf("cleaned %d after %d conflicts, error %v", cleaned, conflicts.Load(), err)
	}
}

func TestValidate(t *testing.T) {
	for want, edit := range map[string]func(*Options){
		"<nil>":                        func(*Options) {},
		"--namespace is required":      func(o *Options) { o.Namespace = "" },
		`--namespace "a/b" is no`:      func(o *Options) { o.Namespace = "a/b" },
		"--selector is required":       func(o *Options) { o.Selector = " " },
		`--selector "a in": `:          func(o *Options) { o.Selector = "a in" },
		"--label is required":          func(o *Options) { o.Label = "" },
		`--label "a=true" must be`:     func(o *Options) { o.Label = "a=true" },
		`--taint "a:NoSchedule" must`:  func(o *Options) { o.Taint = "a:NoSchedule" },
		`--node-selector "=": `:        func(o *Options) { o.NodeSelector = "=" },
		"--node-selector depends on r": func(o *Options) { o.NodeSelector = "!ready" },
	} {
		o := options
		edit(&o)
		if got := fmt.Sprint(o.Validate()); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want it to start with %q", got, want)
		}
	}
}
