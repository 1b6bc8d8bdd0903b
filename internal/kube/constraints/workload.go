package constraints

import (
	"context"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/rollout"
)

// workload is what Deployments, DaemonSets and StatefulSets have in common.
type workload struct {
	resource string
	meta     metav1.ObjectMeta
	selector *metav1.LabelSelector
	template corev1.PodTemplateSpec
	// generated are the labels that the controller adds to each pod, with values of the right form.
	generated labels.Set
	rollout   rollout.Verdict
}

func (w *workload) String() string {
	return strings.TrimSuffix(w.resource, "s") + "/" + w.meta.Name
}

func fromDeployment(d *appsv1.Deployment) *workload {
	return &workload{
		resource: deployments, meta: d.ObjectMeta, selector: d.Spec.Selector, template: d.Spec.Template,
		generated: labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: "0"},
		rollout:   rollout.Deployment(d.Spec),
	}
}

func fromDaemonSet(d *appsv1.DaemonSet) *workload {
	return &workload{
		resource: daemonSets, meta: d.ObjectMeta, selector: d.Spec.Selector, template: d.Spec.Template,
		generated: labels.Set{appsv1.ControllerRevisionHashLabelKey: "0", "pod-template-generation": "1"},
		rollout:   rollout.DaemonSet(d.Spec.UpdateStrategy, int(d.Status.DesiredNumberScheduled)),
	}
}

func fromStatefulSet(s *appsv1.StatefulSet) *workload {
	return &workload{
		resource: statefulSets, meta: s.ObjectMeta, selector: s.Spec.Selector, template: s.Spec.Template,
		generated: labels.Set{
			appsv1.ControllerRevisionHashLabelKey: s.Status.UpdateRevision,
			appsv1.StatefulSetPodNameLabel:        s.Name + "-0",
			appsv1.PodIndexLabel:                  "0",
		},
		rollout: rollout.StatefulSet(s.Spec),
	}
}

func getWorkload(ctx context.Context, client *kube.Client, namespace, kindAndName string) (*workload, error) {
	resource, name, err := parseWorkload(kindAndName)
	if err != nil {
		return nil, err
	}
	r := kube.Resource{Group: appsv1.GroupName, Name: resource, Namespace: namespace}
	switch resource {
	case deployments:
		var d appsv1.Deployment
		err = client.Get(ctx, r, name, &d)
		return fromDeployment(&d), err
	case daemonSets:
		var d appsv1.DaemonSet
		err = client.Get(ctx, r, name, &d)
		return fromDaemonSet(&d), err
	default:
		var s appsv1.StatefulSet
		err = client.Get(ctx, r, name, &s)
		return fromStatefulSet(&s), err
	}
}

// listWorkloads returns a namespace's Deployments, DaemonSets and StatefulSets.
func listWorkloads(ctx context.Context, client *kube.Client, namespace string) ([]*workload, error) {
	var all []*workload
	r := kube.Resource{Group: appsv1.GroupName, Name: deployments, Namespace: namespace}
	if _, err := kube.List(ctx, client, r, func(page *appsv1.DeploymentList) {
		for i := range page.Items {
			all = append(all, fromDeployment(&page.Items[i]))
		}
	}); err != nil {
		return all, err
	}
	r.Name = daemonSets
	if _, err := kube.List(ctx, client, r, func(page *appsv1.DaemonSetList) {
		for i := range page.Items {
			all = append(all, fromDaemonSet(&page.Items[i]))
		}
	}); err != nil {
		return all, err
	}
	r.Name = statefulSets
	_, err := kube.List(ctx, client, r, func(page *appsv1.StatefulSetList) {
		for i := range page.Items {
			all = append(all, fromStatefulSet(&page.Items[i]))
		}
	})
	return all, err
}

// newPodLabels returns the labels with which the controller would create a pod. Generated values
// are taken from a pod that exists, if any does.
func (w *workload) newPodLabels(pods []corev1.Pod) labels.Set {
	generated := maps.Clone(w.generated)
	for _, pod := range pods {
		for key := range generated {
			if value, ok := pod.Labels[key]; ok {
				generated[key] = value
			}
		}
	}
	return labels.Merge(w.template.Labels, generated)
}

func listPods(ctx context.Context, client *kube.Client, namespace string, selector labels.Selector) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	r := kube.Resource{Name: "pods", Namespace: namespace, Labels: selector.String()}
	_, err := kube.List(ctx, client, r, func(page *corev1.PodList) {
		for _, pod := range page.Items {
			// Evicted and finished pods linger, with the labels and images of long ago.
			if pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
				pods = append(pods, pod)
			}
		}
	})
	return pods, err
}
