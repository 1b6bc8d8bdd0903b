package constraints

import (
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/kubetest"
)

func decode[T any](text string) *T {
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		panic(err)
	}
	return &object
}

const registryYAML = `{metadata: {namespace: reg, name: registry, labels: {tier: infra}}, spec: {
  selector: {matchLabels: {app: registry}},
  template: {metadata: {labels: {app: registry}}, spec: {containers: [{name: registry, image: "registry:3"}]}}}}`

var registry = Options{Namespace: "reg", Workload: "deployment/registry"}

func cluster(t *testing.T, more ...kubetest.Object) *kubetest.Server {
	return kubetest.Start(t, append([]kubetest.Object{
		decode[corev1.Namespace](`metadata: {name: reg, labels: {team: platform}}`),
		decode[corev1.Namespace](`metadata: {name: kube-system, labels: {name: kube-system}}`),
		decode[corev1.Namespace](`metadata: {name: kube-node-lease, labels: {name: kube-node-lease}}`),
		decode[corev1.Node](`metadata: {name: node, labels: {pool: build}}`),
		decode[appsv1.Deployment](registryYAML),
		decode[corev1.Pod](`metadata: {namespace: reg, name: live, labels: {app: registry, pod-template-hash: abc, added: later}}`),
		decode[corev1.Pod](`{metadata: {namespace: reg, name: evicted, labels: {app: registry, old: "yes"}}, status: {phase: Failed}}`),
		decode[corev1.Pod](`metadata: {namespace: kube-system, name: dns, labels: {app: dns}}`),
	}, more...)...)
}

// rule takes an operation, a group and a resource.
func rule(operation, group, resource string) string {
	return `rules: [{operations: ["` + operation + `"], apiGroups: ["` + group + `"], apiVersions: [v1], resources: ["` + resource + `"]}]`
}

var createPods = rule("CREATE", "", "pods")

func validating(name, fields string) *admissionv1.ValidatingWebhookConfiguration {
	return decode[admissionv1.ValidatingWebhookConfiguration](`{metadata: {name: ` + name + `}, webhooks: [{name: a.example.com, ` + fields + `}]}`)
}

func expect(t *testing.T, got health.Condition, status health.Status, reason string, lines ...string) {
	t.Helper()
	if got.Status != status || got.Reason != reason || len(lines) > 0 && got.Message != strings.Join(lines, "\n") {
		t.Errorf("got %s %s:\n%s\nwant %s %s:\n%s", got.Status, got.Reason, got.Message, status, reason, strings.Join(lines, "\n"))
	}
}

func TestMatching(t *testing.T) {
	onlyIn := func(namespace string) string { return `, namespaceSelector: {matchLabels: {name: ` + namespace + `}}` }
	has := func(key string) string {
		return `, objectSelector: {matchExpressions: [{key: ` + key + `, operator: Exists}]}`
	}
	// The end-to-end tests hold the rules for pods against a real API server.
	for _, c := range []struct {
		hook string
		// What it matches, without and with --system.
		want, system string
	}{
		{createPods, "pods in reg", "pods in reg and pods in kube-system"},
		{rule("DELETE", "*", "*/*"), "", ""},
		{rule("*", "", "pods/exec"), "", ""},
		{rule("*", "", "deployments"), "", ""},
		{createPods + `, failurePolicy: Ignore`, "", ""},
		{createPods + `, failurePolicy: Ignore, timeoutSeconds: 15`, "", ""},
		{createPods + `, failurePolicy: Ignore, timeoutSeconds: 16` + has("added"), "pods in reg", "pods in reg"},
		{createPods + has("old"), "", ""},
		{createPods + `, objectSelector: {matchExpressions: [{key: pod-template-hash, operator: NotIn, values: [abc]}]}`, "", "pods in kube-system"},
		{createPods + `, objectSelector: {matchExpressions: [{key: app, operator: Nonsense}]}` + onlyIn("kube-system"), "", "pods in kube-system"},
		{createPods + `, namespaceSelector: {matchLabels: {team: platform}}`, "pods in reg", "pods in reg"},
		{`rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: [v1beta1], resources: ["*"]}]`, "", ""},
		{`rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Cluster}]`, "", "nodes"},
		{`rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [nodes], scope: Namespaced}]`, "", ""},
		{rule("UPDATE", "*", "*/status") + has("tier"), "deployments/status in reg", "deployments/status in reg"},
		{rule("*", "apps", "*") + has("pod-template-hash"), "replicasets in reg", "replicasets in reg"},
		{rule("*", "", "pods/*") + has("added"), "pods, pods/status in reg", "pods, pods/status in reg"},
		{
			rule("*", "", "pods/*") + `, objectSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}`,
			"pods/binding in reg", "pods/binding in reg and pods/binding in kube-system",
		},
		{rule("UPDATE", "", "nodes/*") + onlyIn("none") + has("pool"), "", "nodes, nodes/status"},
		{rule("UPDATE", "", "nodes") + has("gpu"), "", ""},
		{rule("UPDATE", "coordination.k8s.io", "leases") + onlyIn("kube-node-lease"), "", "leases in kube-node-lease"},
		{rule("UPDATE", "*", "leases") + onlyIn("kube-system"), "", "leases in kube-system"},
		{rule("UPDATE", "apps", "daemonsets"), "", "daemonsets in kube-system"},
	} {
		api := cluster(t, validating("policy", c.hook))
		for system, want := range map[bool]string{false: c.want, true: c.system} {
			o := registry
			o.System = system
			got := Evaluate(t.Context(), api.Options, o)[0]
			_, matched, _ := strings.Cut(got.Message, " matches ")
			matched, _, _ = strings.Cut(matched, ";")
			if matched != want || (got.Status == health.True) != (want == "") {
				t.Errorf("%s, system %t: got %s %q, want a match of %q", c.hook, system, got.Status, got.Message, want)
			}
		}
		if writes := len(api.Requests()) - len(api.Requests("get", "list")); writes > 0 {
			t.Errorf("%d writes", writes)
		}
	}
}

