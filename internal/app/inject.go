package app

import (
	"context"
	"errors"

	"github.com/registrygate/registry-gate/internal/kube/inject"
)

// Inject copies manifests from standard input to standard output, with the gate added. On an error it writes nothing.
func Inject(ctx context.Context, env Env, o inject.Options) error {
	if err := o.Validate(); err != nil {
		return Failed(ExitUsage, err)
	}
	var (
		manifests []byte
		warnings  []string
	)
	// Nothing can interrupt a read of standard input, so a signal leaves it behind.
	done := make(chan error, 1)
	go func() {
		var err error
		manifests, warnings, err = inject.Run(env.Stdin, o)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return Failed(ExitUnknown, errors.New("interrupted"))
	case err := <-done:
		if err != nil {
			return err
		}
	}
	for _, warning := range warnings {
		env.Log.Warn(warning)
	}
	_, err := env.Stdout.Write(manifests)
	return err
}
