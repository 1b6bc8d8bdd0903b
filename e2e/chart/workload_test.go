package chart

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const everything = s3 + `
replicaCount: 2
tls: {existingSecret: certificate}
service: {type: LoadBalancer, annotations: {a: b}}
ingress: {enabled: true, className: nginx, hosts: ["*.example.com"], tls: [{secretName: certificate}]}
persistence: {enabled: true, accessModes: [ReadWriteMany], storageClass: "-"}
serviceAccount: {annotations: {eks.amazonaws.com/role-arn: role}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}`

func TestLint(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		for _, values := range []string{"", everything, "kind: DaemonSet"} {
			if _, err := h.run(values, "lint", "--strict", chartPath, "--set=gate.image.repository=gate"); err != nil {
				t.Errorf("%s: %v", values, err)
			}
		}
	})
}

func TestDefaults(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render("")
		for _, o := range r.objects {
			if strings.Contains(o.Kind, "Role") {
				t.Errorf("the defaults need a %s", o.Kind)
			}
		}
		expect(t, "the ports", at(r.get("Service", "").tree, "spec", "ports"),
			`[{name: registry, port: 5000, targetPort: registry}, {name: probes, port: 5002, targetPort: probes}]`)
		spec := at(r.get("Deployment", "").tree, "spec")
		expect(t, "the strategy", at(spec, "strategy"), `{type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}`)
		spec = at(spec, "template", "spec")
		expect(t, "service links", at(spec, "enableServiceLinks"), "false")
		expect(t, "the token's mount", at(spec, "automountServiceAccountToken"), "false")
		expect(t, "the registry's restart policy", at(spec, "initContainers", 0, "restartPolicy"), "Always")
		expect(t, "the grace period", at(spec, "terminationGracePeriodSeconds"), "80")
		expect(t, "the gate's arguments", r.gate().Args, `[serve, /etc/distribution/config.yml, "--registry=distribution:3.1",
--require=push, --startup-timeout=0, --linger=15s, "--upstream=http://127.0.0.1:5003", "--front=:5000",
--shutdown-delay=10s, --shutdown-timeout=60s]`)
	})
}

func TestGateSeesWhatTheRegistrySees(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render(s3+`
extraVolumes: [{name: keys, secret: {secretName: keys}}]
extraVolumeMounts: [{name: keys, mountPath: /keys}]
securityContext: {runAsUser: 7}
httpSecret: {existingSecret: mine}`, "--set=registry.env.A=b", "--set=registry.envFrom[0].secretRef.name=c")
		registry := r.registry()
		expect(t, "the last mount", registry.VolumeMounts[2], `{name: keys, mountPath: /keys}`)
		for name, c := range map[string]container{"gate": r.gate(), "hook": r.hook().Spec.Containers[0]} {
			has := slices.Concat(c.Env, c.EnvFrom, c.VolumeMounts)
			for _, want := range slices.Concat(registry.Env, registry.EnvFrom, registry.VolumeMounts) {
				if !slices.ContainsFunc(has, func(got map[string]any) bool { return reflect.DeepEqual(got, want) }) {
					t.Errorf("the %s lacks %v", name, want)
				}
			}
			if !reflect.DeepEqual(c.SecurityContext, registry.SecurityContext) {
				t.Errorf("the %s runs as %v, the registry as %v", name, c.SecurityContext, registry.SecurityContext)
			}
		}
		if got := string(r.configOf(r.hook()).Data["config.yml"]); got != r.config() {
			t.Errorf("the hook checks\n%s\nthe registry gets\n%s", got, r.config())
		}
	})
}

