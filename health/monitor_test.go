package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	refused  = Finding{Check: "store", Code: EndpointUnreachable, Impact: ImpactPull, Message: "refused", Transient: true}
	noBucket = Finding{Check: "store", Code: BucketNotFound, Impact: ImpactPull, Message: "no bucket"}
	denied   = Finding{Check: "store", Code: AccessDenied, Impact: ImpactPush, Message: "denied"}
	full     = Finding{Check: "store", Code: StorageFull, Impact: ImpactPush, Message: "full", Transient: true}
	private  = Finding{Check: "store", Code: RedirectPrivate, Impact: ImpactNone, Message: "private"}
	noSecret = Finding{Check: "config", Code: SecretUnset, Impact: ImpactNone, Message: "no secret"}
)

// dependency is what a check talks to.
type dependency struct {
	mu     sync.Mutex
	answer func(context.Context) []Finding
	calls  []time.Time
}

func (d *dependency) does(answer func(context.Context) []Finding) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.answer = answer
}

func (d *dependency) gives(findings ...Finding) {
	d.does(func(context.Context) []Finding { return findings })
}

func (d *dependency) called() []time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.calls)
}

func (d *dependency) run(ctx context.Context) []Finding {
	d.mu.Lock()
	d.calls = append(d.calls, time.Now())
	answer := d.answer
	d.mu.Unlock()
	if answer == nil {
		return nil
	}
	return answer(ctx)
}

// rig is a Monitor of one store with the gate's default timings, in a synctest bubble.
type rig struct {
	*Monitor
	t          *testing.T
	pull, push dependency
	checks     []Check
	cancel     context.CancelFunc
	done       chan struct{}

	logMu sync.Mutex
	log   []string
}

func scenario(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, done: make(chan struct{})}
		r.Monitor = NewMonitor(Options{OnChange: func(c Change) {
			r.logMu.Lock()
			defer r.logMu.Unlock()
			r.log = append(r.log, strings.TrimSpace(c.Subject+" "+c.State+" "+c.Reason))
		}})
		r.checks = []Check{
			{Name: "store", Impact: ImpactPull, Run: r.pull.run, Interval: 10 * time.Second, Threshold: 3, Timeout: 5 * time.Second, Verified: true},
			{Name: "store", Impact: ImpactPush, Run: r.push.run, Interval: 5 * time.Minute, Threshold: 3, Timeout: 5 * time.Second, Verified: true},
		}
		test(t, r)
	})
}

func (r *rig) start(verified ...Finding) {
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		r.Run(ctx, r.checks, verified)
		close(r.done)
	}()
	r.t.Cleanup(func() {
		r.cancel()
		<-r.done
	})
	synctest.Wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// want compares with "[live] [ready] [push] | codes...".
func (r *rig) want(state string) {
	r.t.Helper()
	s := r.Snapshot()
	var words []string
	if s.Live {
		words = append(words, "live")
	}
	if len(s.NotReady) == 0 {
		words = append(words, "ready")
	}
	if len(s.NoPush) == 0 {
		words = append(words, "push")
	}
	for i, f := range s.Findings {
		if i == 0 {
			words = append(words, "|")
		}
		words = append(words, string(f.Code))
	}
	if got := strings.Join(words, " "); got != state {
		r.t.Fatalf("state is %q, want %q", got, state)
	}
}

func (r *rig) condition(kind string) Condition {
	all := r.Snapshot().Conditions
	return all[slices.IndexFunc(all, func(c Condition) bool { return c.Type == kind })]
}

func (r *rig) wantCondition(kind string, status Status, reason string) {
	r.t.Helper()
	if c := r.condition(kind); c.Status != status || c.Reason != reason {
		r.t.Fatalf("%s is %s/%s, want %s/%s", kind, c.Status, c.Reason, status, reason)
	}
}

func (r *rig) wantCalls(d *dependency, n int) {
	r.t.Helper()
	if got := len(d.called()); got != n {
		r.t.Fatalf("%d calls, want %d", got, n)
	}
}

func (r *rig) wantLog(lines ...string) {
	r.t.Helper()
	synctest.Wait()
	r.logMu.Lock()
	defer r.logMu.Unlock()
	if !slices.Equal(r.log, lines) {
		r.t.Fatalf("changes are %q, want %q", r.log, lines)
	}
}

func TestLiveAndNotReadyUntilRun(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.want("live")
		r.wantCondition(PullReady, False, "Starting")
		r.Starting([]Finding{noSecret})
		r.want("live | secret_unset")
		r.Starting([]Finding{noBucket})
		pass(time.Hour)
		r.want("live | bucket_not_found")
		r.wantCondition(PushReady, False, "BucketNotFound")

		r.start()
		r.Starting([]Finding{noBucket})
		r.want("live ready push")
		r.wantCondition(PullReady, True, "ChecksPass")
		r.wantCalls(&r.pull, 0)
	})
}

func TestVerifiedWarningsLastAsLongAsTheirCheckGivesThem(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start(private, noSecret)
		r.want("live ready push | redirect_private secret_unset")
		pass(10 * time.Second)
		r.want("live ready push | secret_unset")
	})
}

