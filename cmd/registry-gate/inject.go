package main

import (
	"github.com/spf13/cobra"

	"github.com/registrygate/registry-gate/internal/app"
	"github.com/registrygate/registry-gate/internal/kube/inject"
)

func injectCommand(env app.Env) *cobra.Command {
	var o inject.Options
	cmd := &cobra.Command{
		Use:   "inject --image IMAGE",
		Short: "Add the gate to any chart's manifests, standard input to standard output",
		Long: `Add a gate container beside each registry in the manifests on standard input, with that container's
variables, mounts, user and config. Other documents pass through unchanged.`,
		Example: `  helm template harbor harbor/harbor | registry-gate inject --image ci.example.com/registry-gate:0.1.0 | kubectl apply -f -
  helm upgrade harbor harbor/harbor --atomic --post-renderer registry-gate \
    --post-renderer-args inject --post-renderer-args --image=ci.example.com/registry-gate:0.1.0`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return app.Inject(cmd.Context(), env, o) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Image, "image", "", "the gate's `IMAGE`; required")
	flags.StringVar(&o.Container, "container", "", "the `NAME` of the registry's container (default: by its image, command or name)")
	flags.StringVar(&o.Workload, "workload", "", "change only this one, as `KIND/NAME` (default: all that run a registry)")
	flags.BoolVar(&o.IgnoreScript, "ignore-script", false, "accept a registry whose command sets variables that the gate cannot see")
	registryVar(flags, &o.Dialect, "by the image")
	flags.StringVar(&o.Config, "config", "", "the config's `PATH` in that container (default: by its command or image)")
	flags.Var(&checked{kind: "UID[:GID]", set: o.SetUser}, "run-as-user", "the registry's user, where only its image names one")
	flags.Var(&checked{kind: "KIND/NAME", set: o.SetCA}, "ca", "a secret or configmap of the private CAs that the registry's image trusts")
	flags.Var(&checked{kind: "NAME=VALUE", repeatable: true, set: o.AddEnv}, "env", "a variable for the gate alone, such as GATE_REQUIRE=pull; repeatable")
	flags.Uint16Var(&o.Port, "port", 0, "the gate's probe port (default: the first free one from 5002)")
	flags.BoolVar(&o.Hook, "hook", false, "Helm 4: also add a Job that checks the new config before an upgrade changes anything")
	_ = cmd.MarkFlagRequired("image")
	return cmd
}
