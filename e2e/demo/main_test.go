package main

import (
	"testing"
	"time"
)

// The demo gives up if the gate turns ready, the registry never fails, or the corrected config does not work.
func TestDemoRunsToItsEnd(t *testing.T) {
	demo(t, 200*time.Millisecond)
}
