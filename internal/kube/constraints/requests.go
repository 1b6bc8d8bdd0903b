package constraints

import (
	"context"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/registrygate/registry-gate/internal/kube"
)

const (
	create = admissionv1.Create
	update = admissionv1.Update
)

// labelSource returns the labels of each of some objects. With an error, it returns those that it knows.
type labelSource func() ([]labels.Set, error)

func known(sets ...labels.Set) labelSource {
	return func() ([]labels.Set, error) { return sets, nil }
}

// request is a kind of write that must pass admission.
type request struct {
	operation admissionv1.OperationType
	group     string
	// resource may name a subresource: "pods/status".
	resource string
	// namespace is empty for nodes.
	namespace       string
	namespaceLabels labelSource
	objectLabels    labelSource
}

// target is a resource in a namespace, from which requests are made.
type target request

func (t target) of(group, resource string, objects labelSource) target {
	t.group, t.resource, t.objectLabels = group, resource, objects
	return t
}

func (t target) request(operation admissionv1.OperationType, subresource string) request {
	t.operation = operation
	t.resource += subresource
	return request(t)
}

// writes are creating the object, changing it and reporting its status.
func (t target) writes() []request {
	return []request{t.request(create, ""), t.request(update, ""), t.request(update, "/status")}
}

// podWrites take a pod from its creation to Ready. The scheduler's Binding carries none of the pod's labels.
func (t target) podWrites(pods labelSource) []request {
	return append(t.of("", "pods", pods).writes(), t.of("", "pods", known(nil)).request(create, "/binding"))
}

func inNamespace(ctx context.Context, client *kube.Client, name string) target {
	return target{namespace: name, namespaceLabels: sync.OnceValues(func() ([]labels.Set, error) {
		var namespace corev1.Namespace
		if err := client.Get(ctx, kube.Resource{Name: "namespaces"}, name, &namespace); err != nil {
			return nil, err
		}
		return []labels.Set{namespace.Labels}, nil
	})}
}

// registryRequests are the writes that bring the registry's pods back.
func registryRequests(namespace target, w *workload, pods []corev1.Pod) []request {
	fresh := w.newPodLabels(pods)
	all := []labels.Set{fresh}
	for _, pod := range pods {
		all = append(all, pod.Labels)
	}
	requests := namespace.podWrites(known(all...))
	requests = append(requests, namespace.of(appsv1.GroupName, w.resource, known(w.meta.Labels)).writes()...)
	if w.resource == deployments {
		return append(requests, namespace.of(appsv1.GroupName, "replicasets", known(fresh)).writes()...)
	}
	// A revision has the template's labels and a hash, whose key depends on the controller.
	hashKey := appsv1.ControllerRevisionHashLabelKey
	if w.resource == statefulSets {
		hashKey = "controller.kubernetes.io/hash"
	}
	revision := labels.Merge(w.template.Labels, labels.Set{hashKey: fresh[appsv1.ControllerRevisionHashLabelKey]})
	revisions := namespace.of(appsv1.GroupName, "controllerrevisions", known(revision))
	return append(requests, revisions.request(create, ""), revisions.request(update, ""))
}

// systemRequests are the writes that a new node needs before it can run anything.
func systemRequests(ctx context.Context, client *kube.Client) []request {
	listed := func(t target, group, resource string) target {
		return t.of(group, resource, listLabels(ctx, client, kube.Resource{Group: group, Name: resource, Namespace: t.namespace}))
	}
	system := inNamespace(ctx, client, metav1.NamespaceSystem)
	requests := system.podWrites(listed(system, "", "pods").objectLabels)
	for _, resource := range []string{deployments, "replicasets", daemonSets, statefulSets} {
		requests = append(requests, listed(system, appsv1.GroupName, resource).writes()...)
	}
	requests = append(requests, listed(target{}, "", "nodes").writes()...)
	// Nodes send heartbeats through leases in the one, and controllers elect leaders in the other.
	for _, namespace := range []target{inNamespace(ctx, client, corev1.NamespaceNodeLease), system} {
		leases := listed(namespace, "coordination.k8s.io", "leases")
		requests = append(requests, leases.request(create, ""), leases.request(update, ""))
	}
	return requests
}

// listLabels reads a collection's labels when they are first asked for. An empty collection counts as
// one object without labels.
func listLabels(ctx context.Context, client *kube.Client, r kube.Resource) labelSource {
	return sync.OnceValues(func() ([]labels.Set, error) {
		var sets []labels.Set
		_, err := kube.List(ctx, client, r, func(page *metav1.PartialObjectMetadataList) {
			for _, object := range page.Items {
				sets = append(sets, object.Labels)
			}
		})
		if err == nil && len(sets) == 0 {
			sets = []labels.Set{nil}
		}
		return sets, err
	})
}
