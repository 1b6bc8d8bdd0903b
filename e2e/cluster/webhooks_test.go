//go:build linux

package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

const maintenanceCondition = "MaintenancePreconditionsSatisfied"

func webhookRule(operations, groups, versions, resources string) string {
	quoted := func(words string) string { return `["` + strings.ReplaceAll(words, " ", `", "`) + `"]` }
	return fmt.Sprintf("operations: %s, apiGroups: %s, apiVersions: %s, resources: %s", quoted(operations), quoted(groups), quoted(versions), quoted(resources))
}

func webhookRules(rules ...string) string { return "rules: [{" + strings.Join(rules, "}, {") + "}]" }

// webhookOn is one rule for every group and version.
func webhookOn(operations, resources string) string {
	return webhookRules(webhookRule(operations, "*", "*", resources))
}

func selectorOf(field, key, operator, value string) string {
	return fmt.Sprintf(", %sSelector: {matchExpressions: [{key: %s, operator: %s, values: [%s]}]}", field, key, operator, value)
}

var onPodCreation = webhookRules(webhookRule("CREATE", "", "v1", "pods"))

// podWebhooks say whether the API server refuses to create the registry's pod.
var podWebhooks = map[string]bool{
	onPodCreation: true,
	onPodCreation + ", failurePolicy: Fail, timeoutSeconds: 1":    true,
	onPodCreation + ", failurePolicy: Ignore":                     false,
	onPodCreation + ", failurePolicy: Ignore, timeoutSeconds: 15": false,
	onPodCreation + ", matchPolicy: Exact":                        true,
	"rules: []":                                                   false,

	webhookOn("*", "pods"):              true,
	webhookOn("UPDATE CREATE", "pods"):  true,
	webhookOn("DELETE CONNECT", "*/*"):  false,
	webhookOn("CREATE", "*"):            true,
	webhookOn("*", "*/*"):               true,
	webhookOn("CREATE", "pods/*"):       true,
	webhookOn("CREATE", "pods/status"):  false,
	webhookOn("*", "pods/exec"):         false,
	webhookOn("*", "*/eviction"):        false,
	webhookOn("*", "pod"):               false,
	webhookOn("*", "secrets services"):  false,
	webhookOn("CREATE", "secrets pods"): true,

	webhookRules(webhookRule("*", "apps", "*", "pods")):                                        false,
	webhookRules(webhookRule("*", "", "v2", "pods")):                                           false,
	webhookRules(webhookRule("*", "extensions apps", "v1beta1 v1beta2", "deployments")):        false,
	webhookRules(webhookRule("*", "*", "*", "*") + ", scope: Cluster"):                         false,
	webhookRules(webhookRule("*", "*", "*", "pods") + ", scope: Namespaced"):                   true,
	webhookRules(webhookRule("DELETE", "", "v1", "pods"), webhookRule("*", "", "*", "events")): false,
	webhookRules(webhookRule("DELETE", "", "v1", "pods"), webhookRule("*", "", "*", "pods")):   true,

	onPodCreation + ", namespaceSelector: {}, objectSelector: {}":                          true,
	onPodCreation + ", namespaceSelector: {matchLabels: {team: platform}}":                 true,
	onPodCreation + ", namespaceSelector: {matchLabels: {team: platform, zone: a}}":        false,
	onPodCreation + selectorOf("namespace", "kubernetes.io/metadata.name", "NotIn", "reg"): false,
	onPodCreation + selectorOf("namespace", "kubernetes.io/metadata.name", "NotIn", "web"): true,
	onPodCreation + selectorOf("namespace", "app", "Exists", ""):                           false,
	onPodCreation + selectorOf("namespace", "exempt", "DoesNotExist", ""):                  true,

	onPodCreation + ", objectSelector: {matchLabels: {app: registry}}":                                        true,
	onPodCreation + selectorOf("object", "app", "NotIn", "registry"):                                          false,
	onPodCreation + selectorOf("object", "tier", "Exists", ""):                                                false, // only the Deployment has it
	onPodCreation + selectorOf("object", "pod-template-hash", "Exists", ""):                                   true,
	onPodCreation + selectorOf("object", "pod-template-hash", "DoesNotExist", ""):                             false,
	onPodCreation + selectorOf("object", "app", "Exists", "") + selectorOf("namespace", "team", "In", "web"):  false,
	onPodCreation + selectorOf("object", "app", "In", "web") + selectorOf("namespace", "team", "Exists", ""):  false,
	onPodCreation + selectorOf("object", "app", "Exists", "") + selectorOf("namespace", "team", "Exists", ""): true,
	onPodCreation + `, matchConditions: [{name: always, expression: "true"}]`:                                 true,
}

