package soak

import (
	"math"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

// resources are what a leak would grow.
type resources struct{ Goroutines, Descriptors, HeapMiB, PrivateMiB float64 }

// settle returns the least of each over a few seconds. Given a start, it waits until they are back there.
func settle(t *testing.T, gate *h.Gate, start *resources) resources {
	t.Helper()
	h.Client.CloseIdleConnections()
	least := resources{math.Inf(1), math.Inf(1), math.Inf(1), math.Inf(1)}
	// The gate keeps idle connections to the registry and the store for 90 s, and Go gives memory back later still.
	for began := time.Now(); time.Since(began) < 3*time.Second || start != nil && !least.near(*start); time.Sleep(100 * time.Millisecond) {
		least = resources{
			min(least.Goroutines, gate.Metric("go_goroutines")), min(least.Descriptors, gate.Metric("process_open_fds")),
			min(least.HeapMiB, math.Round(gate.Metric("go_memstats_heap_alloc_bytes")/(1<<20))), min(least.PrivateMiB, math.Round(gate.Memory("RssAnon"))),
		}
		if time.Since(began) > 3*h.Patience {
			t.Fatalf("the gate went from %+v to %+v", start, least)
		}
	}
	return least
}

// near allows for pooled buffers. A short run does not wait for every kept connection, each a descriptor and two goroutines.
func (r resources) near(start resources) bool {
	kept := 0.0
	if *duration == 0 {
		kept = 8
	}
	return r.Goroutines <= start.Goroutines+2*kept && r.Descriptors <= start.Descriptors+kept &&
		r.HeapMiB <= start.HeapMiB+4 && r.PrivateMiB <= start.PrivateMiB+16
}
