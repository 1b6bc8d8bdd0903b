package app

import (
	"context"
	"fmt"

	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/nodelabel"
)

// LabelNodesOptions are the flags of `label-nodes`.
type LabelNodesOptions struct {
	Cluster kube.Options
	Marks   nodelabel.Options
	Listen  string
	Cleanup bool
}

// LabelNodes keeps the nodes' marks true until ctx ends, or removes them.
func LabelNodes(ctx context.Context, env Env, o LabelNodesOptions) error {
	validate := o.Marks.Validate
	if o.Cleanup {
		validate = o.Marks.ValidateMarks
	}
	if err := validate(); err != nil {
		return Failed(ExitUsage, err)
	}
	kube.LogTo(env.Log)
	client, err := kube.NewClient(o.Cluster)
	if err != nil {
		return err
	}
	if o.Cleanup {
		return cleanNodes(ctx, env, client, o.Marks)
	}

	controller, err := nodelabel.New(client, o.Marks, env.Log)
	if err != nil {
		return err
	}
	probes, err := listenProbes(env.Log, o.Listen, controller.Probes())
	if err != nil {
		return err
	}
	defer probes.Close()
	controller.Run(ctx)
	return nil
}

func cleanNodes(ctx context.Context, env Env, client *kube.Client, o nodelabel.Options) error {
	cleaned, err := nodelabel.Cleanup(ctx, client, o)
	if kube.Unreachable(err) {
		return Failed(ExitUnknown, err)
	}
	if err == nil {
		fmt.Fprintf(env.Stdout, "nodes cleaned: %d\n", cleaned)
	}
	return err
}
