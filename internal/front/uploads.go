package front

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxUploads bounds the uploads that are remembered between requests.
	maxUploads = 100_000
	// pushGap is how long a stopping front waits for a push's next request, such as the manifest after the last layer.
	pushGap = 2 * time.Second
	// pollInterval is how soon a waiter notices what only time changes: that an upload has gone silent.
	pollInterval = 50 * time.Millisecond
)

// Upload is an open upload, as shown to an operator.
type Upload struct {
	Repository string `json:"repository"`
	// ID is empty until the registry has answered the POST.
	ID string `json:"id"`
	// AgeSeconds counts from the first request on it that this gate saw.
	AgeSeconds float64 `json:"ageSeconds"`
	InFlight   bool    `json:"inFlight"`
}

type uploadKey struct{ repository, id string }

type upload struct {
	uploadKey
	started time.Time
	// accepted is set once the registry has shown that it exists, so refused requests leave nothing behind.
	accepted bool
	finished bool
	requests int
	// place and restingSince are set between requests.
	place        *list.Element
	restingSince time.Time
}

// uploadRequest is one request in flight on an upload.
type uploadRequest struct {
	upload *upload
	// body is nil if the request has none.
	body *requestBody
}

// waiter is a function to run at the first moment when no upload is open.
type waiter struct {
	then func()
	done chan struct{}
}

// tracker knows which uploads are open.
type tracker struct {
	shared bool
	idle   time.Duration
	limit  int
	// forgot is told why an unfinished upload was dropped. It is called with mu held.
	forgot func(reason string)

	mu       sync.Mutex
	byKey    map[uploadKey]*upload
	inFlight map[*uploadRequest]struct{}
	resting  list.List // of *upload, the longest silent first
	waiters  map[*waiter]struct{}
	// pushes holds, by repository, when a push last made progress.
	pushes map[string]time.Time
	swept  time.Time
}

func newTracker(shared bool, idle time.Duration, forgot func(reason string)) *tracker {
	return &tracker{
		shared: shared, idle: idle, limit: maxUploads, forgot: forgot,
		byKey:    map[uploadKey]*upload{},
		inFlight: map[*uploadRequest]struct{}{},
		waiters:  map[*waiter]struct{}{},
		pushes:   map[string]time.Time{},
	}
}

// begin records a request before it is forwarded. id is empty for the POST that starts an upload.
func (t *tracker) begin(repository, id string, body *requestBody) *uploadRequest {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expireLocked()
	u := t.byKey[uploadKey{repository, id}]
	if u == nil {
		// The copies let go of the request line, which holds the upload's state token.
		u = &upload{uploadKey: uploadKey{strings.Clone(repository), strings.Clone(id)}, started: time.Now()}
		if id != "" {
			t.byKey[u.uploadKey] = u
		}
	}
	if u.place != nil {
		t.resting.Remove(u.place)
		u.place = nil
	}
	u.requests++
	r := &uploadRequest{upload: u, body: body}
	t.inFlight[r] = struct{}{}
	return r
}

// accept records that the registry knows the upload by id. It must precede the reply, which lets the client go on.
func (t *tracker) accept(r *uploadRequest, id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := r.upload
	if u.id == "" {
		key := uploadKey{u.repository, strings.Clone(id)}
		if id == "" || t.byKey[key] != nil {
			return
		}
		u.uploadKey, t.byKey[key] = key, u
	}
	u.accepted = true
}

// finish records that the registry has completed or discarded the upload.
func (t *tracker) finish(r *uploadRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.upload.finished = true
}

// end records that the request is over, however it went.
func (t *tracker) end(r *uploadRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wakeLocked()
	delete(t.inFlight, r)
	u := r.upload
	if u.requests--; u.requests > 0 {
		return
	}
	if t.shared || u.finished || !u.accepted {
		delete(t.byKey, u.uploadKey)
		return
	}
	u.restingSince, u.place = time.Now(), t.resting.PushBack(u)
	switch {
	case r.body.silence() >= t.idle:
		t.forgetLocked(u, forgotIdle)
	case t.resting.Len() > t.limit:
		t.forgetLocked(t.resting.Front().Value.(*upload), forgotLimit)
	}
}

