package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	secretKind    = "Secret"
	configMapKind = "ConfigMap"
	claimKind     = "PersistentVolumeClaim"
)

// reference is a place where a pod names a ConfigMap or a Secret.
type reference struct {
	kind string
	name *string
}

func references(pod *corev1.PodSpec) (all []reference) {
	secret := func(name *string) { all = append(all, reference{secretKind, name}) }
	configMap := func(name *string) { all = append(all, reference{configMapKind, name}) }
	for i := range pod.ImagePullSecrets {
		secret(&pod.ImagePullSecrets[i].Name)
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				secret(&from.SecretRef.Name)
			}
			if from.ConfigMapRef != nil {
				configMap(&from.ConfigMapRef.Name)
			}
		}
		for _, v := range c.Env {
			if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
				secret(&v.ValueFrom.SecretKeyRef.Name)
			}
			if v.ValueFrom != nil && v.ValueFrom.ConfigMapKeyRef != nil {
				configMap(&v.ValueFrom.ConfigMapKeyRef.Name)
			}
		}
	}
	for _, v := range pod.Volumes {
		switch {
		case v.Secret != nil:
			secret(&v.Secret.SecretName)
		case v.ConfigMap != nil:
			configMap(&v.ConfigMap.Name)
		case v.CSI != nil && v.CSI.NodePublishSecretRef != nil:
			secret(&v.CSI.NodePublishSecretRef.Name)
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if source.Secret != nil {
					secret(&source.Secret.Name)
				}
				if source.ConfigMap != nil {
					configMap(&source.ConfigMap.Name)
				}
			}
		}
	}
	return all
}
