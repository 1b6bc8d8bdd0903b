package health

import (
	"context"
	"fmt"
	"runtime"
	"time"
)

const (
	defaultTimeout = 30 * time.Second
	// returnGrace lets a check that heeds its deadline say in its own words what timed out.
	returnGrace = 250 * time.Millisecond
)

// runner calls one check, which may hang or panic, with at most one call outstanding.
type runner struct {
	check Check
	// outstanding gets the result of a call that was given up on; nil if there is none.
	outstanding chan []Finding
}

func (r *runner) run(ctx context.Context) []Finding {
	if ctx.Err() != nil {
		return nil
	}
	if r.busy() {
		return r.timedOut()
	}
	result := make(chan []Finding, 1)
	go r.call(ctx, result)
	select {
	case findings := <-result:
		return findings
	case <-ctx.Done():
	case <-time.After(r.check.Timeout + returnGrace):
	}
	r.outstanding = result
	return r.timedOut()
}

// busy reports whether an earlier call has yet to return. Its result is dropped, being of unknown age.
func (r *runner) busy() bool {
	select {
	case <-r.outstanding:
		r.outstanding = nil
	default:
	}
	return r.outstanding != nil
}

func (r *runner) finish(limit time.Duration) {
	if r.busy() {
		select {
		case <-r.outstanding:
		case <-time.After(limit):
		}
	}
}

func (r *runner) call(ctx context.Context, result chan<- []Finding) {
	ctx, cancel := context.WithTimeout(ctx, r.check.Timeout)
	defer cancel()
	defer func() {
		if v := recover(); v != nil {
			result <- r.panicked(v)
		}
	}()

	var findings []Finding
	for _, f := range r.check.Run(ctx) {
		f.Check = r.check.Name
		if f.Impact.WorseThan(r.check.Impact) || f.Impact == "" {
			f.Impact = r.check.Impact
		}
		findings = append(findings, f)
	}
	result <- worstFirst(findings)
}

func (r *runner) timedOut() []Finding {
	return []Finding{{
		Check: r.check.Name, Code: EndpointTimeout, Impact: r.check.Impact, Transient: true,
		Message: fmt.Sprintf("a call has not returned after %s", r.check.Timeout),
		Fix:     "look for a hung mount, or a server that accepts connections and does not answer",
	}}
}

func (r *runner) panicked(v any) []Finding {
	// Only the runtime's own messages are sure to hold no secret.
	what := fmt.Sprintf("a value of type %T", v)
	if err, ok := v.(runtime.Error); ok {
		what = err.Error()
	}
	return []Finding{{
		Check: r.check.Name, Code: CheckFailed, Impact: r.check.Impact,
		Message: "the check panicked: " + what,
		Fix:     "this is a fault in the gate: report it",
	}}
}
