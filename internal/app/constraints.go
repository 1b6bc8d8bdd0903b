package app

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/constraints"
	"github.com/registrygate/registry-gate/internal/report"
)

// unknownRetry is how soon `serve` looks again after it could not tell.
const unknownRetry = 20 * time.Second

// ConstraintsOptions are the flags of `constraints`.
type ConstraintsOptions struct {
	Cluster      kube.Options
	Registry     constraints.Options
	Strict, JSON bool
}

// Constraints prints the conditions. They are advice: only with Strict do they decide the exit status.
func Constraints(ctx context.Context, env Env, o ConstraintsOptions) error {
	if err := o.Registry.Validate(); err != nil {
		return Failed(ExitUsage, err)
	}
	kube.LogTo(env.Log)
	conditions := constraints.Evaluate(ctx, o.Cluster, o.Registry)
	if err := printConditions(env.Stdout, conditions, o.JSON); err != nil {
		return err
	}
	switch {
	case o.Strict && anyCondition(conditions, health.False):
		return Exit(ExitNo)
	case o.Strict && anyCondition(conditions, health.Unknown):
		return Exit(ExitUnknown)
	}
	return nil
}

func anyCondition(conditions []health.Condition, status health.Status) bool {
	return slices.ContainsFunc(conditions, func(c health.Condition) bool { return c.Status == status })
}

func printConditions(w io.Writer, conditions []health.Condition, asJSON bool) error {
	if asJSON {
		return report.JSON(w, map[string][]health.Condition{"conditions": conditions})
	}
	var text strings.Builder
	for _, c := range conditions {
		fmt.Fprintf(&text, "%s: %s (%s)\n  %s\n", c.Type, c.Status, c.Reason, strings.ReplaceAll(c.Message, "\n", "\n  "))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// ServedConstraints are the flags of `serve --constraints`.
type ServedConstraints struct {
	Enabled  bool
	Cluster  kube.Options
	Registry constraints.Options
	Interval time.Duration
}

func (o ServedConstraints) validate() error {
	if !o.Enabled {
		return nil
	}
	if err := o.Registry.Validate(); err != nil {
		return Usage("with --constraints: %w", err)
	}
	return nil
}

// refresh hands the conditions to set, again and again, until ctx ends.
func (o ServedConstraints) refresh(ctx context.Context, env Env, set func(health.Condition)) {
	if !o.Enabled {
		return
	}
	kube.LogTo(env.Log)
	for _, c := range constraints.Pending() {
		set(c)
	}
	for {
		conditions := constraints.Evaluate(ctx, o.Cluster, o.Registry)
		if ctx.Err() != nil {
			return
		}
		for _, c := range conditions {
			set(c)
		}
		pause := o.Interval
		if anyCondition(conditions, health.Unknown) {
			pause = min(pause, unknownRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
