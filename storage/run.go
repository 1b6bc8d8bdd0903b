package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
)

// Result is what a rehearsal or a probe found.
type Result struct {
	// Findings has one entry for each cause, the worst first. Their Check and Source are empty.
	Findings []health.Finding
	Steps    []StepResult
	// Images says whether the root holds any.
	Images health.Status
}

// StepResult is how one step went.
type StepResult struct {
	Name    string  `json:"name"`
	OK      bool    `json:"ok"`
	Seconds float64 `json:"seconds"`
}

// outcome is a finished step; fault is nil, a warning, or why it failed.
type outcome struct {
	name  string
	took  time.Duration
	fault *Fault
}

func (o outcome) ok() bool {
	return o.fault == nil || o.fault.Impact == health.ImpactNone
}

func allOK(outcomes []outcome) bool {
	return !slices.ContainsFunc(outcomes, func(o outcome) bool { return !o.ok() })
}

// call runs one step. A failure costs impact, unless the driver knows better.
func call(ctx context.Context, name string, impact health.Impact, run func(context.Context) error) outcome {
	start := time.Now()
	err := run(ctx)
	o := outcome{name: name, took: time.Since(start)}
	if err != nil {
		fault := asFault(name, err)
		if fault.Impact == "" {
			fault.Impact = impact
		}
		o.fault = &fault
	}
	return o
}

func asFault(step string, err error) Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return *fault
	}
	f := health.Finding{Code: health.StorageError, Message: fmt.Sprintf("%s: %v", step, err), Fix: "look at the store's own logs"}
	switch {
	case errors.Is(err, ErrNotExist):
		f.Code, f.Message = health.DataCorrupt, fmt.Sprintf("%s: the store denies having an object that it holds", step)
		f.Fix = "the registry must be able to read what it has just written: check any cache or proxy in front of the store"
	case errors.Is(err, context.DeadlineExceeded):
		f.Code, f.Message, f.Transient = health.EndpointTimeout, "the store did not answer in time", true
	case errors.Is(err, context.Canceled):
		f = health.Finding{Code: health.CheckFailed, Message: "the rehearsal was interrupted", Transient: true}
	}
	return Fault{Finding: f}
}

// callAll runs steps in parallel, each once those before it have passed. None starts after stop has ended.
func callAll(ctx, stop context.Context, impact health.Impact, steps []Step) []outcome {
	type slot struct {
		outcome
		ran  bool
		done chan struct{}
	}
	byName := make(map[string]*slot, len(steps))
	slots := make([]slot, len(steps))
	var wg sync.WaitGroup
	for i, step := range steps {
		var before []*slot
		for _, name := range step.After {
			if byName[name] == nil {
				panic(fmt.Sprintf("storage: step %q comes after %q, which is not before it", step.Name, name))
			}
			before = append(before, byName[name])
		}
		mine := &slots[i]
		mine.done = make(chan struct{})
		byName[step.Name] = mine
		wg.Go(func() {
			defer close(mine.done)
			for _, b := range before {
				if <-b.done; !b.ran || !b.ok() {
					return
				}
			}
			mine.ran = true
			mine.outcome = call(ctx, step.Name, impact, func(ctx context.Context) error {
				if err := stop.Err(); err != nil {
					return err
				}
				return step.Run(ctx)
			})
		})
	}
	wg.Wait()
	var outcomes []outcome
	for _, s := range slots {
		if s.ran {
			outcomes = append(outcomes, s.outcome)
		}
	}
	return outcomes
}

// summarize gives one finding for each cause, however many steps it broke.
func summarize(outcomes []outcome, images health.Status) Result {
	result := Result{Images: images}
	var faults []Fault
	for _, o := range outcomes {
		result.Steps = append(result.Steps, StepResult{Name: o.name, OK: o.ok(), Seconds: o.took.Round(time.Microsecond).Seconds()})
		if o.fault != nil {
			faults = append(faults, *o.fault)
		}
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return health.ByImpact(a.Finding, b.Finding) })

	var causes []Fault
	for _, f := range faults {
		i := slices.IndexFunc(causes, func(c Fault) bool { return sameCause(c, f) })
		if i < 0 {
			i, causes = len(causes), append(causes, Fault{Finding: f.Finding})
		}
		for _, right := range f.Rights {
			if !slices.Contains(causes[i].Rights, right) {
				causes[i].Rights = append(causes[i].Rights, right)
			}
		}
	}
	for _, c := range causes {
		if rights := strings.Join(c.Rights, ", "); rights != "" {
			c.Message += "; missing: " + rights
			if c.Fix == "" {
				c.Fix = "grant " + rights
			}
		}
		result.Findings = append(result.Findings, c.Finding)
	}
	return result
}

func sameCause(a, b Fault) bool {
	if a.Transient != b.Transient {
		return false
	}
	// An outage shows as a reset to one request and a time-out to the next.
	return a.Transient || a.Code == b.Code && (a.Setting == b.Setting || a.Code == health.AccessDenied)
}

// outlive returns a context that ends grace after ctx does.
func outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			cancel()
		case <-later.Done():
		}
	})
	return later, func() { stop(); cancel() }
}
