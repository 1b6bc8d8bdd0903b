//go:build linux

package cluster

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/e2e/harness"
)

func TestConstraintsUnderTheChartsAccount(t *testing.T) {
	t.Parallel()
	const host = "registry.example.com"
	n, backend := newNamespace(t), newNamespace(t)
	r := n.newRelease(helm4, values{
		"hook":        values{"mode": "never"},
		"gate":        values{"shutdownDelaySeconds": 0, "extraArgs": []string{"--constraints-interval=1s"}},
		"constraints": values{"enabled": true, "registryHosts": []string{host}},
	})
	t.Cleanup(r.uninstall)
	probes, client := "http://"+strings.Replace(r.install(), ":5000", ":5002", 1), n.httpClient(t)
	get := func(path string) string {
		t.Helper()
		response, err := client.Get(probes + path)
		harness.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s %s (%v)", path, response.Status, body, err)
		}
		return string(body)
	}
	await := func(kind, status, reason, words string) {
		t.Helper()
		eventually(t, kind+" to be "+reason, func() error {
			var report harness.GateStatus
			harness.Must(t, json.Unmarshal([]byte(get("/status")), &report))
			if c := report.Condition(kind); c.Status != status || c.Reason != reason || !strings.Contains(c.Message, words) || strings.Contains(c.Message, "there may be more") {
				return fmt.Errorf("it is %+v", c)
			}
			return nil
		})
		get("/ready")
		if metric := fmt.Sprintf("registry_gate_condition{status=%q,type=%q} 1", status, kind); !strings.Contains(get("/metrics"), metric) {
			t.Errorf("the metrics lack %s", metric)
		}
		if !strings.Contains(get("/"), reason) {
			t.Errorf("the page does not say %s", reason)
		}
	}
	await(maintenanceCondition, "True", "NoProblematicWebhooks", "")
	await("RolloutSafe", "True", "StrategySafe", "")
	if got := n.rightsOn("nodes", releaseName); got != "[]" {
		t.Errorf("on nodes the registry may %s", got)
	}

	// The webhook reaches this test's namespace alone.
	backend.apply(`{apiVersion: v1, kind: Service, metadata: {name: policy}, spec: {selector: {app: policy}, ports: [{port: 443}]}}`)
	n.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: policy.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: %s, name: policy}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, %[3]s}]}`, n.name, backend.name, onPodCreation))
	t.Cleanup(func() { n.kubectl("delete", "validatingwebhookconfiguration", n.name) })
	await(maintenanceCondition, "False", "ProblematicWebhooks", "policy.example.com")

	// No node takes these pods, so nothing tries to pull the image.
	backend.allowAnyPod()
	backend.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: policy}, spec: {replicas: 0, selector: {matchLabels: {app: policy}},
  template: {metadata: {labels: {app: policy}}, spec: {nodeSelector: {nowhere: "true"}, containers: [{name: policy, image: "` + host + `/policy:1"}]}}}}`)
	await(maintenanceCondition, "False", "RegistryDeadlock", host+"/policy:1")
	backend.kubectl("run", "policy", "--labels=app=policy", "--image="+host+"/policy:2", `--overrides={"spec": {"nodeSelector": {"nowhere": "true"}}}`)
	await(maintenanceCondition, "False", "RegistryDeadlock", host+"/policy:2")

	n.kubectl("patch", "deployment", releaseName, `--patch={"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}`)
	await("RolloutSafe", "False", "PassesWithoutReadyPod", "")

	printed := n.kubectl("exec", "deployment/"+releaseName, "--", "registry-gate", "constraints", "--workload=deploy/"+releaseName, "--registry-host="+host)
	if !strings.HasPrefix(printed, maintenanceCondition+": False (RegistryDeadlock)\n") {
		t.Errorf("in the pod, the command printed:\n%s", printed)
	}

	n.kubectl("delete", "clusterrolebinding", n.name+":"+releaseName+":constraints")
	await(maintenanceCondition, "Unknown", "Forbidden", `cannot list resource "validatingwebhookconfigurations"`)
}
