package inject

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	helmHook = "helm.sh/hook"
	// hookMark is the annotation on what --hook has added.
	hookMark = "registry-gate/hook"
)

var (
	// identityLabel matches the only labels that the hook's pod keeps: with others, a Service might select it.
	identityLabel = regexp.MustCompile(`^(azure\.workload\.identity/|aadpodidbinding$)`)
	// containerAnnotation matches annotations about containers that the hook's pod lacks.
	containerAnnotation = regexp.MustCompile(`^(container\.apparmor\.|kubectl\.kubernetes\.io/|prometheus\.io/)`)
)

// hook returns the manifests of a Job that checks the new config before Helm changes anything.
// It runs on upgrades only, since on an install the pod's account and claims do not exist yet.
func (g *gate) hook(w *workload, s *stream, warn warnFunc) (manifests [][]byte, err error) {
	namespace, pod := w.Metadata.Namespace, g.checkPod()
	obstacle, err := unsharedVolume(pod, namespace, s)
	if obstacle != "" || err != nil {
		warn("the hook is left out, as it cannot share volume %q; the gate in the pod decides alone", obstacle)
		return nil, err
	}
	if g.configIsUnwritten(pod) {
		warn("the hook is left out, as no init container writes the config; the gate in the pod decides alone")
		return nil, nil
	}
	name := shorten(w.Metadata.Name, "-gate-check")
	add := func(apiVersion, kind string, meta metav1.ObjectMeta, rest object) error {
		rest["apiVersion"], rest["kind"], rest["metadata"] = encode(apiVersion), encode(kind), encode(meta)
		text, err := toYAML(rest)
		manifests = append(manifests, text)
		return err
	}

	// The release's own ConfigMaps and Secrets still hold the old config while the hook runs.
	copied := map[string]bool{}
	for _, ref := range references(pod) {
		source, err := s.find(ref.kind, namespace, *ref.name)
		if err != nil {
			return nil, err
		}
		if source == nil || string(source["type"]) == string(encode(corev1.SecretTypeServiceAccountToken)) {
			continue
		}
		// With the content in its name, no kubelet can serve an earlier copy from its cache.
		*ref.name = name + "-" + digest(slices.Concat([]byte(ref.kind+"/"+*ref.name), encode(content(source))))
		if !copied[*ref.name] {
			copied[*ref.name] = true
			if err := add("v1", ref.kind, hookMeta(*ref.name, namespace, "99"), content(source)); err != nil {
				return nil, err
			}
		}
	}

	// The weight puts it after the chart's own hooks, which may create Secrets that it needs.
	meta := hookMeta(name, namespace, "100")
	meta.Annotations["helm.sh/hook-output-log-policy"] = "hook-failed"
	err = add("batch/v1", "Job", meta, object{"spec": encode(object{
		"backoffLimit": encode(0), "activeDeadlineSeconds": encode(240), "ttlSecondsAfterFinished": encode(86400),
		"template": encode(corev1.PodTemplateSpec{ObjectMeta: g.checkPodMeta(), Spec: *pod}),
	})})
	return manifests, err
}

// configIsUnwritten reports whether the config is on an emptyDir that nothing in the hook's pod would fill.
func (g *gate) configIsUnwritten(pod *corev1.PodSpec) bool {
	var holder corev1.VolumeMount
	for _, m := range g.base.VolumeMounts {
		if within(g.base.Args[0], m.MountPath) && len(m.MountPath) > len(holder.MountPath) {
			holder = m
		}
	}
	return volume(pod, holder.Name).EmptyDir != nil && !slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == holder.Name && !m.ReadOnly })
	})
}

// hookMeta leaves a failed Job in place, as evidence.
func hookMeta(name, namespace, weight string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: namespace, Annotations: map[string]string{
		hookMark: "true", helmHook: "pre-upgrade", "helm.sh/hook-weight": weight,
		"helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded",
	}}
}

// shorten keeps a Job's name within a label's 63 characters, and unique.
func shorten(name, suffix string) string {
	if room := 63 - len(suffix); len(name) > room {
		tail := "-" + digest([]byte(name))
		name = strings.TrimRight(strings.ToValidUTF8(name[:room-len(tail)], ""), ".-") + tail
	}
	return name + suffix
}

