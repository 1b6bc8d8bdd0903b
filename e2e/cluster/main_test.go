//go:build linux

// Package cluster tests the chart and the Kubernetes commands on a real cluster. See README.md.
package cluster

import (
	"flag"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// patience bounds a wait for something that must happen. It is generous, for a busy machine.
const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	// The tests mostly wait, so run more of them at once than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	harness.RunTests(m)
}

// eventually retries try until it returns nil, and fails the test with the last error after patience.
func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", patience, what, err)
		}
		time.Sleep(time.Second)
	}
}
