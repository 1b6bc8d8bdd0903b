package health

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestACheckFailsUntilItHasPassedOnce(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.checks[0].Verified = false
		r.pull.does(func(context.Context) []Finding {
			time.Sleep(10 * time.Millisecond)
			return []Finding{refused}
		})
		r.start()
		r.want("live | check_stale")
		pass(10 * time.Millisecond)
		r.want("live | endpoint_unreachable")
		r.pull.gives()
		pass(100 * time.Millisecond)
		r.want("live ready push")
		r.wantCalls(&r.push, 0)
	})
}

func TestAHealthyStoreGetsOneCallAnInterval(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start()
		pass(time.Hour)
		r.wantCalls(&r.pull, 360)
		r.wantCalls(&r.push, 12)
		r.wantLog("gate ready")
	})
}

func TestADefiniteErrorNeedsOneRetryToConfirmIt(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start()
		r.pull.does(func(context.Context) []Finding {
			r.pull.gives()
			return []Finding{noBucket}
		})
		pass(10 * time.Second)
		r.wantCalls(&r.pull, 2)
		r.wantLog("gate ready")

		r.pull.gives(noBucket)
		pass(10 * time.Second)
		r.wantCalls(&r.pull, 4)
		r.want("live | bucket_not_found")
	})
}

func TestTransientErrorsCountInARowUpToTheThreshold(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start()
		r.pull.gives(refused)
		pass(20 * time.Second)
		r.pull.gives()
		pass(10 * time.Second)
		r.pull.gives(refused)
		pass(29 * time.Second)
		r.want("live ready push")
		pass(time.Second)
		r.want("live | endpoint_unreachable")
	})
	scenario(t, func(_ *testing.T, r *rig) {
		r.checks[0].Threshold = 0
		r.start()
		r.pull.gives(refused)
		pass(10 * time.Second)
		r.want("live | endpoint_unreachable")
	})
}

func TestAStoreIsSeenBackWithinThreeSeconds(t *testing.T) {
	for outage := 40 * time.Second; outage < 45*time.Second; outage += 170 * time.Millisecond {
		scenario(t, func(_ *testing.T, r *rig) {
			r.start()
			r.pull.gives(refused)
			pass(outage)
			r.want("live | endpoint_unreachable")
			r.pull.does(func(context.Context) []Finding {
				time.Sleep(time.Second)
				return nil
			})
			pass(3 * time.Second)
			r.want("live ready push")
		})
	}
}

func TestAFailingPushBacksOffWithJitter(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.push.gives(denied)
		last := time.Now()
		r.start(denied)
		pass(30 * time.Minute)
		r.want("live ready | access_denied")
		r.wantCondition(PushReady, False, "AccessDenied")

		limit, gaps := 2*time.Second, map[time.Duration]bool{}
		for _, call := range r.push.called() {
			gap := call.Sub(last)
			if gap > limit || gap < limit*4/5 || gaps[gap] {
				t.Fatalf("a pause of %s, want a new one a little under %s", gap, limit)
			}
			last, limit, gaps[gap] = call, min(2*limit, 5*time.Minute), true
		}
		if len(gaps) < 12 {
			t.Errorf("only %d calls", len(gaps))
		}
		r.push.gives()
		pass(5 * time.Minute)
		r.want("live ready push")
	})
}

func TestPushIsTriedAtOnceWhenPullRecovers(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start()
		r.pull.gives(refused)
		r.push.gives(refused)
		pass(time.Hour)
		r.pull.gives()
		r.push.gives()
		pass(2 * time.Second)
		r.want("live ready push")
	})
}

func TestAFullStoreIsAStateThatSkipsTheThreshold(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start(full)
		r.want("live ready | storage_full")
		pass(2 * time.Second)
		r.want("live ready push")
		r.push.gives(full)
		pass(time.Until(r.push.called()[0].Add(5 * time.Minute)))
		r.want("live ready | storage_full")
	})
}

func TestACallThatNeverReturnsTimesOutEachInterval(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		mount := make(chan struct{})
		r.pull.does(func(context.Context) []Finding {
			<-mount
			return nil
		})
		r.start()
		pass(35 * time.Second)
		r.want("live ready push")
		pass(time.Second)
		r.want("live | endpoint_timeout")
		pass(time.Hour)
		r.want("live | endpoint_timeout")
		r.wantCalls(&r.pull, 1)

		// The late answer is an hour old, and must not count.
		r.pull.gives(noBucket)
		close(mount)
		pass(2 * time.Second)
		r.wantLog("gate ready", "store failing endpoint_timeout", "gate not ready", "store failing bucket_not_found")
	})
}

func TestACheckThatHeedsItsDeadlineNamesTheCause(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.pull.does(func(ctx context.Context) []Finding {
			<-ctx.Done()
			return []Finding{refused}
		})
		r.start()
		pass(35 * time.Second)
		r.want("live | endpoint_unreachable")
	})
}

func TestAPanicIsAFindingWithoutItsValue(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.pull.does(func(context.Context) []Finding { panic("hunter2") })
		r.start()
		pass(10 * time.Second)
		r.want("live | check_failed")
		if message := r.Snapshot().Findings[0].Message; strings.Contains(message, "hunter2") {
			t.Errorf("message is %q", message)
		}
		r.pull.gives()
		pass(2 * time.Second)
		r.want("live ready push")
	})
}

func TestProbeSoonRunsPullChecksAtMostEveryTwoSeconds(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.start()
		r.pull.gives(refused)
		for range 50 {
			r.ProbeSoon()
			pass(100 * time.Millisecond)
		}
		r.wantCalls(&r.pull, 3)
		r.wantCalls(&r.push, 0)
		r.want("live | endpoint_unreachable")
	})
}

func TestRunWaitsForCleanUpButNotForEver(t *testing.T) {
	for cleanUp, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 5 * time.Second} {
		scenario(t, func(t *testing.T, r *rig) {
			r.push.does(func(ctx context.Context) []Finding {
				<-ctx.Done()
				time.Sleep(cleanUp)
				return []Finding{denied}
			})
			r.start()
			pass(5*time.Minute + time.Second)
			start := time.Now()
			r.cancel()
			synctest.Wait()
			r.want("live")
			<-r.done
			if took := time.Since(start); took != want {
				t.Errorf("Run returned after %s, want %s", took, want)
			}
			pass(cleanUp)
			r.wantLog("gate ready", "gate not ready")
		})
	}
}
