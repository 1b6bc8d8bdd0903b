package inject

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/registrygate/registry-gate/internal/dialect"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rendered(t testing.TB) string {
	text, err := os.ReadFile("testdata/rendered.yaml")
	must(t, err)
	return string(text)
}

// deployment has one container, named c unless its fields say otherwise. more are the pod's other fields.
func deployment(container, more string) string {
	return fmt.Sprintf("{kind: Deployment, metadata: {name: d}, spec: {template: {spec: {%s containers: [{name: c, %s}]}}}}\n", more, container)
}

func mount(path string) string { return fmt.Sprintf("volumeMounts: [{name: v, mountPath: %q}]", path) }

const asRoot = "securityContext: {runAsUser: 0},"

// inject also holds every result to the rule that a second run changes nothing.
func inject(t testing.TB, manifests string, o Options) (result, warnings string) {
	t.Helper()
	o.Image = "gate:1"
	once, said, err := Run(strings.NewReader(manifests), o)
	must(t, err)
	twice, _, err := Run(bytes.NewReader(once), o)
	must(t, err)
	if !bytes.Equal(once, twice) {
		t.Fatalf("a second run changed\n%s\nto\n%s", once, twice)
	}
	return string(once), strings.Join(said, "\n")
}

func objects(t testing.TB, manifests, kind string) (found []object) {
	t.Helper()
	s, err := readStream(strings.NewReader(manifests))
	must(t, err)
	for _, d := range s.documents {
		if d.Kind == kind {
			o, err := d.object()
			must(t, err)
			found = append(found, o)
		}
	}
	return found
}

