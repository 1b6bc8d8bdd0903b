package main

import (
	"context"
	"net/http"
	"os"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

const latency = 50 * time.Millisecond

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// firstOK returns the time from a child's exec to its first 200, and stops the child.
func firstOK(t h.T, p *h.Process, url string) time.Duration {
	defer p.Stop()
	for h.Status(url) != http.StatusOK {
		if p.Exited() || time.Since(p.Started) > h.Patience {
			t.Fatalf("no 200 from %s:\n%s", url, p.Output())
		}
		time.Sleep(time.Millisecond)
	}
	return time.Since(p.Started)
}

func start(t h.T) {
	minio := h.StartMinIO(t, h.MinIOOptions{})
	defer minio.Kill()
	missing := h.Config(t, minio.Storage(minio.URL, "no-such-bucket", minio.Root), quiet)
	registry := h.V31.Binary(t)
	m := medians(*rounds*3, func() float64 {
		result := h.Serve(t, h.Cmd{Args: []string{missing}}).Wait()
		if result.Exit != 1 {
			t.Fatalf("a missing bucket gave %+v", result)
		}
		return milliseconds(result.Took)
	}, func() float64 {
		addr := h.FreeAddr(t)
		p := h.Start(t, h.Cmd{Path: registry, Args: []string{"serve", missing}, Env: []string{"REGISTRY_HTTP_ADDR=" + addr}})
		return milliseconds(firstOK(t, p, "http://"+addr+"/"))
	})
	row("Exec to exit 1 on a missing bucket", "%.0f ms", m[0], "the registry's start", m[1], "at most 1")

	proxy := h.NewProxy(t, minio.URL)
	config := seeded(t, minio, proxy)
	proxy.Delay(latency)
	m = medians(*rounds, func() float64 {
		gate := h.Serve(t, h.Cmd{Args: []string{config}})
		return milliseconds(firstOK(t, gate.Process, gate.URL+"/ready"))
	}, func() float64 {
		began := time.Now()
		h.Status(proxy.URL + "/minio/health/live")
		return milliseconds(time.Since(began))
	})
	row("Exec to ready on S3, 50 ms added to each request", "%.0f ms", m[0], "one round trip", m[1], "at most 10")
}

// seeded returns the config of a bucket behind proxy that holds an image.
func seeded(t h.T, minio *h.MinIO, proxy *h.Proxy, sections ...string) string {
	storage := minio.Storage(proxy.URL, minio.Bucket(t), minio.Root) + "\n    rootdirectory: /registry"
	config := h.Config(t, append(sections, storage, quiet)...)
	registry := h.StartRegistry(t, h.V31, h.Cmd{Args: []string{config}})
	defer registry.Kill()
	h.Must(t, h.Push(context.Background(), registry.Addr+"/app:v1", h.Image(1<<10)))
	return config
}

func size(t h.T) {
	minio := h.StartMinIO(t, h.MinIOOptions{})
	defer minio.Kill()
	config := h.Cmd{Args: []string{seeded(t, minio, h.NewProxy(t, minio.URL), "health: {storagedriver: {enabled: true, interval: 1s}}")}}
	idle := func(p *h.Process) float64 {
		defer p.Kill()
		time.Sleep(3 * time.Second)
		return p.Memory("VmRSS")
	}
	m := medians(*rounds,
		func() float64 { return idle(h.Serve(t, config).WaitReady().Process) },
		func() float64 { return idle(h.StartRegistry(t, h.V31, config).Process) })
	row("Idle resident memory on S3", "%.1f MiB", m[0], "the registry", m[1], "below 1")

	megabytes := func(program string) float64 {
		info, err := os.Stat(program)
		h.Must(t, err)
		return float64(info.Size()) / 1e6
	}
	row("Binary", "%.1f MB", megabytes(h.GateBinary(t)), "the limit", 55, "at most 1")
}
