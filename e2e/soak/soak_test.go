// Package soak wears the gate out: with a store that keeps failing, with crowds of connections, and at its limits.
package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var (
	duration = flag.Duration("duration", 0, "how long to go on injecting faults, once each kind has had its turn")
	seed     = flag.Uint64("seed", 1, "of the faults' schedule")
)

// The gate's times are scaled down, so that a run sees many faults.
const (
	interval  = 500 * time.Millisecond
	threshold = 3
	timeout   = time.Second
	// detection is the longest time that docs/probes.md gives for a store that does not answer.
	detection = threshold*max(interval, timeout) + timeout
	// slack is for a machine that is busy with the test itself.
	slack = 2 * time.Second
)

// fault breaks the store, and returns what restores it.
type fault struct {
	name   string
	inject func() (restore func())
}

func faults(t *testing.T, minio *h.MinIO, proxy *h.Proxy) []fault {
	return []fault{
		{"killed", func() func() {
			minio.Kill()
			proxy.Down()
			return func() {
				minio.Revive(t)
				proxy.Up()
			}
		}},
		{"stalled", func() func() {
			minio.Signal(syscall.SIGSTOP)
			return func() { minio.Signal(syscall.SIGCONT) }
		}},
		{"throttled", func() func() {
			proxy.Inject(h.All, h.S3Error(http.StatusServiceUnavailable, "SlowDown", "Please reduce your request rate."))
			return proxy.Heal
		}},
	}
}

func TestSoak(t *testing.T) {
	minio := h.StartMinIO(t, h.MinIOOptions{})
	proxy, bucket, front := h.NewProxy(t, minio.URL), minio.Bucket(t), h.FreeAddr(t)
	config := h.Config(t, minio.Storage(proxy.URL, bucket, minio.Root), "  redirect: {disable: true}", "log: {level: error, accesslog: {disabled: true}}")
	registry := h.StartRegistry(t, h.V31, h.Cmd{Args: []string{config}})
	gate := h.Serve(t, h.Cmd{Args: []string{
		config, "--upstream", registry.URL, "--front", front, "--upload-idle=2s", "--push-interval=2s",
		"--interval", interval.String(), "--timeout", timeout.String(), "--threshold", fmt.Sprint(threshold),
	}}).WaitReady()

	traffic := &traffic{t: t, front: front}
	traffic.during(func() { time.Sleep(3 * time.Second) })
	before := settle(t, gate, nil)

	var slowest, slowestBack time.Duration
	counts := map[string]int{}
	traffic.during(func() {
		defer watchLive(t, gate)()
		random, kinds := rand.New(rand.NewPCG(*seed, 0)), faults(t, minio, proxy)
		for began, n := time.Now(), 0; n < len(kinds) || time.Since(began) < *duration; n++ {
			// The first of each kind lasts until it must have been seen. Later ones may be a blip.
			f, length := kinds[n%len(kinds)], detection+slack+time.Second
			if n >= len(kinds) {
				f, length = kinds[random.IntN(len(kinds))], time.Duration(random.Int64N(int64(2*length)))
			}
			counts[f.name]++
			restore := f.inject()
			green := lastGreen(gate, length)
			if green > detection+slack {
				t.Errorf("fault %d: /ready was 200 when the store had been %s for %v", n, f.name, green)
			}
			restore()
			slowest, slowestBack = max(slowest, green), max(slowestBack, gate.WaitStatus("/ready", http.StatusOK))
			time.Sleep(time.Second + time.Duration(random.Int64N(int64(4*time.Second))))
		}
	})
	t.Logf("seed %d, faults %v: the last 200 came %v into a fault (documented: %v), and the slowest return took %v",
		*seed, counts, slowest.Round(time.Millisecond), detection, slowestBack.Round(time.Millisecond))

	gate.WaitStatus("/ready/push", http.StatusOK)
	for _, p := range traffic.acknowledged {
		if err := h.Pull(t.Context(), p.reference, p.image); err != nil {
			t.Errorf("%s was acknowledged, but: %v", p.reference, err)
		}
	}
	t.Logf("%d pushes were acknowledged and pulled back; %d failed during faults", len(traffic.acknowledged), traffic.failed.Load())
	if len(traffic.acknowledged) == 0 {
		t.Error("no push got through")
	}
	t.Logf("before: %+v; after: %+v", before, settle(t, gate, &before))

	if result := gate.Stop(); result.Exit != 0 {
		t.Errorf("SIGTERM gave exit %d", result.Exit)
	}
	checkLeftovers(t, minio.Objects(t, bucket), minio.Uploads(t, bucket))
}

// lastGreen polls /ready for so long, and returns when the last request that got a 200 was sent.
func lastGreen(gate *h.Gate, length time.Duration) (last time.Duration) {
	for began := time.Now(); time.Since(began) < length; time.Sleep(10 * time.Millisecond) {
		if sent := time.Since(began); h.Status(gate.URL+"/ready") == http.StatusOK {
			last = sent
		}
	}
	return last
}

func watchLive(t *testing.T, gate *h.Gate) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if status, body := h.Get(gate.URL + "/live"); status != http.StatusOK {
				t.Errorf("/live answered %d: %s", status, body)
				return
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

type pushed struct {
	reference string
	image     v1.Image
}

// traffic pushes and pulls through the front. A fault may fail either, but must not spoil an acknowledged push.
type traffic struct {
	t      *testing.T
	front  string
	next   atomic.Int64
	failed atomic.Int64

	mu           sync.Mutex
	acknowledged []pushed
}

func (tr *traffic) during(work func()) {
	ctx, cancel := context.WithCancel(tr.t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	for range 3 {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
				tr.pushAndPull(ctx)
			}
		})
	}
	work()
}

func (tr *traffic) pushAndPull(ctx context.Context) {
	// Some clients give up in mid-request.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	n := tr.next.Add(1)
	p := pushed{fmt.Sprintf("%s/soak/app%d:v%d", tr.front, n%10, n), h.Image(1 << (10 + n%10))}
	if h.Push(ctx, p.reference, p.image) != nil {
		tr.failed.Add(1)
		return
	}
	tr.mu.Lock()
	tr.acknowledged = append(tr.acknowledged, p)
	p = tr.acknowledged[rand.IntN(len(tr.acknowledged))]
	tr.mu.Unlock()
	_ = h.Pull(ctx, p.reference, p.image) // every image is pulled again at the end
}

// sweptKey matches what the sweep of a later gate finds: an object in a scratch directory.
var sweptKey = regexp.MustCompile(`^(docker/registry/v2/_gate/[0-9a-f]+)/.`)

// checkLeftovers allows only what the sweep would remove. It finds an open upload by its directory's marker.
func checkLeftovers(t *testing.T, objects, uploads []string) {
	swept := map[string]bool{}
	for _, key := range objects {
		if m := sweptKey.FindStringSubmatch(key); m != nil {
			swept[m[1]] = true
		} else if !strings.HasPrefix(key, "docker/registry/v2/blobs/") && !strings.HasPrefix(key, "docker/registry/v2/repositories/soak/") {
			t.Errorf("%s is neither the registry's nor in the sweep's reach", key)
		}
	}
	for _, key := range uploads {
		if m := sweptKey.FindStringSubmatch(key); m != nil && !swept[m[1]] {
			t.Errorf("the upload %s has no marker by which the sweep would find it", key)
		}
	}
	t.Logf("scratch directories left for the sweep: %d", len(swept))
}