// podOf returns the pod of the last manifest of a kind, and the gate in it.
func podOf(t testing.TB, manifests, kind string) (pod corev1.PodTemplateSpec, gate corev1.Container) {
	t.Helper()
	all := objects(t, manifests, kind)
	must(t, all[len(all)-1].get(&pod, inTemplate...))
	if gate = pod.Spec.Containers[len(pod.Spec.Containers)-1]; gate.Name != gateName {
		t.Fatalf("no gate in:\n%s", manifests)
	}
	return pod, gate
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestTheGateSharesWhatTheRegistryHas(t *testing.T) {
	out, warnings := inject(t, rendered(t), Options{})
	pod, gate := podOf(t, out, "Deployment")
	registry := pod.Spec.Containers[0]
	equal(t, "warnings", warnings, "")
	equal(t, "args", strings.Join(gate.Args, " "),
		"serve /etc/docker/registry/config.yml --registry=distribution:2.8 --sidecar --startup-timeout=0 --linger=15s --listen=:5003")
	equal(t, "variables but for PATH", string(encode(gate.Env)), string(encode(registry.Env[1:])))
	equal(t, "envFrom", gate.EnvFrom, registry.EnvFrom)
	equal(t, "mounts", gate.VolumeMounts, registry.VolumeMounts)
	equal(t, "security context", gate.SecurityContext, registry.SecurityContext)
	equal(t, "limits", string(encode(gate.Resources.Limits)), `{"memory":"256Mi"}`)
	equal(t, "startup probe", gate.StartupProbe.Exec.Command, []string{"registry-gate", "probe", "--listen=:5003"})
	equal(t, "readiness", string(encode(gate.ReadinessProbe.HTTPGet)), `{"path":"/ready","port":5003}`)
	equal(t, "liveness", string(encode(gate.LivenessProbe.HTTPGet)), `{"path":"/live","port":5003}`)
}

func TestNothingElseChanges(t *testing.T) {
	for _, in := range []string{rendered(t), strings.ReplaceAll(rendered(t), "\n", "\r\n"), "\uFEFF" + strings.TrimSpace(rendered(t))} {
		out, _ := inject(t, in, Options{})
		if before, _, _ := strings.Cut(in, "apiVersion: apps/v1"); !strings.HasPrefix(out, before) {
			t.Errorf("the start changed:\n%s", out)
		}
		if _, after, _ := strings.Cut(in, "claimName: disk}}"); !strings.HasSuffix(out, strings.TrimLeft(after, "\r\n")) {
			t.Errorf("the end changed:\n%s", out)
		}
		w := &workload{header: header{Kind: "Deployment"}, manifest: objects(t, out, "Deployment")[0]}
		must(t, replaceNamed[corev1.Container](w, "containers", gateName, nil))
		var annotations object
		must(t, w.manifest.get(&annotations, w.path("metadata", "annotations")...))
		delete(annotations, checksumMark)
		without, err := w.manifest.with(encode(annotations), w.path("metadata", "annotations")...)
		must(t, err)
		equal(t, "the Deployment without the gate", string(encode(without)), string(encode(objects(t, in, "Deployment")[0])))
		if !strings.Contains(out, "large: 9007199254740993") {
			t.Errorf("a large number was rounded:\n%s", out)
		}
	}
}

func TestAChangedConfigRollsThePods(t *testing.T) {
	checksum := func(from, to string) string {
		out, _ := inject(t, strings.Replace(rendered(t), from, to, 1), Options{})
		pod, _ := podOf(t, out, "Deployment")
		return pod.Annotations[checksumMark]
	}
	first := checksum("", "")
	if checksum("'first'", "second") == first || checksum("version: 0.1", "version: 0.2") == first {
		t.Error("a changed Secret or ConfigMap left the pod as it was")
	}
	equal(t, "after a change of comments", checksum("odd spacing", "other words"), first)
}

func TestVersionAndConfigAreFound(t *testing.T) {
	for _, c := range []struct {
		container     string
		o             Options
		args, warning string
	}{
		{container: `image: "registry:3.0.0", command: [/bin/registry, serve, /conf/a b.yml], ` + mount("/conf"), args: "/conf/a b.yml --registry=distribution:3.0"},
		{container: `image: "ghcr.io/distribution/distribution:3.1.1@sha256:00", ` + mount(configV3), args: configV3 + " --registry=distribution:3.1"},
		{container: `image: "registry:2", args: [/c/config.yaml], ` + mount("/c/"), args: "/c/config.yaml --registry=distribution:2.8"},
		{container: `image: "goharbor/registry-photon:v2.15.0", ` + mount(configHarbor), args: configHarbor + " --registry=distribution:2.8"},
		{container: `image: "cng/gitlab-container-registry:v4.37.0-gitlab", ` + mount("/etc/docker/registry/"), args: configV2 + " --registry=gitlab"},
		{container: `image: "registry:3", workingDir: /c, args: [serve, c.yml], ` + mount("/c"), args: "/c/c.yml"},
		{container: `image: "registry:3", args: [serve, "$(DIR)/c.yml"], env: [{name: DIR, value: /c}], ` + mount("/c"), args: "/c/c.yml"},
		{container: `image: "registry:3", args: [serve], env: [{name: REGISTRY_CONFIGURATION_PATH, value: /c/c.yml}], ` + mount("/c"), args: "/c/c.yml"},
		{
			container: `image: own, command: [sh, -ec, "# serve it\nsleep 1; exec registry serve \"${F}\""], env: [{name: F, value: /c/f}], ` + mount("/c"),
			o:         Options{Dialect: dialect.V30}, args: "/c/f --registry=distribution:3.0",
		},
		{container: `image: own, ` + mount("/etc/docker/registry"), o: Options{Container: "c", Dialect: dialect.V28}, args: configV2},
		{container: `image: "registry:3", ` + mount("/c"), o: Options{Config: "/c/x", Dialect: dialect.GitLab}, args: "/c/x --registry=gitlab"},

		{container: `image: "registry:3"`, args: "--stock-config --registry=distribution:3.1"},
		{container: `image: "registry:3", ` + mount("/etc/dist"), args: "--stock-config"},
		// The image's own argument beats the variable.
		{container: `image: "registry:3", env: [{name: REGISTRY_CONFIGURATION_PATH, value: /c/c.yml}], ` + mount("/c"), args: "--stock-config"},
		{container: `image: "registry:3", ` + mount("/etc/docker/registry"), args: "--stock-config", warning: "not the mounted"},
		{container: `image: "registry:3", args: [serve, /baked.yml]`, args: "--stock-config", warning: "mounts no config"},
		{container: `image: "registry:3", livenessProbe: {httpGet: {path: /debug/health, port: 5001}}`, args: "--stock-config", warning: "liveness probe"},
	} {
		out, warnings := inject(t, deployment(c.container, asRoot), c.o)
		_, gate := podOf(t, out, "Deployment")
		if args := strings.Join(gate.Args, " "); !strings.HasPrefix(args, "serve "+c.args+" ") {
			t.Errorf("%s: got %s, want %s", c.container, args, c.args)
		}
		if !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: warned %q, want %q", c.container, warnings, c.warning)
		}
	}
}

