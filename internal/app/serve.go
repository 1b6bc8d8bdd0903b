package app

import (
	"context"
	"crypto/x509"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/sirupsen/logrus"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/preflight"
	"github.com/registrygate/registry-gate/server"
)

// ServeOptions are the flags of `serve`.
type ServeOptions struct {
	VerifyOptions
	FrontOptions
	Listen      string
	Linger      time.Duration
	Constraints ServedConstraints
}

// Serve verifies, exits on a failure, and otherwise answers probes and fronts the registry until ctx ends.
func Serve(ctx context.Context, env Env, o ServeOptions) error {
	if err := o.Constraints.validate(); err != nil {
		return err
	}
	monitor := health.NewMonitor(health.Options{OnChange: logChange(env.Log)})
	door, err := newDoorway(env.Log, o, monitor)
	if err != nil {
		return err
	}
	defer door.close()
	monitor.Set(holdsImages(health.Unknown))
	metrics := prometheus.NewRegistry()
	storeRequests := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "registry_gate_store_requests_total", Help: "Requests that the gate has made to the registry's store.",
	})
	metrics.MustRegister(storeRequests, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	// The port opens before anything can hang, and is not ready.
	var registry atomic.Pointer[string]
	registry.Store(new(""))
	probes, err := listenProbes(env.Log, o.Listen, server.New(server.Options{
		Monitor: monitor, Version: env.Version, Metrics: metrics, Registry: func() string { return *registry.Load() },
	}))
	if err != nil {
		return err
	}
	defer probes.Close()

	o.Starts, o.Config.Environ = true, env.Environ
	o.UpstreamTransport = door.probeTransport()
	if o.FrontCert != "" {
		o.FrontCertificate = func() *x509.Certificate { return door.front.Certificate() }
	}
	o.OnRequest = storeRequests.Inc
	o.OnImages = func(status health.Status) { monitor.Set(holdsImages(status)) }
	plan := preflight.New(ctx, o.Options)
	registry.Store(new(plan.Registry()))
	// Without a config the verification fails, and says why.
	if plan.Config != nil {
		if err := door.prepare(plan.Config, metrics); err != nil {
			return err
		}
	}
	findings, err := verifyOrLinger(ctx, env, o, plan, monitor)
	if err != nil || ctx.Err() != nil {
		return err
	}
	// The front listens before /ready can send anyone to it.
	failed, err := door.open()
	if err != nil {
		return err
	}

	// These outlast the signal, so that /status stays true while the last pushes finish.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	watchers.Go(func() { monitor.Run(watching, plan.Checks(), findings) })
	watchers.Go(func() { door.watchUse(watching, monitor.Set) })
	watchers.Go(func() { o.Constraints.refresh(watching, env, monitor.Set) })

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	door.leave()
	return err
}

// verifyOrLinger returns the findings of a pass. After a failure it keeps the reason on show for --linger.
func verifyOrLinger(ctx context.Context, env Env, o ServeOptions, plan *preflight.Plan, monitor *health.Monitor) ([]health.Finding, error) {
	logged := logWaiting(env.Log)
	result := plan.Verify(ctx, func(findings []health.Finding) {
		logged(findings)
		monitor.Starting(findings)
	})
	if result.Verdict == preflight.Passed {
		for _, f := range result.Findings {
			withFinding(env.Log, f).Warn(f.Message)
		}
		return result.Findings, nil
	}
	monitor.Starting(result.Findings)
	err := conclude(env, o.VerifyOptions, plan, result)
	select {
	case <-ctx.Done():
	case <-time.After(o.Linger):
	}
	return nil, err
}

func holdsImages(status health.Status) health.Condition {
	c := health.Condition{Type: health.HoldsImages, Status: status}
	switch status {
	case health.True:
		c.Reason, c.Message = "BlobFound", "the root holds at least one blob"
	case health.False:
		c.Reason, c.Message = "RootEmpty", "the root holds no blob"
	default:
		c.Reason, c.Message = "NotSeen", "the gate has not been able to look"
	}
	return c
}

func logChange(log *logrus.Logger) func(health.Change) {
	return func(c health.Change) {
		level := logrus.InfoLevel
		switch {
		case c.Impact != health.ImpactNone:
			level = logrus.ErrorLevel
		case c.State == "warning":
			level = logrus.WarnLevel
		}
		entry := log.WithFields(logrus.Fields{"subject": c.Subject, "state": c.State})
		if c.Reason != "" {
			entry = entry.WithField("reason", c.Reason)
		}
		entry.Log(level, c.Message)
	}
}
