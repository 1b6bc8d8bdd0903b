package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func store(t h.T) {
	minio := h.StartMinIO(t, h.MinIOOptions{})
	defer minio.Kill()
	proxy := h.NewProxy(t, minio.URL)
	requestsToStart := func(objects int) func() float64 {
		config := h.Config(t, minio.Storage(proxy.URL, filled(t, minio, objects), minio.Root))
		return func() float64 {
			before := proxy.Count()
			defer h.Serve(t, h.Cmd{Args: []string{config}}).WaitReady().Stop()
			return float64(proxy.Count() - before)
		}
	}
	m := medians(*rounds, requestsToStart(100_000), requestsToStart(100))
	row("Requests from exec to ready, on 100,000 objects", "%.0f", m[0], "on 100", m[1], "1")

	const interval, intervals = 100 * time.Millisecond, 20
	config := seeded(t, minio, proxy, fmt.Sprintf("health: {storagedriver: {enabled: true, interval: %v}}", interval))
	perInterval := func(p *h.Process) float64 {
		defer p.Stop()
		time.Sleep(interval / 2)
		before := proxy.Count()
		time.Sleep(intervals * interval)
		return float64(proxy.Count()-before) / intervals
	}
	m = medians(*rounds,
		func() float64 { return perInterval(h.Serve(t, h.Cmd{Args: []string{config}}).WaitReady().Process) },
		func() float64 { return perInterval(h.StartRegistry(t, h.V31, h.Cmd{Args: []string{config}}).Process) })
	row("Requests to the store in each interval", "%.1f", m[0], "the registry", m[1], "1 request")

	// The window holds the first push probe and no pull probe.
	gate := h.Serve(t, h.Cmd{Args: []string{config, "--interval=1h", "--push-interval=4s"}}).WaitReady()
	before := proxy.Count()
	time.Sleep(6 * time.Second)
	push := float64(proxy.Count() - before)
	gate.Stop()
	const month = 30 * 24 * time.Hour
	pulls, pushes := float64(month/(10*time.Second)), float64(month/(5*time.Minute))
	row(fmt.Sprintf("Requests in 30 days, at the defaults and %.0f for each push probe", push), "%.0f", m[0]*pulls+push*pushes, "the registry", m[1]*pulls, "")
}

// filled makes a bucket of so many blobs. MinIO keeps a small object in one file that does not hold its name, so
// links to that file are objects too, and take seconds where uploads take minutes.
func filled(t h.T, minio *h.MinIO, objects int) string {
	bucket := minio.Bucket(t)
	key := func(content string) string {
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		return "docker/registry/v2/blobs/sha256/" + sum[:2] + "/" + sum + "/data"
	}
	// A listing starts with the lowest digests, and the gate checks a blob against its name, so those must be real.
	const uploaded = 100
	var last string
	for i, made := 0, 0; made < uploaded; i++ {
		if content := fmt.Sprint(i); sha256.Sum256([]byte(content))[0] == 0 {
			last = key(content)
			minio.Put(t, bucket, last, content)
			made++
		}
	}
	meta, err := os.ReadFile(filepath.Join(minio.Dir, bucket, last, "xl.meta"))
	h.Must(t, err)
	var original string
	for i, made := 0, uploaded; made < objects; i++ {
		content := fmt.Sprint("linked ", i)
		if sha256.Sum256([]byte(content))[0] == 0 {
			continue
		}
		file := filepath.Join(minio.Dir, bucket, key(content), "xl.meta")
		h.Must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		// A file can have only so many links.
		if original == "" || os.Link(original, file) != nil {
			original = file
			h.Must(t, os.WriteFile(file, meta, 0o644))
		}
		made++
	}
	if got := len(minio.Objects(t, bucket)); got != objects {
		t.Fatalf("MinIO lists %d objects, not %d", got, objects)
	}
	return bucket
}
