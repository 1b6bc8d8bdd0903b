package inject

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTheHookSeesTheNewConfig(t *testing.T) {
	out, _ := inject(t, rendered(t), Options{Hook: true})
	pod, check := podOf(t, out, "Job")
	equal(t, "args", strings.Join(check.Args, " "), "check /etc/docker/registry/config.yml --registry=distribution:2.8 --sidecar")
	equal(t, "containers", len(pod.Spec.Containers), 1)
	equal(t, "account", pod.Spec.ServiceAccountName, "images")
	equal(t, "labels", pod.Labels, map[string]string{"azure.workload.identity/use": "true"})
	equal(t, "annotations", pod.Annotations, map[string]string{
		"iam.amazonaws.com/role": "images", "sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled",
	})
	equal(t, "anti-affinity", pod.Spec.Affinity.PodAntiAffinity, nil)
	equal(t, "the container whose limit is read", check.Env[1].ValueFrom.ResourceFieldRef.ContainerName, "")
	var kept []string
	for _, c := range pod.Spec.InitContainers {
		kept = append(kept, c.Name)
	}
	for _, v := range pod.Spec.Volumes {
		kept = append(kept, v.Name)
	}
	equal(t, "init containers and volumes", strings.Join(kept, " "), "fetch render templates keys scratch config")

	secrets, configMaps := objects(t, out, secretKind), objects(t, out, configMapKind)
	if len(secrets) != 2 || len(configMaps) != 2 {
		t.Fatalf("want one copy of each:\n%s", out)
	}
	equal(t, "the Secret's copy", content(secrets[1]), content(secrets[0]))
	equal(t, "the ConfigMap's copy", content(configMaps[1]), content(configMaps[0]))
	var names []string
	for i, o := range []object{secrets[1], configMaps[1], objects(t, out, "Job")[1]} {
		h, err := o.header()
		must(t, err)
		names = append(names, h.Metadata.Name)
		equal(t, "namespace", h.Metadata.Namespace, "images")
		equal(t, "events", h.Metadata.Annotations[helmHook], "pre-upgrade")
		equal(t, "weight", h.Metadata.Annotations["helm.sh/hook-weight"], []string{"99", "99", "100"}[i])
	}
	equal(t, "what the hook refers to", referred(&pod.Spec), []string{"made-elsewhere", names[0], names[1], names[0]})
	pod, _ = podOf(t, out, "Deployment")
	equal(t, "what the registry's pod refers to", referred(&pod.Spec), []string{"made-elsewhere", "keys", "made-elsewhere", "keys", "templates", "keys"})
}

func referred(pod *corev1.PodSpec) (names []string) {
	for _, ref := range references(pod) {
		names = append(names, *ref.name)
	}
	return names
}

func TestTheHookIsLeftOutWhereItCannotHaveTheVolume(t *testing.T) {
	const claims = `---
{kind: PersistentVolumeClaim, metadata: {name: one}, spec: {accessModes: [ReadWriteOnce]}}
---
{kind: PersistentVolumeClaim, metadata: {name: many}, spec: {accessModes: [ReadWriteMany]}}`
	for volume, want := range map[string]bool{
		"name: v, emptyDir: {}":                             true,
		"name: v, persistentVolumeClaim: {claimName: many}": true,
		"name: v, persistentVolumeClaim: {claimName: one}":  false,
		"name: v, persistentVolumeClaim: {claimName: else}": false,
		"name: v, hostPath: {path: /images}":                false,
		"name: not-a-claim-template, emptyDir: {}":          false,
	} {
		in := deployment(`image: "registry:3", `+mount("/var/lib/registry"), "volumes: [{"+volume+"}],") + claims
		out, warnings := inject(t, in, Options{Hook: true})
		equal(t, "a hook with "+volume, strings.Contains(out, "kind: Job"), want)
		equal(t, "a warning with "+volume, strings.Contains(warnings, "the hook is left out"), !want)
	}
}

func TestTheHookIsLeftOutIfTheRegistryWritesItsOwnConfig(t *testing.T) {
	in := deployment(`image: "registry:3", command: [sh, -c, "render >/c/c.yml && registry serve /c/c.yml"], `+mount("/c"), "volumes: [{name: v, emptyDir: {}}],")
	if out, warnings := inject(t, in, Options{Hook: true}); strings.Contains(out, "kind: Job") || !strings.Contains(warnings, "no init container writes") {
		t.Errorf("got %s\n%s", warnings, out)
	}
}

func TestTheHookWarnsOutsideHelm4(t *testing.T) {
	_, warnings := inject(t, rendered(t), Options{Hook: true})
	if !strings.Contains(warnings, "needs Helm 4") {
		t.Errorf("got %q", warnings)
	}
	_, warnings = inject(t, "{metadata: {annotations: {"+helm4Mark+": a.yaml}}}\n---\n"+rendered(t), Options{Hook: true})
	equal(t, "under Helm 4", warnings, "")
}

func TestLongNamesStayValidAndApart(t *testing.T) {
	long := strings.Repeat("a", 70)
	if a, b := shorten(long+"1", "-x"), shorten(long+"2", "-x"); len(a) != 63 || a == b {
		t.Errorf("got %s and %s", a, b)
	}
}