func TestAFailureThatNoCheckJudgesStands(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.checks[1].Interval = 0
		r.start(denied)
		pass(time.Hour)
		r.want("live ready | access_denied")
		r.wantCalls(&r.push, 0)
	})
	scenario(t, func(_ *testing.T, r *rig) {
		r.start(Finding{Check: "config", Code: ConfigInvalid, Impact: ImpactPull})
		pass(time.Hour)
		r.want("live | config_invalid")
	})
}

func TestWithoutAPushCheckItIsReadOnly(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.checks = r.checks[:1]
		r.start()
		r.want("live ready")
		r.wantCondition(PushReady, False, "ReadOnly")
	})
}

func TestAdvisoryFailuresAreReportedAndLeaveReadinessAlone(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.checks[0].Advisory = true
		r.start()
		r.pull.gives(noBucket)
		pass(10 * time.Second)
		r.want("live ready | bucket_not_found")
		r.wantCondition(PullReady, False, "BucketNotFound")
	})
	scenario(t, func(_ *testing.T, r *rig) {
		r.checks[0].Advisory, r.checks[0].Verified = true, false
		r.pull.gives(noBucket)
		r.start()
		r.want("live | bucket_not_found")
	})
}

func TestOneFaultSeenByBothProbesIsOneFinding(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		r.pull.gives(noBucket)
		r.push.gives(noBucket)
		pass(6 * time.Minute)
		r.want("live | bucket_not_found")
		if s := r.Snapshot(); s.Findings[0].Impact != ImpactPull || s.Checks[1].Findings[0].Impact != ImpactPush {
			t.Errorf("impacts are wrong in %+v", s)
		}
	})
}

func TestEachChangeIsReportedOnce(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start(noSecret)
		r.pull.does(func(context.Context) []Finding {
			f := noBucket
			f.Message = time.Now().String()
			return []Finding{f}
		})
		pass(time.Minute)
		r.pull.gives(refused)
		pass(time.Minute)
		r.pull.gives()
		pass(time.Minute)
		r.wantLog("gate ready", "store failing bucket_not_found", "gate not ready", "store failing endpoint_unreachable",
			"store passing", "gate ready")
	})
}

func TestTheLastFiftyChangesAreKept(t *testing.T) {
	m := NewMonitor(Options{})
	for i := range 120 {
		m.Set(Condition{Type: InUse, Status: True, Reason: fmt.Sprint(i)})
	}
	if c := m.Snapshot().Changes; len(c) != 50 || c[0].Reason != "70" || c[49].Reason != "119" {
		t.Errorf("kept %v", c)
	}
}

func TestConditionsKeepTheirTimestamps(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		start := time.Now()
		for _, step := range []struct {
			set                 Condition
			transition, updated time.Duration
		}{
			{Condition{Status: Unknown, Reason: "A"}, 0, 0},
			{Condition{Status: Unknown, Reason: "A"}, 0, 0},
			{Condition{Status: Unknown, Reason: "A", Message: "new"}, 0, 2},
			{Condition{Status: True, Reason: "B"}, 3, 3},
			{Condition{Status: False, Reason: "B"}, 4, 3},
		} {
			step.set.Type = InUse
			r.Set(step.set)
			c := r.condition(InUse)
			if c.LastTransitionTime.Sub(start) != step.transition*time.Second || c.LastUpdateTime.Sub(start) != step.updated*time.Second {
				t.Errorf("after %+v: %+v", step, c)
			}
			pass(time.Second)
		}
		r.wantLog("InUse Unknown A", "InUse True B", "InUse False B")
		r.Set(Condition{Type: PullReady, Status: True})
		r.wantCondition(PullReady, False, "Starting")
	})
}

func TestDrainingAndStoppingEndReadiness(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start()
		r.Set(Condition{Type: Draining, Status: True})
		r.want("live")
		r.wantCondition(PullReady, True, "ChecksPass")
		r.Set(Condition{Type: Draining, Status: False})
		r.want("live ready push")
		r.Stop()
		pass(time.Minute)
		r.want("live")
		r.cancel()
		pass(time.Hour)
		r.want("live")
		r.wantCondition(PullReady, False, "Stopping")
	})
}

func TestAStuckLoopGoesStaleAndThenNotLive(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		unblock := make(chan struct{})
		r.Monitor = NewMonitor(Options{OnChange: func(c Change) {
			if c.State == "warning" {
				<-unblock
			}
		}})
		r.start()
		r.pull.gives(private)
		pass(39 * time.Second)
		r.want("live ready push | redirect_private")
		pass(time.Second)
		r.want("live | check_stale")
		r.wantCondition(PullReady, Unknown, "CheckStale")
		pass(time.Minute)
		r.want("| check_stale")
		r.wantCalls(&r.pull, 1)

		close(unblock)
		synctest.Wait()
		r.want("live ready push | redirect_private")
	})
}

func TestSnapshotsAskNoDependency(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		first := r.Snapshot()
		for range 10000 {
			if r.Snapshot() != first {
				t.Fatal("the snapshot was made anew")
			}
		}
		r.wantCalls(&r.pull, 0)
	})
}