func TestOtherKindsOfWorkload(t *testing.T) {
	api := cluster(t, decode[appsv1.DaemonSet](registryYAML), decode[appsv1.StatefulSet](registryYAML),
		validating("policy", rule("CREATE", "apps", "*")))
	for workload, want := range map[string]string{
		"ds/registry":                   "matches daemonsets, controllerrevisions in reg",
		"StatefulSet.v1.apps/registry":  "matches statefulsets, controllerrevisions in reg",
		"deployments.apps/registry":     "matches deployments, replicasets in reg",
		"deployment.apps/registry-typo": `reading "registry-typo" of deployments in reg: Not Found`,
	} {
		if got := Evaluate(t.Context(), api.Options, Options{Namespace: "reg", Workload: workload})[0]; !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %q, want %q", workload, got.Message, want)
		}
	}
}

func TestEveryOffenderHasItsRemedy(t *testing.T) {
	api := cluster(t,
		decode[admissionv1.MutatingWebhookConfiguration](`{metadata: {name: mesh}, webhooks: [
		  {name: slow.example.com, failurePolicy: Ignore, timeoutSeconds: 30, objectSelector: {matchLabels: {app: registry}}, `+createPods+`},
		  {name: both.example.com, timeoutSeconds: 20, `+rule("UPDATE", "", "nodes")+`}]}`),
		validating("policy", createPods+`, matchConditions: [{name: some, expression: "true"}]`))
	o := registry
	o.System = true
	expect(t, Evaluate(t.Context(), api.Options, o)[0], health.False, "ProblematicWebhooks",
		"webhook slow.example.com of mutatingwebhookconfiguration/mesh has a timeout of 30 s and matches pods in reg; "+
			"set timeoutSeconds: 15 or less, or add {key: kubernetes.io/metadata.name, operator: NotIn, values: [reg]} to its namespaceSelector",
		"webhook both.example.com of mutatingwebhookconfiguration/mesh fails closed, has a timeout of 20 s and matches nodes; "+
			"set failurePolicy: Ignore and timeoutSeconds: 15 or less, or take nodes out of its rules",
		"webhook a.example.com of validatingwebhookconfiguration/policy fails closed and may match (it has matchConditions) pods in reg and pods in kube-system; "+
			"set failurePolicy: Ignore, or add {key: kubernetes.io/metadata.name, operator: NotIn, values: [reg, kube-system]} to its namespaceSelector")
}

