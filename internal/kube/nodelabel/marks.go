package nodelabel

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/registrygate/registry-gate/internal/kube"
)

const labelValue = "true"

var allNodes = kube.Resource{Name: "nodes"}

// state is what a node's marks should say.
type state string

const (
	open     state = "open"     // the label and no taint
	closed   state = "closed"   // the taint and no label
	unmarked state = "unmarked" // neither
)

// marks are the keys that the controller owns.
type marks struct{ label, taint string }

// nodePatch is a JSON merge patch, in which null removes a label and a list replaces the whole list.
type nodePatch struct {
	Metadata struct {
		Labels          map[string]*string `json:"labels,omitempty"`
		ResourceVersion string             `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec,omitzero"`
}

// patch returns the change that brings node to the wanted state, or nil if it is there.
func (m marks) patch(node *corev1.Node, want state) *nodePatch {
	var p nodePatch
	value, labelled := node.Labels[m.label]
	switch {
	case want == open && value != labelValue:
		p.Metadata.Labels = map[string]*string{m.label: new(labelValue)}
	case want != open && labelled:
		p.Metadata.Labels = map[string]*string{m.label: nil}
	}

	if tainted := slices.ContainsFunc(node.Spec.Taints, m.owns); m.taint != "" && tainted != (want == closed) {
		p.Spec.Taints = slices.DeleteFunc(append([]corev1.Taint{}, node.Spec.Taints...), m.owns)
		if want == closed {
			p.Spec.Taints = append(p.Spec.Taints, corev1.Taint{Key: m.taint, Effect: corev1.TaintEffectNoSchedule})
		}
		// Taints can only be replaced as a whole. With the version, the API server refuses the patch if
		// someone else has changed them since they were read.
		p.Metadata.ResourceVersion = node.ResourceVersion
	}

	if p.Metadata.Labels == nil && p.Spec.Taints == nil {
		return nil
	}
	return &p
}

// owns ignores the value, so that nodes may register with the taint in any spelling.
func (m marks) owns(t corev1.Taint) bool {
	return t.Key == m.taint && t.Effect == corev1.TaintEffectNoSchedule
}

func (p *nodePatch) send(ctx context.Context, client *kube.Client, name string) error {
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return client.Patch(ctx, allNodes, name, body)
}
