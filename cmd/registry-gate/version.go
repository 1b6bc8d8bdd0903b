package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/registrygate/registry-gate/internal/app"
)

// version is set by the linker in a release build.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func versionCommand(env app.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the gate's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(env.Stdout, "registry-gate", env.Version)
			return err
		},
	}
}
