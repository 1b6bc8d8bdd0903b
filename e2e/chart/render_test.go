// Package chart tests what the chart renders, on Helm 3 and Helm 4, without a cluster.
package chart

import (
	"bytes"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/registrygate/registry-gate/e2e/harness"
)

const chartPath = "../../charts/registry-gate"

// s3 is the values of a registry on S3, with keys of its own.
const s3 = `registry: {config: {storage: {s3: {bucket: images, region: eu-west-1, accesskey: id, secretkey: key}}}}`

type helm struct {
	t    *testing.T
	path string
}

func eachHelm(t *testing.T, test func(t *testing.T, h helm)) {
	t.Parallel()
	for _, version := range []string{"helm3", "helm4"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, helm{t, harness.Tool(t, version+"/bin/helm")})
		})
	}
}

// run gives Helm the values on standard input. On failure the error holds its output.
func (h helm) run(values string, args ...string) (string, error) {
	cmd := exec.Command(h.path, append(args, "--values=-")...)
	cmd.Env = []string{"HOME=" + h.t.TempDir()}
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(values), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%w: %s%s", err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (h helm) template(values string, flags ...string) (string, error) {
	return h.run(values, append([]string{"template", "r", chartPath, "--namespace=ns", "--set=gate.image.repository=gate"}, flags...)...)
}

func (h helm) render(values string, flags ...string) release {
	h.t.Helper()
	text, err := h.template(values, flags...)
	if err != nil {
		h.t.Fatal(err)
	}
	r := release{t: h.t}
	for document := range strings.SplitSeq("\n"+text, "\n---") {
		var o object
		var tree map[string]any
		// Strict decoding refuses a key that is written twice.
		if err := yaml.UnmarshalStrict([]byte(document), &tree); err != nil {
			h.t.Fatalf("%v in\n%s", err, document)
		}
		if err := yaml.Unmarshal([]byte(document), &o); err != nil {
			h.t.Fatalf("%v in\n%s", err, document)
		}
		if o.tree = tree; o.Kind != "" {
			r.objects = append(r.objects, o)
		}
	}
	return r
}

type release struct {
	t       *testing.T
	objects []object
}

type object struct {
	Kind     string
	Metadata metadata
	Data     map[string][]byte
	Spec     struct{ Template pod }

	tree map[string]any
}

type metadata struct {
	Name                string
	Labels, Annotations map[string]string
}

type pod struct {
	Metadata metadata
	Spec     struct {
		ServiceAccountName         string
		InitContainers, Containers []container
		Volumes                    []struct {
			Name   string
			Secret struct{ SecretName string }
		}
	}
}

type container struct {
	Image                      string
	Command, Args              []string
	Env, EnvFrom, VolumeMounts []map[string]any
	SecurityContext            map[string]any
}

// find returns the object of a kind whose name is the release's plus suffix.
func (r release) find(kind, suffix string) (object, bool) {
	i := slices.IndexFunc(r.objects, func(o object) bool {
		return o.Kind == kind && o.Metadata.Name == "r-registry-gate"+suffix
	})
	if i < 0 {
		return object{}, false
	}
	return r.objects[i], true
}

func (r release) has(kind, suffix string) bool {
	_, found := r.find(kind, suffix)
	return found
}

func (r release) get(kind, suffix string) object {
	r.t.Helper()
	o, found := r.find(kind, suffix)
	if !found {
		r.t.Fatalf("no %s r-registry-gate%s", kind, suffix)
	}
	return o
}

func (r release) pod() pod {
	if o, found := r.find("DaemonSet", ""); found {
		return o.Spec.Template
	}
	return r.get("Deployment", "").Spec.Template
}

func (r release) registry() container { return r.pod().Spec.InitContainers[0] }
func (r release) gate() container     { return r.pod().Spec.Containers[0] }
func (r release) hook() pod           { return r.get("Job", "-check").Spec.Template }

// configOf returns the Secret that a pod takes its config from.
func (r release) configOf(p pod) object {
	r.t.Helper()
	for _, volume := range p.Spec.Volumes {
		if volume.Name == "registry-config" {
			return r.get("Secret", strings.TrimPrefix(volume.Secret.SecretName, "r-registry-gate"))
		}
	}
	r.t.Fatal("the pod mounts no config")
	return object{}
}

func (r release) config() string { return string(r.configOf(r.pod()).Data["config.yml"]) }

// at walks down decoded YAML by keys and indices.
func at(tree any, path ...any) any {
	for _, step := range path {
		switch node := tree.(type) {
		case map[string]any:
			tree = node[step.(string)]
		case []any:
			tree = node[step.(int)]
		default:
			return nil
		}
	}
	return tree
}

func parse(t *testing.T, text string) any {
	t.Helper()
	var tree any
	if err := yaml.Unmarshal([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	return tree
}

// expect compares got with the YAML in want.
func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	text, err := yaml.Marshal(got)
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(parse(t, string(text)), parse(t, want)) {
		t.Errorf("%s is\n%swant %s", what, text, want)
	}
}