func TestGateArguments(t *testing.T) {
	const running = "--running=http://r-registry-gate.ns.svc:5002"
	const hostPath = "\nextraVolumes: [{name: d, hostPath: {path: /d}}]\nextraVolumeMounts: [{name: d, mountPath: /var/lib/registry}]"
	eachHelm(t, func(t *testing.T, h helm) {
		for _, test := range []struct {
			values, argument string
			want             bool
		}{
			{s3, running, true},
			{s3, "--shared-uploads", false},
			{s3 + "\nreplicaCount: 2", "--shared-uploads", true},
			{s3 + "\ngate: {allowEmpty: true}", running, false},
			{"persistence: {enabled: true}", running, true},
			{"kind: Deployment" + hostPath, running, true},
			{"kind: DaemonSet" + hostPath, running, false},
			{"securityContext: {readOnlyRootFilesystem: false}", "--sidecar", true},
			{"registry: {image: {tag: 2.8.3}}", "--registry=distribution:2.8", true},
			{"registry: {image: {tag: 3.0.0}}", "--registry=distribution:3.0", true},
			{"gate: {registry: gitlab}", "--registry=gitlab", true},
			{"gate: {require: pull}", "--require=pull", true},
			{"tls: {existingSecret: c}", "--front-tls-cert=/etc/registry-gate/tls/tls.crt", true},
		} {
			if args := h.render(test.values).gate().Args; slices.Contains(args, test.argument) != test.want {
				t.Errorf("%s: has %s is not %t in %v", test.values, test.argument, test.want, args)
			}
		}
	})
}

func TestRegistryCommandGetsTheConfigOnce(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		const want = "[/bin/registry, serve, /etc/distribution/config.yml]"
		for _, command := range []string{"[/bin/registry]", "[/bin/registry, serve]", want} {
			c := h.render("registry: {command: " + command + "}").registry()
			expect(t, "the command line for "+command, slices.Concat(c.Command, c.Args), want)
		}
	})
}

func TestOptionalObjects(t *testing.T) {
	alerts, err := os.ReadFile(chartPath + "/files/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render(everything)
		expect(t, "the rules", at(r.get("PrometheusRule", "").tree, "spec"), string(alerts))
		expect(t, "the scraped port", at(r.get("ServiceMonitor", "").tree, "spec", "endpoints", 0, "port"), "probes")
		expect(t, "the monitor's label", r.get("ServiceMonitor", "").Metadata.Labels["release"], "prometheus")
		expect(t, "the ingress", at(r.get("Ingress", "").tree, "spec", "rules"), `[{host: "*.example.com", http: {paths: [
{path: /, pathType: Prefix, backend: {service: {name: r-registry-gate, port: {name: registry}}}}]}}]`)
		expect(t, "the public ports", at(r.get("Service", "-external").tree, "spec", "ports"), `[{name: registry, port: 5000, targetPort: registry}]`)
		expect(t, "the claim", at(r.get("PersistentVolumeClaim", "").tree, "spec"),
			`{accessModes: [ReadWriteMany], storageClassName: "", resources: {requests: {storage: 10Gi}}}`)
		expect(t, "the role", r.get("ServiceAccount", "").Metadata.Annotations["eks.amazonaws.com/role-arn"], "role")
		expect(t, "the budget", at(r.get("PodDisruptionBudget", "").tree, "spec", "maxUnavailable"), "1")
	})
}

func TestReadWriteOnceKeepsPodsOnOneNode(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		spec := at(h.render("persistence: {enabled: true}").get("Deployment", "").tree, "spec")
		term := at(spec, "template", "spec", "affinity", "podAffinity", "requiredDuringSchedulingIgnoredDuringExecution", 0)
		if at(term, "topologyKey") != "kubernetes.io/hostname" || !reflect.DeepEqual(at(term, "labelSelector"), at(spec, "selector")) {
			t.Errorf("the affinity is %v", term)
		}
	})
}

func TestDaemonSet(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render("kind: DaemonSet\ntolerations: [{operator: Exists}]")
		spec := at(r.get("DaemonSet", "").tree, "spec")
		expect(t, "the strategy", at(spec, "updateStrategy", "rollingUpdate"), `{maxSurge: 1, maxUnavailable: 0}`)
		expect(t, "the tolerations", at(spec, "template", "spec", "tolerations"), `[{operator: Exists}]`)
		if r.has("Deployment", "") || r.has("PodDisruptionBudget", "") || at(spec, "replicas") != nil {
			t.Error("parts of the Deployment remain")
		}
	})
}
