package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/registrygate/registry-gate/internal/app"
)

// commands builds each subcommand. env.Log is set up by the time that one runs.
var commands = []func(env app.Env) *cobra.Command{
	checkCommand,
	serveCommand,
	drainCommand,
	undrainCommand,
	probeCommand,
	injectCommand,
	labelNodesCommand,
	constraintsCommand,
	risksCommand,
	versionCommand,
}

func run(args []string) int {
	// The context ends on the first signal. A second one is not caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)

	root, started := rootCommand(app.Env{
		Stdin: os.Stdin, Stdout: os.Stdout, Log: logrus.New(), Environ: os.Environ(), Version: buildVersion(),
	})
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !*started {
		err = app.Failed(app.ExitUsage, err)
	}
	status, message := app.Status(err)
	if message != "" {
		fmt.Fprintf(os.Stderr, "registry-gate: %s\n", message)
	}
	if status == app.ExitUsage {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return status
}

// rootCommand also returns whether a command has started: any error before that is a wrong use of the command line.
func rootCommand(env app.Env) (*cobra.Command, *bool) {
	started := new(bool)
	level, format := "info", "auto"
	root := &cobra.Command{
		Use:   "registry-gate",
		Short: "A readiness gate for container registries",
		Long: `A readiness gate for container registries.

Every flag is also a variable: --startup-timeout is GATE_STARTUP_TIMEOUT.
Exit status: 0 passed, 1 definitely not, 2 wrong use, 3 could not tell.`,
		SilenceErrors: true,
		SilenceUsage:  true,
		// Without a command nothing was verified, so that must not look like a pass.
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(os.Stderr)
			_ = cmd.Help()
			return app.Usage("name a command")
		},
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := setFromEnvironment(cmd.Flags()); err != nil {
				return err
			}
			// cobra checks these only after this hook.
			if err := cmd.ValidateRequiredFlags(); err != nil {
				return err
			}
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			*started = true
			return configureLog(env.Log, level, format)
		},
	}
	choiceVar(root.PersistentFlags(), &level, "log-level", "the least severe log entries to write", "debug", "info", "warn", "error")
	choiceVar(root.PersistentFlags(), &format, "log-format", "auto is text on a terminal, else json", "auto", "text", "json")
	for _, command := range commands {
		root.AddCommand(command(env))
	}
	return root, started
}

func configureLog(log *logrus.Logger, level, format string) error {
	parsed, err := logrus.ParseLevel(level)
	if err != nil {
		return err
	}
	log.SetLevel(parsed)
	if format == "json" || format == "auto" && !term.IsTerminal(int(os.Stderr.Fd())) {
		log.SetFormatter(&logrus.JSONFormatter{DisableHTMLEscape: true})
	} else {
		log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true})
	}
	return nil
}