func TestEveryKindOfWorkload(t *testing.T) {
	const pod = `{containers: [{name: app, image: app}], initContainers: [{name: r, image: "registry:3", restartPolicy: Always}]}`
	for _, in := range []string{
		"{kind: Pod, spec: " + pod + "}",
		"--- {kind: StatefulSet, spec: {template: {spec: " + pod + "}}}",
		"{kind: List, items: [{kind: Service}, {kind: DaemonSet, spec: {template: {spec: " + pod + "}}}]}",
		`{"kind": "Rollout", "spec": {"template": {"metadata": null, "spec": {"containers": [{"name": "r", "image": "registry:3"}]}}}}`,
	} {
		out, _ := inject(t, in+"\n---\n"+in, Options{})
		equal(t, "gates in "+in, strings.Count(out, "image: gate:1"), 2)
	}
}

func TestASecondRunFollowsItsFlagsButSparesOtherGates(t *testing.T) {
	o := Options{}
	must(t, o.SetCA("secret/ca"))
	first, _ := inject(t, rendered(t), o)
	second, _ := inject(t, first, Options{})
	want, _ := inject(t, rendered(t), Options{})
	equal(t, "without --ca", second, want)

	own := deployment(`image: "registry:3"}, {name: gate, image: "ci/registry-gate:9"`, asRoot)
	out, warnings := inject(t, own, Options{Hook: true})
	if out != own || !strings.Contains(warnings, "gate of its own") {
		t.Errorf("got %s\n%s", warnings, out)
	}
}

func TestUserCAAndVariables(t *testing.T) {
	in := deployment(`image: "registry:3", env: [{name: A, value: old}], `+mount("/harbor_cust_cert/ca.crt"), "")
	if _, warnings := inject(t, in, Options{}); !strings.Contains(warnings, "--run-as-user") {
		t.Errorf("an unknown user gave %q", warnings)
	}
	var o Options
	must(t, o.SetUser("10:20"))
	must(t, o.SetCA("configmap/ca"))
	must(t, o.AddEnv("A=b=c"))
	out, warnings := inject(t, in, o)
	pod, gate := podOf(t, out, "Deployment")
	equal(t, "warnings", warnings, "")
	equal(t, "user", string(encode(gate.SecurityContext)), `{"runAsGroup":20,"runAsUser":10}`)
	equal(t, "variables", gate.Env, []corev1.EnvVar{
		{Name: "SSL_CERT_DIR", Value: "/etc/ssl/certs:/harbor_cust_cert:/etc/registry-gate/ca"}, {Name: "A", Value: "b=c"},
	})
	equal(t, "the CA's mount", gate.VolumeMounts[1].MountPath, "/etc/registry-gate/ca")
	equal(t, "the CA's volume", volume(&pod.Spec, gate.VolumeMounts[1].Name).ConfigMap.Name, "ca")
	equal(t, "the registry's user", pod.Spec.Containers[0].SecurityContext, nil)
}

func TestOtherWorkloadsAreSpared(t *testing.T) {
	other := "---\n{kind: Pod, metadata: {name: p}, spec: {containers: [{name: registry, image: IMAGE}]}}\n"
	for image, o := range map[string]Options{"apicurio:3": {}, "'registry:3'": {Workload: "Deployment/d"}} {
		other := strings.Replace(other, "IMAGE", image, 1)
		if out, _ := inject(t, deployment(`image: "registry:3"`, "")+other, o); !strings.HasSuffix(out, other) || !strings.Contains(out, "gate:1") {
			t.Errorf("got\n%s", out)
		}
	}
	if out, _ := inject(t, other, Options{Dialect: dialect.V31}); !strings.Contains(out, "gate:1") {
		t.Errorf("with nothing better in the stream, got\n%s", out)
	}
}

func TestMountsGiveHomeAndTrust(t *testing.T) {
	for path, want := range map[string]corev1.EnvVar{
		"/home/r/.aws/credentials": {Name: "HOME", Value: "/home/r"},
		"/root/.config/gcloud":     {Name: "HOME", Value: "/root"},
		"/etc/harbor/ssl/registry": {Name: "SSL_CERT_DIR", Value: "/etc/ssl/certs:/etc/harbor/ssl/registry"},
	} {
		out, _ := inject(t, deployment(`image: "registry:3", `+mount(path), ""), Options{})
		_, gate := podOf(t, out, "Deployment")
		equal(t, path, gate.Env, []corev1.EnvVar{want})
	}
}

