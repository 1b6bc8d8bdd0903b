package main

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/registrygate/registry-gate/internal/app"
	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/constraints"
)

const apiTimeout = 10 * time.Second

func constraintsCommand(env app.Env) *cobra.Command {
	var o app.ConstraintsOptions
	cmd := &cobra.Command{
		Use:   "constraints --namespace NS --workload KIND/NAME",
		Short: "Advise what would break a rollout or stop the registry from coming back",
		Long: `Print two conditions. MaintenancePreconditionsSatisfied is False when an admission webhook, or an image
from the registry itself, could stop its pods from being recreated. RolloutSafe is False when the update
strategy lets Helm pass with no ready pod, or stops the old pods first.

It changes nothing, and exits 0 whatever it finds, unless --strict.`,
		Example: "  registry-gate constraints --namespace registry --workload deployment/registry --registry-host registry.example.com",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return app.Constraints(cmd.Context(), env, o) },
	}
	flags := cmd.Flags()
	workloadFlags(flags, &o.Registry, "")
	clusterFlags(flags, &o.Cluster)
	flags.BoolVar(&o.Strict, "strict", false, "exit 1 if a condition is False, else 3 if one is Unknown")
	outputVar(flags, &o.JSON)
	return cmd
}

// servedConstraintsFlags defines the flags of `serve --constraints`. There, --timeout is the store's.
func servedConstraintsFlags(flags *pflag.FlagSet, o *app.ServedConstraints) {
	const prefix = "with --constraints: "
	flags.BoolVar(&o.Enabled, "constraints", false, "report the cluster's constraints in /status, the page and the metrics")
	durationVar(flags, &o.Interval, "constraints-interval", 3*time.Minute, time.Second, prefix+"how often to read the cluster")
	workloadFlags(flags, &o.Registry, prefix)
	kubeconfigFlag(flags, &o.Cluster, prefix)
	o.Cluster.Timeout = apiTimeout
}

func workloadFlags(flags *pflag.FlagSet, o *constraints.Options, prefix string) {
	flags.StringVarP(&o.Namespace, "namespace", "n", "", prefix+"the registry's namespace (default: as kubectl's)")
	flags.StringVar(&o.Workload, "workload", "", prefix+"the registry's deployment, daemonset or statefulset, as `KIND/NAME`")
	flags.StringArrayVar(&o.RegistryHosts, "registry-host", nil, prefix+"a `HOST[:PORT]` by which images name this registry; repeatable")
	flags.BoolVar(&o.System, "system", false, prefix+"also judge what a node roll needs: kube-system's pods, nodes and leases")
}

func clusterFlags(flags *pflag.FlagSet, o *kube.Options) {
	kubeconfigFlag(flags, o, "")
	durationVar(flags, &o.Timeout, "timeout", apiTimeout, time.Millisecond, "for one request to the API server")
}

func kubeconfigFlag(flags *pflag.FlagSet, o *kube.Options, prefix string) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", prefix+"a kubeconfig `FILE` (default: $KUBECONFIG, ~/.kube/config, or the pod's identity)")
}
