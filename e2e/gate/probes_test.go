package gate

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestOutageFailsReadyButNotLive(t *testing.T) {
	each(t, remote, func(t *testing.T, s *store) {
		// At this interval only the quicker retries of a failing probe can bring /ready back in time.
		g := s.seed("").serve("--interval", "3s", "--threshold", "1").WaitReady()
		s.proxy.Down()
		g.Await("/ready to fail", func() bool {
			wantStatus(t, g, "/live", 200)
			return h.Status(g.URL+"/ready") == 503
		})
		wantText(t, wantStatus(t, g, "/debug/health", 503), "storagedriver_")
		wantStatus(t, g, "/ready/push", 503)
		wantStatus(t, g, "/live", 200)
		s.proxy.Up()
		t.Logf("ready %v after the store came back", g.WaitStatus("/ready", 200))
	})
}

func TestStayReadyOnlyReportsAnOutage(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	g := s.serve("--stay-ready", "--interval", "50ms").WaitReady()
	s.proxy.Down()
	g.Await("the finding", func() bool {
		_, found := g.Status().Findings.Find("endpoint_unreachable")
		return found
	})
	wantStatus(t, g, "/ready", 200)
}

func TestLosingWriteAccessFailsOnlyPushes(t *testing.T) {
	t.Parallel()
	s := onS3(t).seed("")
	defer s.unchanged()()
	keys := s.as(h.Allow(s.bucket, "s3:*"))
	g := s.serve("--interval", "50ms", "--push-interval", "200ms").WaitReady()
	wantStatus(t, g, "/ready/push", 200)

	stop := poll(g.URL)
	minio(t).SetPolicy(t, keys, h.Allow(s.bucket, "s3:GetObject", "s3:ListBucket"))
	g.WaitStatus("/ready/push", 503)
	if status := g.Status(); status.Condition("PullReady").Status != "True" || status.Condition("PushReady").Status != "False" {
		t.Errorf("the conditions are %+v", status.Conditions)
	}
	minio(t).SetPolicy(t, keys, h.Allow(s.bucket, "s3:*"))
	g.WaitStatus("/ready/push", 200)
	if seen := stop(); len(seen) != 1 || seen[200] == 0 {
		t.Errorf("/ready answered %v meanwhile, want only 200s", seen)
	}
	wantExit(t, g.Stop(), 0)
}

// Opening a named pipe blocks, as any call does on a mount whose server has gone.
func TestHungFileCallFailsReadyButNotLive(t *testing.T) {
	t.Parallel()
	s := onFilesystem(t)
	key := "docker/registry/v2/blobs/sha256/2c/2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824/data"
	s.put(key, "hello")
	g := s.serve("--interval", "50ms", "--timeout", "1s").WaitReady()

	blob, pipe := filepath.Join(s.bucket, key), filepath.Join(s.bucket, "pipe")
	h.Must(t, syscall.Mkfifo(pipe, 0o644))
	h.Must(t, os.Link(pipe, blob+".new"))
	h.Must(t, os.Rename(blob+".new", blob))
	g.WaitStatus("/ready", 503)
	wantStatus(t, g, "/live", 200)

	h.Must(t, os.Rename(h.File(t, "data", "hello"), blob))
	writer, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	h.Must(t, err)
	h.Must(t, writer.Close())
	g.WaitStatus("/ready", 200)
}

func TestProbeRequestsNeverReachTheStore(t *testing.T) {
	t.Parallel()
	s := onS3(t).seed("")
	g := s.serve("--interval", "1h", "--push-interval", "1h").WaitReady()
	before, start := s.proxy.Count(), time.Now()
	paths := []string{"/live", "/livez", "/ready", "/readyz", "/ready?verbose", "/ready/push", "/debug/health", "/status", "/", "/metrics"}
	var wg sync.WaitGroup
	for _, path := range paths {
		wg.Go(func() {
			for range 10_000 / len(paths) {
				if status, body := h.Get(g.URL + path); status != 200 {
					t.Errorf("%s answered %d: %s", path, status, body)
					return
				}
			}
		})
	}
	wg.Wait()
	t.Logf("10,000 probes took %v", time.Since(start))
	if caused := s.proxy.Requests()[before:]; len(caused) != 0 {
		t.Errorf("they caused %q", caused)
	}
}

func TestPullProbeReadsAKnownBlob(t *testing.T) {
	each(t, remote, func(t *testing.T, s *store) {
		g := s.seed("").serve("--interval", "20ms", "--push-interval", "0").WaitReady()
		before := s.proxy.Count()
		g.Await("five probes", func() bool { return s.proxy.Count() >= before+5 })
		for _, request := range s.proxy.Requests()[before:] {
			if path, _, _ := strings.Cut(request, "?"); !strings.HasPrefix(path, "GET ") || !strings.HasSuffix(path, "data") {
				t.Errorf("a probe made the request %s", request)
			}
		}
	})
}
