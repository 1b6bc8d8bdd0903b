//go:build linux

package cluster

import (
	"context"
	"net/http"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// newConnections gives each request a connection of its own, and so a fresh choice of pod.
func (c *cluster) newConnections() remote.Option {
	return remote.WithTransport(&http.Transport{DialContext: c.dial, DisableKeepAlives: true})
}

// push stores a new image at a reference such as 10.89.0.7:5000/app:v1.
func (n *namespace) push(reference string) v1.Image {
	n.t.Helper()
	image := harness.Image(64 << 10)
	harness.Must(n.t, harness.Push(n.t.Context(), reference, image, n.newConnections()))
	return image
}

// pull checks that a reference is the image.
func (n *namespace) pull(reference string, image v1.Image) error {
	return harness.Pull(n.t.Context(), reference, image, n.newConnections())
}

// continuously calls try, from two clients, until the returned function is called. One client keeps
// its connections and the other does not. Neither retries, and any failure fails the test.
func (n *namespace) continuously(what string, try func(context.Context, remote.Option) error) (stop func()) {
	stopped := make(chan struct{})
	var clients sync.WaitGroup
	for name, client := range map[string]remote.Option{
		"kept connections": remote.WithTransport(n.httpClient(n.t).Transport),
		"new connections":  n.newConnections(),
	} {
		clients.Go(func() {
			for count := 1; ; count++ {
				ctx, cancel := context.WithTimeout(context.Background(), patience)
				err := try(ctx, client)
				cancel()
				if err != nil {
					n.t.Errorf("%s %d with %s failed at %s: %v", what, count, name, time.Now().Format(time.TimeOnly), err)
					return
				}
				select {
				case <-stopped:
					n.t.Logf("%s with %s: %d times, no failure", what, name, count)
					return
				case <-time.After(200 * time.Millisecond):
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		close(stopped)
		clients.Wait()
	})
	n.t.Cleanup(stop)
	return stop
}

// keepPulling pushes an image, and then pulls it continuously.
func (n *namespace) keepPulling(registry string) (stop func()) {
	n.t.Helper()
	reference := registry + "/steady:v1"
	image := n.push(reference)
	return n.continuously("pull", func(ctx context.Context, client remote.Option) error {
		return harness.Pull(ctx, reference, image, client)
	})
}
