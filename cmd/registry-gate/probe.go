package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/registrygate/registry-gate/internal/app"
)

func probeCommand(env app.Env) *cobra.Command {
	var o app.ProbeOptions
	cmd := &cobra.Command{
		Use:   "probe [URL]",
		Short: "Ask a running gate whether it is ready, and print why not",
		Long: `GET the URL (by default /ready of the gate on this machine), print the reply, and exit 0 on 200, else 1.
As a Kubernetes exec probe it puts the reason in an Event, which outlives the pod.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if err := checkURL(args[0]); err != nil {
					return app.Failed(app.ExitUsage, err)
				}
				o.URL = args[0]
			}
			return app.Probe(cmd.Context(), env, o)
		},
	}
	listenVar(cmd.Flags(), &o.Listen, "listen", app.DefaultListen, "where the gate on this machine listens")
	durationVar(cmd.Flags(), &o.Timeout, "timeout", 5*time.Second, time.Millisecond, "how long to wait for the reply")
	return cmd
}
