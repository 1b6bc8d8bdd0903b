package front

import (
	"context"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/registrygate/registry-gate/health"
)

type drainRig struct {
	*rig
	*Drainer
	t *testing.T

	seen    sync.Mutex
	reasons []string
}

func drainTest(t *testing.T, shared bool, test func(*testing.T, *drainRig)) {
	synctest.Test(t, func(t *testing.T) {
		d := &drainRig{rig: newRig(t, Options{SharedUploads: shared}), t: t}
		d.Drainer = NewDrainer(d.Front, func(c health.Condition) {
			d.seen.Lock()
			defer d.seen.Unlock()
			d.reasons = append(d.reasons, c.Reason)
		}, d.Front.log)
		test(t, d)
	})
}

// background starts a drain and returns once it is waiting.
func (d *drainRig) background(ctx context.Context, force bool) <-chan DrainResult {
	result := make(chan DrainResult, 1)
	go func() { result <- d.Drain(ctx, 30*time.Second, force) }()
	synctest.Wait()
	return result
}

// expect checks every Draining condition so far, by its reason.
func (d *drainRig) expect(want string) {
	d.t.Helper()
	d.seen.Lock()
	defer d.seen.Unlock()
	if got := strings.Join(d.reasons, " "); got != want {
		d.t.Errorf("conditions: %q, want %q", got, want)
	}
}

func TestDrainRefusesAndChangesNothing(t *testing.T) {
	drainTest(t, false, func(t *testing.T, d *drainRig) {
		d.open("id")
		time.Sleep(7 * time.Second)
		if got, want := d.Drain(t.Context(), 0, false), (DrainResult{Uploads: []Upload{{"app", "id", 7, false}}}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if got := d.Drain(t.Context(), time.Second, false); got.OK {
			t.Errorf("after waiting in vain: %+v", got)
		}
		d.expect("")
		d.complete("id")
		d.expect("")
		if got := d.Drain(t.Context(), 0, false); !got.OK || !got.Draining {
			t.Errorf("with nothing open: %+v", got)
		}
		d.open("late")
		if got := d.Drain(t.Context(), 0, false); got.OK || !got.Draining {
			t.Errorf("drained, with a late upload: %+v", got)
		}
		d.Undrain()
		d.expect("Drained InService")
	})
}

func TestWaitCatchesTheShortestGap(t *testing.T) {
	drainTest(t, false, func(t *testing.T, d *drainRig) {
		d.open("first")
		result := d.background(t.Context(), false)
		d.expect("")
		d.complete("first")
		d.expect("Drained")
		d.open("second")
		if got := <-result; !got.OK || len(got.Uploads) != 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestWaitOutlastsAVanishedClient(t *testing.T) {
	drainTest(t, false, func(t *testing.T, d *drainRig) {
		d.open("id")
		began := time.Now()
		if got := d.Drain(t.Context(), time.Hour, false); !got.OK || time.Since(began) != time.Minute {
			t.Errorf("got %+v after %v", got, time.Since(began))
		}
	})
}

func TestForceLogsWhatItLeaves(t *testing.T) {
	drainTest(t, false, func(t *testing.T, d *drainRig) {
		d.open("orphan")
		result := d.background(t.Context(), true)
		d.expect("")
		if got := <-result; !got.OK || len(got.Uploads) != 1 || !strings.Contains(d.logged(), "id=orphan") {
			t.Errorf("got %+v, logged:\n%s", got, d.logged())
		}
		d.expect("Forced")
	})
}

func TestSharedUploadsAreOpenOnlyInFlight(t *testing.T) {
	drainTest(t, true, func(t *testing.T, d *drainRig) {
		d.open("resting")
		chunk := d.uploads.begin("app", "busy", nil)
		if got := d.Drain(t.Context(), 0, false); got.OK || len(got.Uploads) != 1 {
			t.Errorf("got %+v", got)
		}
		d.expect("")

		result := d.background(t.Context(), false)
		d.expect("Waiting")
		if got := <-result; got.OK || got.Draining {
			t.Errorf("after the time-out: %+v", got)
		}
		d.expect("Waiting InService")

		result = d.background(t.Context(), false)
		d.uploads.accept(chunk, "busy")
		d.uploads.end(chunk)
		if got := <-result; !got.OK {
			t.Errorf("after the chunk: %+v", got)
		}
		d.expect("Waiting InService Waiting Drained")
	})
}

func TestTimeOutDoesNotUndoAnotherDrain(t *testing.T) {
	drainTest(t, true, func(t *testing.T, d *drainRig) {
		d.uploads.begin("app", "id", nil)
		result := d.background(t.Context(), false)
		d.Drain(t.Context(), 0, true)
		if got := <-result; got.OK || !got.Draining {
			t.Errorf("got %+v", got)
		}
		d.expect("Waiting Forced")
	})
}

func TestAbandonedDrainNeverTakesEffect(t *testing.T) {
	drainTest(t, true, func(t *testing.T, d *drainRig) {
		chunk := d.uploads.begin("app", "id", nil)
		ctx, giveUp := context.WithCancel(t.Context())
		result := d.background(ctx, true)
		giveUp()
		if got := <-result; got.OK {
			t.Errorf("after the operator left: %+v", got)
		}

		result = d.background(t.Context(), true)
		d.Undrain()
		d.uploads.end(chunk)
		if got := <-result; got.OK || !got.Interrupted {
			t.Errorf("after an undrain: %+v", got)
		}
		d.expect("Waiting InService Waiting InService")
	})
}
