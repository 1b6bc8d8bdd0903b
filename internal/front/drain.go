package front

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/registrygate/registry-gate/health"
)

// maxLogged bounds the log lines for uploads that are left behind.
const maxLogged = 100

// DrainResult is the answer to a drain or an undrain.
type DrainResult struct {
	// OK is set when the request was carried out.
	OK bool `json:"ok"`
	// Draining is the state afterwards.
	Draining bool `json:"draining"`
	// Uploads are those that stood in the way, or that a forced drain left behind. It is never null.
	Uploads []Upload `json:"uploads"`
	// Interrupted is set when an undrain ended the wait.
	Interrupted bool `json:"interrupted,omitempty"`
	// Unguarded is set when the gate has no front, and so cannot see uploads.
	Unguarded bool `json:"unguarded,omitempty"`
}

// Drainer takes the replica out of service when that orphans no upload, and puts it back.
type Drainer struct {
	front *Front
	set   func(health.Condition)
	log   logrus.FieldLogger

	// mu is taken inside the tracker's lock, never around it.
	mu sync.Mutex
	// drained is nil while in service.
	drained *health.Condition
	// unready counts the drains that have gone unready ahead of their wait.
	unready int
	// calls holds the drains under way, so that an undrain can end them.
	calls map[*drainCall]struct{}
}

type drainCall struct {
	cancel      context.CancelFunc
	interrupted bool
}

// NewDrainer returns a Drainer that reports the Draining condition to set. f is nil for a gate without a front.
func NewDrainer(f *Front, set func(health.Condition), log logrus.FieldLogger) *Drainer {
	return &Drainer{front: f, set: set, log: log, calls: map[*drainCall]struct{}{}}
}

// Drain goes out of service at the first moment within wait when no upload is open; with force, after wait at the
// latest. If ctx ends first, because the operator gave up, nothing changes.
func (d *Drainer) Drain(ctx context.Context, wait time.Duration, force bool) DrainResult {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	call := &drainCall{cancel: cancel}
	// Other replicas can continue shared uploads, so turning clients away first is safe and shortens the wait.
	ahead := 0
	if d.front != nil && d.front.uploads.shared && wait > 0 {
		ahead = 1
	}
	d.change(func() {
		d.calls[call] = struct{}{}
		d.unready += ahead
	})

	result := DrainResult{Uploads: []Upload{}, Unguarded: d.front == nil}
	drain := func(reason, message string) {
		d.change(func() {
			if result.OK = !call.interrupted && ctx.Err() == nil; result.OK {
				d.drained = &health.Condition{Type: health.Draining, Status: health.True, Reason: reason, Message: message}
			}
		})
	}
	clean := func() { drain("Drained", "drained by an operator; undrain puts it back") }
	if d.front == nil {
		clean()
	} else if open := d.front.uploads.whenNoneOpen(waiting, clean); len(open) > 0 {
		result.Uploads = open
		if force {
			drain("Forced", "drained by an operator with uploads open; undrain puts it back")
		}
	}

	d.change(func() {
		delete(d.calls, call)
		if result.Interrupted = call.interrupted; call.interrupted {
			result.OK = false
		} else {
			d.unready -= ahead
		}
		result.Draining = d.drained != nil || d.unready > 0
	})
	if result.OK {
		logLeftBehind(d.log, "forced drain", result.Uploads)
	} else {
		d.log.WithField("uploads", len(result.Uploads)).Info("drain not carried out")
	}
	return result
}

// Undrain puts the replica back in service, and ends any drain that is waiting.
func (d *Drainer) Undrain() DrainResult {
	d.change(func() {
		for call := range d.calls {
			call.interrupted = true
			call.cancel()
		}
		d.drained, d.unready = nil, 0
	})
	return DrainResult{OK: true, Uploads: []Upload{}}
}

// change applies edit and publishes the outcome in one step, so that conditions arrive in order.
func (d *Drainer) change(edit func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.conditionLocked()
	edit()
	if after := d.conditionLocked(); after != before {
		if d.front != nil {
			d.front.draining.Store(after.Status == health.True)
		}
		d.set(after)
	}
}

func (d *Drainer) conditionLocked() health.Condition {
	switch {
	case d.drained != nil:
		return *d.drained
	case d.unready > 0:
		return health.Condition{Type: health.Draining, Status: health.True, Reason: "Waiting", Message: "a drain is waiting for uploads in flight"}
	default:
		return health.Condition{Type: health.Draining, Status: health.False, Reason: "InService", Message: "not drained"}
	}
}

func logLeftBehind(log logrus.FieldLogger, by string, uploads []Upload) {
	for _, u := range uploads[:min(len(uploads), maxLogged)] {
		log.WithFields(logrus.Fields{"repository": u.Repository, "id": u.ID, "age_seconds": u.AgeSeconds}).Warnf("%s left an upload open", by)
	}
	if more := len(uploads) - maxLogged; more > 0 {
		log.Warnf("%s left %d more uploads open", by, more)
	}
}
