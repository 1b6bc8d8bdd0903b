package nodelabel

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/registrygate/registry-gate/internal/kube"
)

// maxConflicts bounds the tries on a node that others keep changing.
const maxConflicts = 20

// Cleanup removes the label and the taint from the selected nodes, and returns how many had either.
// One node's failure does not stop the rest.
func Cleanup(ctx context.Context, client *kube.Client, o Options) (int, error) {
	selected := allNodes
	selected.Labels = o.NodeSelector
	nodes, err := listNodes(ctx, client, selected)
	if err != nil {
		return 0, err
	}
	var (
		m               = marks{o.Label, o.Taint}
		group           errgroup.Group
		mu              sync.Mutex
		cleaned, failed int
	)
	group.SetLimit(workers)
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if m.patch(node, unmarked) == nil {
			continue
		}
		group.Go(func() error {
			err := m.remove(ctx, client, node)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failed++
			} else {
				cleaned++
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return cleaned, fmt.Errorf("%d of the nodes still have marks: %w", failed, err)
	}
	return cleaned, nil
}

func (m marks) remove(ctx context.Context, client *kube.Client, node *corev1.Node) error {
	// A list of one needs no right beyond the controller's own.
	one := allNodes
	one.Fields = fields.OneTermEqualSelector("metadata.name", node.Name).String()
	for try := 1; ; try++ {
		patch := m.patch(node, unmarked)
		if patch == nil {
			return nil
		}
		err := patch.send(ctx, client, node.Name)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if !apierrors.IsConflict(err) || try == maxConflicts {
			return err
		}
		fresh, err := listNodes(ctx, client, one)
		if err != nil || len(fresh.Items) == 0 {
			return err
		}
		node = &fresh.Items[0]
	}
}