func TestDeadlock(t *testing.T) {
	const viaService = `, clientConfig: {service: {namespace: policy, name: hook}}`
	service := decode[corev1.Service](`{metadata: {namespace: policy, name: hook}, spec: {selector: {app: hook}}}`)
	podOf := func(namespace, app, containers string) *corev1.Pod {
		return decode[corev1.Pod](`{metadata: {namespace: ` + namespace + `, name: p, labels: {app: ` + app + `}}, spec: {` + containers + `}}`)
	}
	const ours, theirs = `containers: [{name: c, image: "reg.example.com/hook:1"}]`, `containers: [{name: c, image: "example.com/hook:1"}]`
	hook := validating("policy", createPods+viaService)
	for name, c := range map[string]struct {
		objects []kubetest.Object
		want    string
	}{
		"the webhook's pods":       {[]kubetest.Object{hook, service, podOf("policy", "hook", ours)}, "RegistryDeadlock"},
		"their init container":     {[]kubetest.Object{hook, service, podOf("policy", "hook", theirs+", initC"+ours[1:])}, "RegistryDeadlock"},
		"another registry":         {[]kubetest.Object{hook, service, podOf("policy", "hook", theirs)}, "ProblematicWebhooks"},
		"pods outside its Service": {[]kubetest.Object{hook, service, podOf("policy", "web", ours)}, "ProblematicWebhooks"},
		"no Service":               {[]kubetest.Object{hook, podOf("policy", "hook", ours)}, "ProblematicWebhooks"},
		"no pod left": {[]kubetest.Object{hook, service, decode[appsv1.StatefulSet](
			`{metadata: {namespace: policy, name: hook}, spec: {template: {metadata: {labels: {app: hook}}, spec: {` + ours + `}}}}`)}, "RegistryDeadlock"},
		"a webhook that fails open": {
			[]kubetest.Object{validating("policy", createPods+viaService+", failurePolicy: Ignore"), service, podOf("policy", "hook", ours)},
			"NoProblematicWebhooks",
		},
		"the registry's template": {[]kubetest.Object{decode[appsv1.Deployment](strings.Replace(registryYAML, "registry:3", "reg.example.com/registry:3", 1))}, "RegistryDeadlock"},
		"its rewritten pods":      {[]kubetest.Object{podOf("reg", "registry", ours)}, "RegistryDeadlock"},
	} {
		o := registry
		o.RegistryHosts = []string{"other.example.com", "reg.example.com"}
		got := Evaluate(t.Context(), cluster(t, c.objects...).Options, o)[0]
		if got.Reason != c.want || (c.want == "RegistryDeadlock") != strings.Contains(got.Message, "pull reg.example.com/") {
			t.Errorf("%s: got %s %q, want %s", name, got.Reason, got.Message, c.want)
		}
	}
}

func TestImageHosts(t *testing.T) {
	for _, c := range []struct {
		host, image string
		want        bool
	}{
		{"reg.example.com", "REG.example.com:443/a@sha256:00", true},
		{"localhost:5000", "localhost:5000/a/b:1", true},
		{"localhost", "localhost/a", true},
		{"[::1]:5000", "[::1]:5000/a", true},
		{"index.docker.io", "library/registry:3", true},
		{"docker.io", "registry:3", true},
		{"localhost", "localhost:5000/a", false},
		{"registry", "registry/a", false},
		{"registry:3", "registry:3", false},
		{"example.com", "reg.example.com/a", false},
		{"example.com", "example.com.test/example.com/a", false},
	} {
		specs := []corev1.PodSpec{{Containers: []corev1.Container{{Image: c.image}}}}
		if got := (hosts{c.host}).imageIn(specs) != ""; got != c.want {
			t.Errorf("%s from %s: got %t", c.image, c.host, got)
		}
	}
}

func forbid(api *kubetest.Server, resource string) {
	api.Intercept(func(r kubetest.Request) int {
		if r.Resource == resource {
			return http.StatusForbidden
		}
		return 0
	})
}

func TestWhatCannotBeReadIsNeverGoodNews(t *testing.T) {
	api := cluster(t,
		validating("namespaces", createPods+`, namespaceSelector: {matchLabels: {team: web}}`),
		validating("nodes", rule("*", "", "nodes")+`, objectSelector: {matchLabels: {pool: gpu}}`))
	o := registry
	o.System = true
	expect(t, Evaluate(t.Context(), api.Options, o)[0], health.True, "NoProblematicWebhooks")
	for _, resource := range []string{"deployments", "pods", "namespaces", "nodes", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		forbid(api, resource)
		got := Evaluate(t.Context(), api.Options, o)
		expect(t, got[0], health.Unknown, "Forbidden")
		if !strings.HasSuffix(got[0].Message, " "+resource) || (got[1].Status == health.Unknown) != (resource == "deployments") {
			t.Errorf("without %s: got %+v", resource, got)
		}
	}

	api.Stop()
	for _, c := range Evaluate(t.Context(), api.Options, o) {
		expect(t, c, health.Unknown, "APIUnreachable")
	}
	for _, c := range Evaluate(t.Context(), kube.Options{Kubeconfig: api.Options.Kubeconfig + "x"}, o) {
		expect(t, c, health.Unknown, "NoClusterAccess")
	}
}

func TestAnOffenderOutweighsAGap(t *testing.T) {
	api := cluster(t, validating("policy", createPods))
	forbid(api, "mutatingwebhookconfigurations")
	got := Evaluate(t.Context(), api.Options, registry)[0]
	expect(t, got, health.False, "ProblematicWebhooks")
	if !strings.Contains(got.Message, "\nthere may be more: listing mutatingwebhookconfigurations: Forbidden") {
		t.Errorf("the gap is not named in %q", got.Message)
	}
}
