package main

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/registrygate/registry-gate/internal/app"
)

func serveCommand(env app.Env) *cobra.Command {
	var o app.ServeOptions
	cmd := &cobra.Command{
		Use:   "serve [CONFIG]",
		Short: "Verify as check does, exit on a failure, and then serve probes and, with --front, the registry",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := takeConfig(&o.Config, args); err != nil {
				return err
			}
			if cmd.Flags().Changed("threshold") && o.Threshold < 1 {
				return app.Usage("--threshold must be 1 or more")
			}
			return app.Serve(cmd.Context(), env, o)
		},
	}
	flags := cmd.Flags()
	verifyFlags(flags, &o.VerifyOptions)
	listenVar(flags, &o.Listen, "listen", app.DefaultListen, "the probe port, plain HTTP")
	durationVar(flags, &o.Linger, "linger", 0, 0, "after failing, keep answering 503 with the reason for this long")
	durationVar(flags, &o.Interval, "interval", 0, time.Millisecond, "time between pull probes (default: health.storagedriver's, else 10s)")
	flags.IntVar(&o.Threshold, "threshold", 0, "transient failures in a row that fail a probe (default: health.storagedriver's, else 3)")
	flags.BoolVar(&o.StayReady, "stay-ready", false, "after the start, report storage faults but do not fail /ready")
	durationVar(flags, &o.PushInterval, "push-interval", 5*time.Minute, 0, "time between push probes; 0 turns them off")
	urlVar(flags, &o.Upstream, "upstream", "the registry's own listener; its /v2/ must answer 200 or 401 for /ready")
	frontFlags(flags, &o.FrontOptions)
	servedConstraintsFlags(flags, &o.Constraints)
	return cmd
}

func frontFlags(flags *pflag.FlagSet, o *app.FrontOptions) {
	flags.StringVar(&o.UpstreamCA, "upstream-ca", "", "a PEM `file` of the certificates to trust for an https --upstream")
	listenVar(flags, &o.Front, "front", "", "proxy --upstream here, from the moment the verification has passed")
	flags.StringVar(&o.FrontCert, "front-tls-cert", "", "a PEM `file` with the front's certificate; a renewed one is picked up")
	flags.StringVar(&o.FrontKey, "front-tls-key", "", "a PEM `file` with its key")
	flags.StringVar(&o.AdminSocket, "admin-socket", "", "the `path` of a Unix socket, mode 0600, for drain and undrain")
	flags.BoolVar(&o.SharedUploads, "shared-uploads", false, "other replicas share the store and http.secret, and can continue an upload")
	durationVar(flags, &o.UploadIdle, "upload-idle", time.Minute, time.Millisecond, "forget an upload that is silent for this long")
	durationVar(flags, &o.UsageWindow, "usage-window", time.Hour, time.Millisecond, "how long a request counts for the InUse condition")
	durationVar(flags, &o.ShutdownDelay, "shutdown-delay", 0, 0, "on SIGTERM, go on serving for this long while not ready")
	durationVar(flags, &o.ShutdownTimeout, "shutdown-timeout", 25*time.Second, 0, "then give open uploads and requests in flight this long")
}
