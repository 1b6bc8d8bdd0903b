package inject

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/kube/rollout"
)

// checksumMark is the pod annotation that says the gate was injected. It follows the config, since
// a changed ConfigMap alone starts no new pod, and so no gate would judge it.
const checksumMark = "registry-gate/checksum"

var inTemplate = []string{"spec", "template"}

// templatePaths says where each kind that keeps pods running has their template. A Job with a gate would never end.
var templatePaths = map[string][]string{
	"Pod": nil, "Deployment": inTemplate, "StatefulSet": inTemplate, "DaemonSet": inTemplate, "ReplicaSet": inTemplate,
	"ReplicationController": inTemplate, "DeploymentConfig": inTemplate, "Rollout": inTemplate,
}

// workload is a manifest that runs pods.
type workload struct {
	header
	manifest object
	// running are the pod's containers and native sidecars, with only what tells a registry.
	running []program
}

// program is what a container runs.
type program struct {
	Name          string   `json:"name"`
	Image         string   `json:"image"`
	Command       []string `json:"command"`
	Args          []string `json:"args"`
	RestartPolicy string   `json:"restartPolicy"`
}

// asWorkload returns nil for any other manifest, and for a Helm hook or test.
func asWorkload(manifest object) (*workload, error) {
	var kind string
	_ = manifest.get(&kind, "kind") // without a kind it is no workload
	if _, ok := templatePaths[kind]; !ok {
		return nil, nil
	}
	h, err := manifest.header()
	if err != nil || h.Metadata.Annotations[helmHook] != "" {
		return nil, err
	}
	w := &workload{header: h, manifest: manifest}
	var pod struct {
		Containers     []program `json:"containers"`
		InitContainers []program `json:"initContainers"`
	}
	if err := manifest.get(&pod, w.path("spec")...); err != nil {
		return nil, fmt.Errorf("%s: %w", w, err)
	}
	w.running = slices.Concat(pod.Containers, slices.DeleteFunc(pod.InitContainers, func(p program) bool { return p.RestartPolicy != "Always" }))
	return w, nil
}

func (w *workload) String() string {
	return strings.ToLower(w.Kind) + "/" + strings.Trim(fmt.Sprintf("%q", w.Metadata.Name), `"`)
}

// path leads to a field of the pod's template.
func (w *workload) path(field ...string) []string { return slices.Concat(templatePaths[w.Kind], field) }

// findRegistry returns the name of the registry's container, or "".
func (w *workload) findRegistry(isRegistry func(program) bool) (string, error) {
	var names []string
	for _, p := range w.running {
		if p.Name != gateName && isRegistry(p) {
			names = append(names, p.Name)
		}
	}
	if len(names) > 1 {
		return "", fmt.Errorf("the containers %q all look like registries: choose one with --container", names)
	}
	return strings.Join(names, ""), nil
}

// hasOwnGate tells a gate that someone wrote by hand, or the project's chart, from one that an earlier run added.
func (w *workload) hasOwnGate() bool {
	var mark json.RawMessage
	_ = w.manifest.get(&mark, w.path("metadata", "annotations", checksumMark)...)
	return mark == nil && slices.ContainsFunc(w.running, func(p program) bool {
		name, _ := splitImage(p.Image)
		return p.Name == gateName || name == gateName || slices.Contains(p.Args, "--linger="+linger)
	})
}

// template returns the pod's template without what an earlier run added.
func (w *workload) template() (*corev1.PodTemplateSpec, error) {
	pod := new(corev1.PodTemplateSpec)
	if err := w.manifest.get(pod, w.path()...); err != nil {
		return nil, err
	}
	pod.Spec.Containers = slices.DeleteFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == gateName })
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == caVolume })
	delete(pod.Annotations, checksumMark)
	return pod, nil
}

// add puts the gate and its volumes into the manifest, in place of an earlier run's.
func (w *workload) add(gate corev1.Container, volumes []corev1.Volume, checksum string) (err error) {
	if err := replaceNamed(w, "containers", gateName, []corev1.Container{gate}); err != nil {
		return err
	}
	if err := replaceNamed(w, "volumes", caVolume, volumes); err != nil {
		return err
	}
	w.manifest, err = w.manifest.with(encode(checksum), w.path("metadata", "annotations", checksumMark)...)
	return err
}

// replaceNamed drops the entry with this name from a list of the pod's, and appends added.
func replaceNamed[T corev1.Container | corev1.Volume](w *workload, list, name string, added []T) (err error) {
	var entries []object
	if err := w.manifest.get(&entries, w.path("spec", list)...); err != nil {
		return err
	}
	if len(entries)+len(added) == 0 {
		return nil
	}
	kept := []json.RawMessage{}
	for _, entry := range entries {
		if string(entry["name"]) != string(encode(name)) {
			kept = append(kept, encode(entry))
		}
	}
	for _, entry := range added {
		kept = append(kept, encode(entry))
	}
	w.manifest, err = w.manifest.with(encode(kept), w.path("spec", list)...)
	return err
}

// rolloutProblem returns why Helm could pass a bad upgrade, or catch it only after an outage; else "".
func (w *workload) rolloutProblem() string {
	var verdict rollout.Verdict
	// A spec that cannot be read is left for the API server to refuse.
	switch w.Kind {
	case "Deployment":
		var spec appsv1.DeploymentSpec
		_ = w.manifest.get(&spec, "spec")
		verdict = rollout.Deployment(spec)
	case "StatefulSet":
		var spec appsv1.StatefulSetSpec
		_ = w.manifest.get(&spec, "spec")
		if verdict = rollout.StatefulSet(spec); verdict.Status == health.True && spec.PodManagementPolicy != appsv1.ParallelPodManagement {
			return "after a rollback, a StatefulSet keeps a pod that never turned Ready until you delete it; set podManagementPolicy: Parallel"
		}
	case "DaemonSet":
		// A manifest does not say how many nodes there are. With many, only what is wrong on any cluster is reported.
		const nodes = 100
		var spec appsv1.DaemonSetSpec
		_ = w.manifest.get(&spec, "spec")
		verdict = rollout.DaemonSet(spec.UpdateStrategy, nodes)
	}
	if verdict.Status != health.False {
		return ""
	}
	return verdict.Message
}