// laterWebhooks let the pod be created, but refuse some other step on the way to a Ready pod.
var laterWebhooks = []string{
	webhookOn("UPDATE", "pods"),
	webhookOn("UPDATE", "*/status"),
	webhookOn("CREATE", "pods/*") + selectorOf("object", "app", "DoesNotExist", ""),
	webhookOn("CREATE", "replicasets") + selectorOf("object", "pod-template-hash", "Exists", ""),
	webhookOn("*", "*/*") + selectorOf("object", "tier", "In", "infra"),
	webhookRules(webhookRule("UPDATE", "apps", "v1", "*")),
}

// systemWebhooks say whether the API server refuses a node or its lease.
var systemWebhooks = map[string]bool{
	webhookOn("CREATE", "nodes") + selectorOf("namespace", "team", "In", "web"):                                true,
	webhookOn("UPDATE", "nodes/status") + selectorOf("object", "pool", "In", "build"):                          true,
	webhookOn("*", "nodes") + selectorOf("object", "pool", "In", "gpu"):                                        false,
	webhookRules(webhookRule("*", "*", "*", "nodes") + ", scope: Namespaced"):                                  false,
	webhookOn("*", "leases") + selectorOf("namespace", "kubernetes.io/metadata.name", "In", "kube-node-lease"): true,
	webhookOn("*", "leases") + selectorOf("namespace", "kubernetes.io/metadata.name", "In", "web"):             false,
}

// apiObject is something whose writes are tried in a dry run.
type apiObject struct{ collection, yaml string }

const (
	registryPodSpec = `{containers: [{name: registry, image: "registry:3"}]}`
	withHash        = `{app: registry, pod-template-hash: abc}`
)

var (
	podObject       = apiObject{"/api/v1/namespaces/reg/pods", `{metadata: {name: NAME, labels: ` + withHash + `}, spec: ` + registryPodSpec + `}`}
	registryObjects = []apiObject{
		podObject,
		{"/apis/apps/v1/namespaces/reg/deployments", `{metadata: {name: NAME, labels: {tier: infra}},
		  spec: {selector: {matchLabels: {app: registry}}, template: {metadata: {labels: {app: registry}}, spec: ` + registryPodSpec + `}}}`},
		{"/apis/apps/v1/namespaces/reg/replicasets", `{metadata: {name: NAME, labels: ` + withHash + `},
		  spec: {selector: {matchLabels: ` + withHash + `}, template: {metadata: {labels: ` + withHash + `}, spec: ` + registryPodSpec + `}}}`},
	}
	systemObjects = []apiObject{
		{"/api/v1/nodes", `{metadata: {name: NAME, labels: {pool: build}}}`},
		{"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", `{metadata: {name: NAME}}`},
	}
)

func (o apiObject) named(name string) string { return strings.Replace(o.yaml, "NAME", name, 1) }

// refusedByWebhook makes a dry run.
func (a *apiServer) refusedByWebhook(method, path, body string) bool {
	a.t.Helper()
	_, err := a.try(method, path+"?dryRun=All", body)
	if err != nil && !strings.Contains(err.Error(), "failed calling webhook") {
		a.t.Fatal(err)
	}
	return err != nil
}

// refusedResources tries each write of the objects, and names those that fail as the gate would.
func (a *apiServer) refusedResources(objects []apiObject) (refused []string) {
	a.t.Helper()
	const touch = `{"metadata": {"annotations": {"touched": "yes"}}}`
	for _, o := range objects {
		resource, existing := o.collection[strings.LastIndex(o.collection, "/")+1:], o.collection+"/registry"
		if a.refusedByWebhook(http.MethodPost, o.collection, o.named("new")) || a.refusedByWebhook(http.MethodPatch, existing, touch) {
			refused = append(refused, resource)
		}
		if resource != "leases" && a.refusedByWebhook(http.MethodPatch, existing+"/status", touch) {
			refused = append(refused, resource+"/status")
		}
		if resource == "pods" && a.refusedByWebhook(http.MethodPost, existing+"/binding", `{metadata: {name: registry}, target: {name: registry}}`) {
			refused = append(refused, "pods/binding")
		}
	}
	return refused
}

