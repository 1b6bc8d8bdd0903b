package main

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/registrygate/registry-gate/internal/app"
)

func drainCommand(env app.Env) *cobra.Command {
	var (
		o     app.AdminOptions
		wait  time.Duration
		force bool
	)
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Take this replica out of service, unless that would orphan a push",
		Long: `Make /ready of a running gate 503 and exit 0, if no upload is open.
Otherwise change nothing, list the uploads and exit 1. A drained gate still serves what reaches it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return app.Drain(cmd.Context(), env, o, wait, force) },
	}
	adminFlags(cmd.Flags(), &o)
	durationVar(cmd.Flags(), &wait, "wait", 0, 0, "wait this long for a moment when no upload is open")
	cmd.Flags().BoolVar(&force, "force", false, "go ahead with uploads open, after any --wait")
	return cmd
}

func undrainCommand(env app.Env) *cobra.Command {
	var o app.AdminOptions
	cmd := &cobra.Command{
		Use:   "undrain",
		Short: "Put a drained replica back in service",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return app.Undrain(cmd.Context(), env, o) },
	}
	adminFlags(cmd.Flags(), &o)
	return cmd
}

func adminFlags(flags *pflag.FlagSet, o *app.AdminOptions) {
	flags.StringVar(&o.Socket, "admin-socket", "", "the `path` of the running gate's admin socket")
	durationVar(flags, &o.Timeout, "timeout", 5*time.Second, time.Millisecond, "how long the gate may take to answer")
	outputVar(flags, &o.JSON)
}
