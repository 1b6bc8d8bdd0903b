package health

import (
	"context"
	"time"
)

// Check is one thing that a Monitor watches.
type Check struct {
	// Name is shown to users. A store's pull and push probes share one.
	Name string
	// Impact is the worst that its findings can be, and what is lost while it has no fresh result.
	Impact Impact
	// Run returns what is wrong now; only warnings, or nothing, is a pass.
	Run func(ctx context.Context) []Finding
	// Interval is the time between runs while it passes. With zero, the result of the start-up verification stands.
	Interval time.Duration
	// Threshold is how many transient failures in a row make it fail. Zero acts as one.
	Threshold int
	// Timeout bounds one whole run.
	Timeout time.Duration
	// Verified is set when the start-up verification has just run it, so that its findings count as the first result.
	Verified bool
	// Advisory keeps later failures away from readiness; they are still reported.
	Advisory bool
}
