package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/registrygate/registry-gate/internal/app"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/preflight"
)

func checkCommand(env app.Env) *cobra.Command {
	var o app.VerifyOptions
	cmd := &cobra.Command{
		Use:   "check [CONFIG] [-- CMD...]",
		Short: "Verify the registry's config and store once",
		Long: `Verify the registry's config and store once, and say what to change. With CMD, become it on a pass.

CONFIG defaults to REGISTRY_CONFIGURATION_PATH, else /etc/distribution/config.yml or /etc/docker/registry/config.yml.
Run it with the registry's own variables, user and mounts.`,
		Example: `  registry-gate check config.yml
  registry-gate check config.yml -- registry serve config.yml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var command []string
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				if args, command = args[:dash], args[dash:]; len(command) == 0 {
					return app.Usage("name a command after --")
				}
			}
			if err := takeConfig(&o.Config, args); err != nil {
				return err
			}
			return app.Check(cmd.Context(), env, o, command)
		},
	}
	verifyFlags(cmd.Flags(), &o)
	cmd.Flags().BoolVar(&o.Verbose, "verbose", false, "show each effective setting with its source, and each step with its time")
	return cmd
}

func takeConfig(in *config.Input, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case len(args) > 1:
		return app.Usage("name one config, not %d", len(args))
	case args[0] == "":
		return app.Usage("the config's name is empty")
	case in.Stock:
		return app.Usage("--stock-config takes the place of a config; give one or the other")
	}
	in.Path = args[0]
	return nil
}

// verifyFlags defines the flags that check and serve share.
func verifyFlags(flags *pflag.FlagSet, o *app.VerifyOptions) {
	registryVar(flags, &o.Config.Dialect, "3.1, or gitlab by its keys")
	flags.Var(&checked{kind: "push|pull", text: "push", set: func(text string) error {
		if o.PullOnly = text == "pull"; !o.PullOnly && text != "push" {
			return errors.New("use push or pull")
		}
		return nil
	}}, "require", "with pull, push failures are reported but do not fail")
	durationVar(flags, &o.StartupTimeout, "startup-timeout", 30*time.Second, 0, "how long to retry transient errors; 0 is for ever")
	flags.BoolVar(&o.ExpectImages, "expect-images", false, "fail when the root holds no image")
	urlVar(flags, &o.Running, "running", "the probe address of the gate now in service: expect images if it holds some")
	flags.StringVar(&o.TerminationLog, "termination-log", "/dev/termination-log", "a file that gets the diagnosis on failure, if it exists")
	configFlags(flags, &o.Options)
	outputVar(flags, &o.JSON)
}

// configFlags defines the flags of any command that tries a config.
func configFlags(flags *pflag.FlagSet, o *preflight.Options) {
	flags.BoolVar(&o.Config.Stock, "stock-config", false, "take the official image's built-in file as CONFIG")
	flags.BoolVar(&o.Sidecar, "sidecar", false, "the gate has its own container: a filesystem root on no mount is not_verified")
	durationVar(flags, &o.Timeout, "timeout", 5*time.Second, time.Millisecond, "how long one request to a dependency may take")
}