func (t *tracker) forgetLocked(u *upload, reason string) {
	t.resting.Remove(u.place)
	delete(t.byKey, u.uploadKey)
	t.forgot(reason)
}

func (t *tracker) expireLocked() {
	for e := t.resting.Front(); e != nil; e = t.resting.Front() {
		u := e.Value.(*upload)
		if time.Since(u.restingSince) < t.idle {
			return
		}
		t.forgetLocked(u, forgotIdle)
	}
}

// activeLocked returns the uploads with a request in flight, but for those whose client went silent in mid-body.
func (t *tracker) activeLocked() map[*upload]struct{} {
	active := map[*upload]struct{}{}
	for r := range t.inFlight {
		if r.body.silence() < t.idle {
			active[r.upload] = struct{}{}
		}
	}
	return active
}

func (t *tracker) countLocked() int {
	t.expireLocked()
	return t.resting.Len() + len(t.activeLocked())
}

func (t *tracker) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.countLocked()
}

// needsConnections reports whether an unfinished upload depends on its client still reaching this replica.
func (t *tracker) needsConnections() bool {
	if t.shared {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expireLocked()
	for r := range t.inFlight {
		if !r.upload.finished {
			return true
		}
	}
	return t.resting.Len() > 0
}

// listLocked returns the open uploads, the oldest first.
func (t *tracker) listLocked() []Upload {
	t.expireLocked()
	now, open := time.Now(), []Upload{}
	add := func(u *upload) {
		open = append(open, Upload{u.repository, u.id, now.Sub(u.started).Round(time.Millisecond).Seconds(), u.requests > 0})
	}
	for u := range t.activeLocked() {
		add(u)
	}
	for e := t.resting.Front(); e != nil; e = e.Next() {
		add(e.Value.(*upload))
	}
	slices.SortStableFunc(open, func(a, b Upload) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) })
	return open
}

func (t *tracker) list() []Upload {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listLocked()
}

// wakeLocked runs the waiters in the very step that closes the last upload: on a busy registry the moment is too
// short for another goroutine to catch.
func (t *tracker) wakeLocked() {
	if len(t.waiters) == 0 || t.countLocked() > 0 {
		return
	}
	for w := range t.waiters {
		w.then()
		close(w.done)
	}
	clear(t.waiters)
}

// whenNoneOpen runs then at the first moment when no upload is open; none can begin until it returns. If ctx ends
// first, it returns the uploads in the way. It looks once even if ctx has already ended.
func (t *tracker) whenNoneOpen(ctx context.Context, then func()) []Upload {
	w := &waiter{then: then, done: make(chan struct{})}
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiters[w] = struct{}{}
	for {
		t.wakeLocked()
		if _, waiting := t.waiters[w]; !waiting {
			return nil
		}
		if ctx.Err() != nil {
			// The last upload may have expired since the look above; then go round once more.
			if open := t.listLocked(); len(open) > 0 {
				delete(t.waiters, w)
				return open
			}
			continue
		}
		t.mu.Unlock()
		select {
		case <-w.done:
		case <-tick.C:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
}

// pushed records a step of a push to repository. Even a tag may not be the last: another tag or another push may follow.
func (t *tracker) pushed(repository string) {
	if t.shared {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.swept) >= pushGap {
		t.sweepPushesLocked()
	}
	t.pushes[strings.Clone(repository)] = time.Now()
}

func (t *tracker) sweepPushesLocked() {
	t.swept = time.Now()
	for repository, at := range t.pushes {
		if t.swept.Sub(at) >= pushGap {
			delete(t.pushes, repository)
		}
	}
}

// awaitPushes returns when no upload is open and no push is between two of its steps, or when ctx ends.
func (t *tracker) awaitPushes(ctx context.Context) {
	for ctx.Err() == nil {
		between := false
		t.whenNoneOpen(ctx, func() {
			t.sweepPushesLocked()
			between = len(t.pushes) > 0
		})
		if !between {
			return
		}
		time.Sleep(pollInterval)
	}
}
