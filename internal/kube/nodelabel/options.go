package nodelabel

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/registrygate/registry-gate/internal/kube"
)

// Options says which pods to follow and how to mark their nodes.
type Options struct {
	// Namespace and Selector choose the registry's pods.
	Namespace, Selector string
	// Label is the key that is "true" on a node with a ready pod.
	Label string
	// Taint is the key of the NoSchedule taint on every other node. It may be empty.
	Taint string
	// NodeSelector limits the nodes. It may be empty.
	NodeSelector string
}

// Validate returns an error that names the flag to mend.
func (o Options) Validate() error {
	if err := o.ValidateMarks(); err != nil {
		return err
	}
	if o.Namespace == "" {
		return errors.New("--namespace is required: the namespace of the registry's pods")
	}
	if err := kube.CheckNamespace(o.Namespace); err != nil {
		return err
	}
	selector, err := labels.Parse(o.Selector)
	if err != nil {
		return fmt.Errorf("--selector %q: %w", o.Selector, err)
	}
	if selector.Empty() {
		return errors.New("--selector is required: without one, any ready pod would pass for the registry")
	}
	return nil
}

// ValidateMarks is the part of Validate that Cleanup needs.
func (o Options) ValidateMarks() error {
	if o.Label == "" {
		return errors.New("--label is required: the key to set on nodes, such as example.com/registry-ready")
	}
	if err := checkKey("--label", o.Label); err != nil {
		return err
	}
	if o.Taint != "" {
		if err := checkKey("--taint", o.Taint); err != nil {
			return err
		}
	}
	_, err := o.nodeSelector()
	return err
}

func (o Options) nodeSelector() (labels.Selector, error) {
	selector, err := labels.Parse(o.NodeSelector)
	if err != nil {
		return nil, fmt.Errorf("--node-selector %q: %w", o.NodeSelector, err)
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Key() == o.Label {
			return nil, fmt.Errorf("--node-selector depends on %s, the label that this command sets", o.Label)
		}
	}
	return selector, nil
}

func checkKey(flag, key string) error {
	if problems := validation.IsQualifiedName(key); len(problems) > 0 {
		return fmt.Errorf("%s %q must be a key alone, such as example.com/registry-ready: %s", flag, key, strings.Join(problems, "; "))
	}
	return nil
}