func (g *gate) checkPodMeta() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Labels: maps.Clone(g.pod.Labels), Annotations: map[string]string{}}
	maps.DeleteFunc(meta.Labels, func(key, _ string) bool { return !identityLabel.MatchString(key) })
	maps.Copy(meta.Annotations, g.pod.Annotations)
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool { return containerAnnotation.MatchString(key) })
	// A mesh's or Vault's sidecar would keep the Job from ending.
	meta.Annotations["sidecar.istio.io/inject"], meta.Annotations["linkerd.io/inject"] = "false", "disabled"
	if meta.Annotations["vault.hashicorp.com/agent-inject"] != "" {
		meta.Annotations["vault.hashicorp.com/agent-pre-populate-only"] = "true"
	}
	return meta
}

// checkPod is the registry's pod, cut down to what `check` needs in order to see what the registry will.
func (g *gate) checkPod() *corev1.PodSpec {
	pod := g.pod.Spec.DeepCopy()
	check := *g.base.DeepCopy()
	check.Args = append([]string{"check"}, check.Args...)
	pod.Containers, pod.RestartPolicy = []corev1.Container{check}, corev1.RestartPolicyNever
	for _, v := range g.volumes {
		pod.Volumes = append(pod.Volumes, *v.DeepCopy())
	}

	needed := map[string]bool{}
	need := func(c corev1.Container) {
		for _, m := range c.VolumeMounts {
			needed[m.Name] = true
		}
	}
	need(check)
	// From the last on, so that an init container which feeds another is kept too.
	var renderers []corev1.Container
	for _, c := range slices.Backward(pod.InitContainers) {
		if c.Name != g.registry && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return needed[m.Name] && !m.ReadOnly && volume(pod, m.Name).EmptyDir != nil
		}) {
			need(c)
			c.Ports = nil
			renderers = slices.Insert(renderers, 0, c)
		}
	}
	pod.InitContainers = renderers
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return !needed[v.Name] })
	readOwnResources(pod)

	// It may go where the registry may go, but need not keep apart from it, nor pass for it.
	if pod.Affinity != nil {
		pod.Affinity.PodAffinity, pod.Affinity.PodAntiAffinity = nil, nil
	}
	pod.TopologySpreadConstraints, pod.ReadinessGates, pod.Hostname, pod.Subdomain = nil, nil, "", ""
	return pod
}

// readOwnResources mends references to the resources of containers that the hook's pod lacks.
func readOwnResources(pod *corev1.PodSpec) {
	files := func(items []corev1.DownwardAPIVolumeFile) {
		for _, item := range items {
			if item.ResourceFieldRef != nil {
				item.ResourceFieldRef.ContainerName = gateName
			}
		}
	}
	for _, v := range pod.Volumes {
		if v.DownwardAPI != nil {
			files(v.DownwardAPI.Items)
		}
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, v := range c.Env {
			if v.ValueFrom != nil && v.ValueFrom.ResourceFieldRef != nil {
				v.ValueFrom.ResourceFieldRef.ContainerName = ""
			}
		}
	}
}

func volume(pod *corev1.PodSpec, name string) corev1.VolumeSource {
	for _, v := range pod.Volumes {
		if v.Name == name {
			return v.VolumeSource
		}
	}
	return corev1.VolumeSource{}
}

// unsharedVolume returns the name of a volume that a pod on another node could not have, or "".
func unsharedVolume(pod *corev1.PodSpec, namespace string, s *stream) (string, error) {
	for _, c := range slices.Concat(pod.Containers, pod.InitContainers) {
		for _, m := range c.VolumeMounts {
			// A StatefulSet's claims are not among the volumes.
			v := volume(pod, m.Name)
			shared := v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.EmptyDir != nil ||
				v.Ephemeral != nil || v.Image != nil || v.CSI != nil || v.NFS != nil || v.HostPath != nil && m.ReadOnly
			if v.PersistentVolumeClaim != nil {
				claim, err := s.find(claimKind, namespace, v.PersistentVolumeClaim.ClaimName)
				if err != nil {
					return "", err
				}
				var modes []corev1.PersistentVolumeAccessMode
				if err := claim.get(&modes, "spec", "accessModes"); err != nil {
					return "", fmt.Errorf("claim %q: %w", v.PersistentVolumeClaim.ClaimName, err)
				}
				shared = slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
			}
			if !shared {
				return m.Name, nil
			}
		}
	}
	return "", nil
}
