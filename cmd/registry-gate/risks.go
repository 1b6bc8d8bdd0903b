package main

import (
	"github.com/spf13/cobra"

	"github.com/registrygate/registry-gate/internal/app"
)

func risksCommand(env app.Env) *cobra.Command {
	var o app.RisksOptions
	cmd := &cobra.Command{
		Use:   "risks [CONFIG] --from VERSION --to VERSION",
		Short: "Say whether this registry is exposed to known risks of an update",
		Long: `Give each risk of an update the verdict exposed, not_exposed or unknown.

Risks come from verifying CONFIG as both versions, and from --rules. With --rules, a config is read only if one is named.
Exit status: 1 if any risk is exposed, else 3 if any is unknown, else 0.`,
		Example: `  registry-gate risks config.yml --from 2.8.3 --to 3.1.1
  registry-gate risks --from 4.13.5 --to 4.14.1 --rules blocked-edges --prometheus http://prometheus:9090`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := takeConfig(&o.Verify.Config, args); err != nil {
				return err
			}
			if o.From == "" || o.To == "" || o.Arch == "" {
				return app.Usage("--from, --to and --arch each need a value")
			}
			for _, address := range o.Running {
				if err := checkURL(address); err != nil {
					return app.Usage("--running: %w", err)
				}
			}
			return app.Risks(cmd.Context(), env, o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.From, "from", "", "the `version` in service, such as 2.8.3")
	flags.StringVar(&o.To, "to", "", "the `version` to update to, such as 3.1.1")
	flags.StringArrayVar(&o.Accept, "accept", nil, "the `name` of a risk that is not to decide the exit status (repeatable)")
	flags.StringArrayVar(&o.Rules, "rules", nil, "a rule file, or a directory of them, in OpenShift's blocked-edges format (repeatable)")
	flags.StringVar(&o.Arch, "arch", "amd64", "the suffix that versions carry when rule files are matched")
	flags.StringArrayVar(&o.Running, "running", nil, "the probe `URL` of a gate in service, to learn whether the registry is in use (one for each replica)")
	urlVar(flags, &o.Prometheus.URL, "prometheus", "the server for PromQL rules, and to learn whether the registry is in use")
	flags.StringVar(&o.Prometheus.TokenFile, "prometheus-token-file", "", "a `file` with a bearer token for --prometheus")
	flags.StringVar(&o.Prometheus.CAFile, "prometheus-ca", "", "a `file` with the CA of --prometheus")
	flags.StringVar(&o.Selector, "prometheus-selector", "", "label `matchers` that pick this registry's metrics, such as job=\"registry\"")
	configFlags(flags, &o.Verify)
	outputVar(flags, &o.JSON)
	return cmd
}
