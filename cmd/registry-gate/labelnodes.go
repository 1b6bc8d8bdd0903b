package main

import (
	"github.com/spf13/cobra"

	"github.com/registrygate/registry-gate/internal/app"
)

func labelNodesCommand(env app.Env) *cobra.Command {
	var o app.LabelNodesOptions
	cmd := &cobra.Command{
		Use:   "label-nodes --namespace NS --selector LABELS --label KEY",
		Short: "Keep a node label true to the readiness of the registry pod on that node",
		Long: `Give a node the label KEY=true exactly while it holds a Ready, non-terminating pod that matches.
Runs until it is stopped, and leaves the marks as they are; --cleanup removes them. Replicas may run at once.`,
		Example: `  registry-gate label-nodes --namespace registry --selector app=registry --label example.com/registry-ready
  registry-gate label-nodes --label example.com/registry-ready --cleanup`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return app.LabelNodes(cmd.Context(), env, o) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Marks.Namespace, "namespace", "n", "", "the namespace of the registry's pods")
	flags.StringVarP(&o.Marks.Selector, "selector", "l", "", "the `LABELS` of the registry's pods, as kubectl takes them")
	flags.StringVar(&o.Marks.Label, "label", "", "the `KEY` to set to true on nodes with a ready pod")
	flags.StringVar(&o.Marks.Taint, "taint", "", "the `KEY` of a NoSchedule taint to keep on the other nodes")
	flags.StringVar(&o.Marks.NodeSelector, "node-selector", "", "mark only nodes with these `LABELS`")
	flags.BoolVar(&o.Cleanup, "cleanup", false, "remove the label and the taint, and exit")
	listenVar(flags, &o.Listen, "listen", app.DefaultListen, "where to serve /live and /ready")
	clusterFlags(flags, &o.Cluster)
	return cmd
}