func TestRolloutsThatDefeatAtomicAreNamed(t *testing.T) {
	for strategy, want := range map[string]string{
		"replicas: 2":                "podManagementPolicy",
		"strategy: {type: Recreate}": "Recreate",
		"strategy: {rollingUpdate: {maxUnavailable: 1}}": "Helm passes with no pod ready",
	} {
		in := strings.Replace(deployment(`image: "registry:3"`, asRoot), "spec: {", "spec: {"+strategy+", ", 1)
		if !strings.HasPrefix(strategy, "strategy") {
			in = strings.Replace(in, "Deployment", "StatefulSet", 1)
		}
		if _, warnings := inject(t, in, Options{}); !strings.Contains(warnings, want) {
			t.Errorf("%s: warned %q, want %q", strategy, warnings, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	registry := deployment(`image: "registry:3"`, "")
	for _, c := range []struct {
		in   string
		o    Options
		want string
	}{
		{in: "", want: "no registry found"},
		{in: deployment(`image: "confluentinc/cp-schema-registry:7"`, ""), want: "no registry found in deployment/d: name its container"},
		{in: deployment(`image: "registry:3", args: [garbage-collect, /c.yml]`, ""), want: "no registry found"},
		{in: strings.Replace(registry, "name: d", "annotations: {helm.sh/hook: test}", 1), want: "no registry found"},
		{in: registry, o: Options{Container: "x"}, want: `no container is named "x"`},
		{in: deployment(`image: "registry:3"}, {name: e, image: "registry:2"`, ""), want: `["c" "e"] all look like registries`},
		{in: deployment(`image: registry`, ""), want: `line 1: deployment/d: cannot tell the registry's version from the image "registry"`},
		{in: deployment(`image: "registry:2.7.1"`, ""), want: "--registry"},
		{in: deployment(`image: "registry:3.10"`, ""), want: "--registry"},
		{in: deployment(`image: "registry:3", args: [serve, "$(UNSET)"]`, ""), want: "--config"},
		{in: deployment(`image: "registry:3", command: [sh, -c, "export REGISTRY_STORAGE=s3; registry serve /c"]`, ""), want: "--ignore-script"},
		{in: deployment(`image: "registry:3", command: [sh, -c, ". /vault/env && exec registry serve /c"]`, ""), want: "--ignore-script"},
		{in: registry, o: Options{Workload: "deployment/x"}, want: `holds no "deployment/x"`},
		{in: deployment(`image: gitlab-container-registry`, ""), want: "gitlab has no stock one"},
		{in: registry, o: Options{Config: "/c.yml"}, want: "on no mount"},
		{in: deployment(`image: "registry:3", ports: [{containerPort: 9}]`, ""), o: Options{Port: 9}, want: `--port 9 belongs to container "c"`},
		{in: deployment(`image: "registry:3", env: [{name: A, value: 1}]`, ""), want: "the API server would refuse spec.template"},

		{in: registry + "---\na: b\n c: d\n", want: "line 4: not YAML"},
		{in: registry + "---\na: *hunter2\n", want: "line 2: the document is not YAML that Kubernetes can read: unknown anchor"},
		{in: registry + registry, want: "put a line of --- between manifests"},
		{in: registry + "...\nkind: Secret\n", want: "put a line of --- between manifests"},
		{in: "\xff\xfek\x00", want: "not UTF-8"},
		{in: strings.Repeat("#", maxStream+1), want: "limit of 64 MiB"},
		{in: strings.Repeat("---\n", maxDocuments+1), want: "limit of 100000"},
		{in: registry + strings.Repeat("#", maxDocument), want: "limit of 3 MiB"},
		{in: "kind: Pod\na: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 90) + "]", want: "aliases make it larger"},
		{in: strings.Repeat("[", 20000), want: "exceeded max depth"},
	} {
		out, _, err := Run(strings.NewReader(c.in), c.o)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") || out != nil {
			t.Errorf("%.200s: got %v, want %s", c.in, err, c.want)
		}
	}
}

func FuzzManifests(f *testing.F) {
	f.Add(rendered(f), true)
	f.Add(deployment(`image: "registry:3", command: [sh, -c, "registry serve $A"], env: [{name: A, value: /a}], `+mount("/a"), ""), false)
	f.Add(`{kind: List, items: [{kind: Pod, spec: {containers: [{name: registry, image: "registry:2", x: "\x85 \x7f"}]}}]}`, true)
	f.Fuzz(func(t *testing.T, in string, hook bool) {
		if _, _, err := Run(strings.NewReader(in), Options{Image: "gate:1", Hook: hook}); err != nil {
			return
		}
		out, _ := inject(t, in, Options{Hook: hook})
		before, err := readStream(strings.NewReader(in))
		must(t, err)
		if slices.ContainsFunc(before.documents, func(d *document) bool {
			return !d.mayHoldPods() && d.Metadata.Annotations[hookMark] == "" && !strings.Contains(out, string(d.text))
		}) {
			t.Fatalf("a document was changed:\n%s", out)
		}
	})
}
