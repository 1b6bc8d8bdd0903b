package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/kube/nodelabel"
)

// LabelNodesOptions are the flags of `label-nodes`.
type LabelNodesOptions struct {
	Cluster kube.Options
	Marks   nodelabel.Options
	Listen  string
	Cleanup bool
}

// LabelNodes keeps the nodes' marks true until ctx ends, or removes them.
func LabelNodes(ctx context.Context, env Env, o LabelNodesOptions) error {
	validate := o.Marks.Validate
	if o.Cleanup {
		validate = o.Marks.ValidateMarks
	}
	if err := validate(); err != nil {
		return Failed(ExitUsage, err)
	}
	if _, _, err := net.SplitHostPort(o.Listen); err != nil {
		return Usage("--listen: %w", err)
	}
	kube.LogTo(env.Log)
	client, err := kube.NewClient(o.Cluster)
	if err != nil {
		return err
	}
	if o.Cleanup {
		return cleanNodes(ctx, env, client, o.Marks)
	}

	controller, err := nodelabel.New(client, o.Marks, env.Log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	env.Log.WithField("address", listener.Addr().String()).Info("serving probes")
	probes := &http.Server{Handler: controller.Probes(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := probes.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		controller.Run(ctx)
		return probes.Close()
	})
	return group.Wait()
}

func cleanNodes(ctx context.Context, env Env, client *kube.Client, o nodelabel.Options) error {
	cleaned, err := nodelabel.Cleanup(ctx, client, o)
	if kube.Unreachable(err) {
		return Failed(ExitUnknown, err)
	}
	if err == nil {
		fmt.Fprintf(env.Stdout, "nodes cleaned: %d\n", cleaned)
	}
	return err
}
