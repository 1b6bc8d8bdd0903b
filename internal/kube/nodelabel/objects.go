package nodelabel

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/registrygate/registry-gate/internal/kube"
)

// serves reports whether the pod is Ready and not terminating.
func serves(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, DeletionTimestamp: pod.DeletionTimestamp},
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status:     corev1.PodStatus{Conditions: pod.Status.Conditions},
	}
}

func trimNode(node *corev1.Node) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
	}
}

func listPods(ctx context.Context, client *kube.Client, r kube.Resource) (*corev1.PodList, error) {
	var all corev1.PodList
	version, err := kube.List(ctx, client, r, func(page *corev1.PodList) {
		for i := range page.Items {
			all.Items = append(all.Items, *trimPod(&page.Items[i]))
		}
	})
	all.ResourceVersion = version
	return &all, err
}

func listNodes(ctx context.Context, client *kube.Client, r kube.Resource) (*corev1.NodeList, error) {
	var all corev1.NodeList
	version, err := kube.List(ctx, client, r, func(page *corev1.NodeList) {
		for i := range page.Items {
			all.Items = append(all.Items, *trimNode(&page.Items[i]))
		}
	})
	all.ResourceVersion = version
	return &all, err
}
