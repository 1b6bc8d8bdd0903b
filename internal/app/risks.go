package app

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/preflight"
	"github.com/registrygate/registry-gate/internal/promql"
	"github.com/registrygate/registry-gate/internal/report"
	"github.com/registrygate/registry-gate/internal/risk"
	"github.com/registrygate/registry-gate/internal/usage"
)

// RisksOptions are the flags of `risks`.
type RisksOptions struct {
	Verify         preflight.Options
	From, To, Arch string
	Rules          []string
	Accept         []string
	Running        []string
	Prometheus     promql.Options
	// Selector picks the registry among those that Prometheus scrapes.
	Selector string
	JSON     bool
}

// Risks reports the risks of an update, and fails unless the registry is exposed to none that is not accepted.
func Risks(ctx context.Context, env Env, o RisksOptions) error {
	update := risk.Update{From: o.From, To: o.To, Arch: o.Arch}
	if o.Prometheus.URL != "" {
		o.Prometheus.Timeout = o.Verify.Timeout
		var err error
		if update.Prometheus, err = promql.New(o.Prometheus); err != nil {
			return Failed(ExitUsage, err)
		}
	}
	var risks []risk.Risk
	if len(o.Rules) == 0 || o.Verify.Config.Path != "" || o.Verify.Config.Stock {
		var err error
		if risks, err = tryConfig(ctx, env, o); err != nil {
			return err
		}
	}
	update.InUse = judgeUse(ctx, o, update.Prometheus)
	risks = append(risks, update.Judge(ctx, o.Rules)...)
	if ctx.Err() != nil {
		return Failed(ExitUnknown, errors.New("interrupted"))
	}
	for _, name := range o.Accept {
		switch named := slices.DeleteFunc(slices.Clone(risks), func(r risk.Risk) bool { return r.Name != name }); {
		case len(named) == 0:
			env.Log.WithField("name", name).Warn("--accept names no risk of this update")
		case len(named) > 1:
			env.Log.WithField("name", name).Warnf("--accept covers %d risks of that name", len(named))
		}
	}

	r := risk.NewReport(update.InUse, risks, o.Accept)
	var err error
	if o.JSON {
		err = report.JSON(env.Stdout, r)
	} else {
		_, err = io.WriteString(env.Stdout, r.Text())
	}
	switch r.Outcome() {
	case risk.Exposed:
		return Exit(ExitNo)
	case risk.Unknown:
		return Exit(ExitUnknown)
	}
	return err
}

func tryConfig(ctx context.Context, env Env, o RisksOptions) ([]risk.Risk, error) {
	from, badFrom := risk.Dialect(o.From)
	to, badTo := risk.Dialect(o.To)
	if err := errors.Join(badFrom, badTo); err != nil {
		return nil, Failed(ExitUsage, err)
	}
	o.Verify.Config.Environ = env.Environ
	risks, unread := risk.Try(ctx, o.Verify, from, to)
	if len(unread) > 0 {
		return nil, errors.New(strings.TrimSpace(report.Finding(unread[0])))
	}
	return risks, nil
}

func judgeUse(ctx context.Context, o RisksOptions, prometheus *promql.Client) health.Condition {
	var sources []health.Condition
	if len(o.Running) > 0 {
		sources = append(sources, usage.FromGates(ctx, o.Running, o.Verify.Timeout))
	}
	if prometheus != nil {
		sources = append(sources, usage.FromPrometheus(ctx, prometheus, o.Selector))
	}
	return usage.Combine(sources...)
}