// withWebhook runs test while the API server enforces a webhook that nothing answers.
func (a *apiServer) withWebhook(kind, fields string, test func()) {
	a.t.Helper()
	common := `sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://` + harness.FreeAddr(a.t) + `"}`
	// The second webhook shows when the configuration has taken effect, whatever the first one matches.
	configuration := fmt.Sprintf(`{metadata: {name: policy}, webhooks: [{name: tested.example.com, %s, %s}, {name: sentinel.example.com, %s, %s}]}`,
		common, fields, common, webhookOn("CREATE", "podtemplates"))
	enforced := func() bool {
		return a.refusedByWebhook(http.MethodPost, "/api/v1/namespaces/reg/podtemplates", `{metadata: {name: a}, template: {spec: `+registryPodSpec+`}}`)
	}
	collection := "/apis/admissionregistration.k8s.io/v1/" + kind + "webhookconfigurations"
	a.do(http.MethodPost, collection, configuration)
	harness.Eventually(a.t, "the webhook to take effect", enforced)
	test()
	a.do(http.MethodDelete, collection+"/policy", "")
	harness.Eventually(a.t, "the webhook to go", func() bool { return !enforced() })
}

func (a *apiServer) maintenance(flags ...string) harness.Condition {
	a.t.Helper()
	r := harness.Run(a.t, a.gate(append([]string{"constraints", "--namespace=reg", "--workload=deployment/registry", "--output=json", "--strict"}, flags...)...))
	var report harness.GateStatus
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		a.t.Fatalf("%v: %+v", err, r)
	}
	c := report.Condition(maintenanceCondition)
	if want, known := map[string]int{"True": 0, "False": 1}[c.Status]; !known || r.Exit != want {
		a.t.Fatalf("exit %d with %s", r.Exit, r.Stdout)
	}
	return c
}

// matchedResources are those that the condition's one offender is said to match in the registry's namespace.
func matchedResources(c harness.Condition) []string {
	text, _, found := strings.Cut(c.Message, " in reg; ")
	if !found {
		return nil
	}
	text = strings.Replace(text, "may match (it has matchConditions)", "matches", 1)
	_, text, _ = strings.Cut(text, " matches ")
	return strings.Split(text, ", ")
}

func TestWebhookVerdictsAgreeWithTheAPIServer(t *testing.T) {
	t.Parallel()
	a := newAPIServer(t)
	a.do(http.MethodPost, "/api/v1/namespaces", `metadata: {name: reg, labels: {team: platform}}`)
	for _, o := range slices.Concat(registryObjects, systemObjects) {
		// The API server makes kube-node-lease a moment after it starts.
		eventually(t, o.collection, func() error {
			_, err := a.try(http.MethodPost, o.collection, o.named("registry"))
			return err
		})
	}
	agree := func(kind, fields string, podRefused, anyRefused bool) {
		a.withWebhook(kind, fields, func() {
			if got := a.refusedByWebhook(http.MethodPost, podObject.collection, podObject.named("new")); got != podRefused {
				t.Errorf("%s %s: the API server refused the pod: %t", kind, fields, got)
			}
			refused, c := a.refusedResources(registryObjects), a.maintenance()
			if (c.Reason == "ProblematicWebhooks") != anyRefused || !slices.Equal(matchedResources(c), refused) {
				t.Errorf("%s %s: the API server refused %v; the gate says %s: %s", kind, fields, refused, c.Status, c.Message)
			}
		})
	}
	for _, kind := range []string{"validating", "mutating"} {
		for fields, refused := range podWebhooks {
			agree(kind, fields, refused, refused)
		}
	}
	for _, fields := range laterWebhooks {
		agree("validating", fields, false, true)
	}
	for fields, want := range systemWebhooks {
		a.withWebhook("validating", fields, func() {
			refused, c := a.refusedResources(systemObjects), a.maintenance("--system")
			if (len(refused) > 0) != want || (c.Status == "False") != want || a.maintenance().Status != "True" {
				t.Errorf("%s: the API server refused %v; with --system the gate says %s: %s", fields, refused, c.Status, c.Message)
			}
		})
	}
	t.Logf("%d configurations compared", 2*len(podWebhooks)+len(laterWebhooks)+len(systemWebhooks))

	// These two are reported though the API server lets the pod through.
	for fields, want := range map[string]string{
		onPodCreation + ", failurePolicy: Ignore, timeoutSeconds: 16":             "has a timeout of 16 s and matches pods in reg; set timeoutSeconds: 15 or less",
		onPodCreation + `, matchConditions: [{name: never, expression: "false"}]`: "may match",
	} {
		a.withWebhook("validating", fields, func() {
			if refused, c := a.refusedResources(registryObjects), a.maintenance(); len(refused) > 0 || c.Status != "False" || !strings.Contains(c.Message, want) {
				t.Errorf("%s: the API server refused %v; the gate says %s: %s", fields, refused, c.Status, c.Message)
			}
		})
	}
}
