package constraints

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/registrygate/registry-gate/internal/kube"
)

// hosts are the names of the registry.
type hosts []string

// imageIn returns an image of the pods that comes from the registry, or "".
func (h hosts) imageIn(specs []corev1.PodSpec) string {
	for _, spec := range specs {
		for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			from := canonicalHost(imageHost(container.Image))
			if slices.ContainsFunc(h, func(host string) bool { return canonicalHost(host) == from }) {
				return container.Image
			}
		}
	}
	return ""
}

// imageHost follows the container runtimes: the first part of a name is a host only if it looks like one.
func imageHost(image string) string {
	first, _, ok := strings.Cut(image, "/")
	if ok && (strings.ContainsAny(first, ".:") || first == "localhost" || first != strings.ToLower(first)) {
		return first
	}
	return "docker.io"
}

func canonicalHost(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}

func specsOf(pods []corev1.Pod) []corev1.PodSpec {
	specs := make([]corev1.PodSpec, len(pods))
	for i, pod := range pods {
		specs[i] = pod.Spec
	}
	return specs
}

// backendOf returns the pods behind a webhook's Service. With an error, it returns those that it found.
func backendOf(ctx context.Context, client *kube.Client, ref *admissionv1.ServiceReference) ([]corev1.PodSpec, error) {
	var service corev1.Service
	err := client.Get(ctx, kube.Resource{Name: "services", Namespace: ref.Namespace}, ref.Name, &service)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil || len(service.Spec.Selector) == 0 {
		return nil, err
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	pods, err := listPods(ctx, client, ref.Namespace, selector)
	if err != nil || len(pods) > 0 {
		return specsOf(pods), err
	}
	// With no pod left, the deadlock may already have closed. The templates tell what would be pulled.
	workloads, err := listWorkloads(ctx, client, ref.Namespace)
	var specs []corev1.PodSpec
	for _, w := range workloads {
		if selector.Matches(labels.Set(w.template.Labels)) {
			specs = append(specs, w.template.Spec)
		}
	}
	return specs, err
}
