package front

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
)

const (
	// statusClientGone is nginx's code for a client that left before the reply. It appears only in metrics and logs.
	statusClientGone = 499
	unavailableBody  = `{"errors":[{"code":"UNAVAILABLE","message":"service unavailable"}]}` + "\n"
	retryAfter       = "2"
)

// wellFormedDigest matches the digests that the registry goes on to compare with an upload.
var wellFormedDigest = regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$`)

// exchange follows one request and its reply on their way through.
type exchange struct {
	http.ResponseWriter
	front   *Front
	request *http.Request
	route   route
	body    *requestBody   // nil without one
	upload  *uploadRequest // nil unless the request is on an upload
	status  int
}

func (f *Front) forward(w http.ResponseWriter, r *http.Request) {
	x := &exchange{ResponseWriter: w, front: f, request: r, route: parseRoute(f.root, r.URL.Path)}
	// A tunnel would carry uploads past the tracker.
	delete(r.Header, "Upgrade")
	if r.ContentLength != 0 {
		x.body = &requestBody{ReadCloser: r.Body, received: f.metrics.received}
		// On a copy, because the server looks at its own Body to handle Expect: 100-continue.
		r = r.WithContext(r.Context())
		r.Body = x.body
	}
	if x.route.uploads(r.Method) {
		x.upload = f.uploads.begin(x.route.repository, x.route.ref, x.body)
	}
	f.metrics.inFlight.Inc()
	// Deferred, since the proxy panics to abort a reply that broke off.
	defer x.end(time.Now())
	f.proxy.ServeHTTP(x, r)
}

func (x *exchange) end(start time.Time) {
	f, took := x.front, time.Since(start)
	if x.upload != nil {
		f.uploads.end(x.upload)
	}
	f.metrics.inFlight.Dec()
	f.metrics.observe(x.route.kind, x.request.Method, x.status, took)
	if f.log.IsLevelEnabled(logrus.DebugLevel) {
		// Never the URL or a header: they hold state tokens and credentials.
		f.log.WithFields(logrus.Fields{
			"method": methodLabel(x.request.Method), "route": x.route.kind, "repository": x.route.repository,
			"status": x.status, "seconds": took.Seconds(),
		}).Debug("forwarded")
	}
}

// Unwrap lets the proxy flush.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK {
		x.answered(status)
	}
	x.ResponseWriter.WriteHeader(status)
}

// answered does the bookkeeping for a reply before the client can see it and act on it.
func (x *exchange) answered(status int) {
	f := x.front
	x.status = status
	f.onReply(string(x.route.kind), x.request.Method, status)
	if status >= http.StatusInternalServerError {
		f.errors.add()
	}
	if x.upload != nil {
		x.trackUpload()
	}
	// A push asks for each layer, and skips those that the registry has.
	if status == http.StatusCreated || x.request.Method == http.MethodHead && x.route.kind == kindBlob && status < http.StatusBadRequest {
		f.uploads.pushed(x.route.repository)
	}
	// A kept connection would bring its client back here whatever /ready says, which only an open upload needs.
	if (f.draining.Load() || f.stopping.Load()) && !f.uploads.needsConnections() {
		x.Header().Set("Connection", "close")
	}
}

func (x *exchange) trackUpload() {
	uploads, method := x.front.uploads, x.request.Method
	success := x.status < http.StatusMultipleChoices
	switch {
	case x.status == http.StatusCreated, success && method == http.MethodDelete:
		// A POST is answered 201 when it mounted the blob or carried all of it.
		uploads.finish(x.upload)
	case x.route.kind == kindUpload:
		if x.status == http.StatusAccepted {
			uploads.accept(x.upload, x.newUploadID())
		}
	case success && method != http.MethodOptions, x.status == http.StatusRequestedRangeNotSatisfiable:
		uploads.accept(x.upload, x.route.ref)
	}
}

// newUploadID prefers Location, which is where the client will go, to the optional Docker-Upload-UUID.
func (x *exchange) newUploadID() string {
	id := x.Header().Get("Docker-Upload-Uuid")
	if location, err := url.Parse(x.Header().Get("Location")); err == nil {
		if _, last := cutLast(location.Path); last != "" {
			id = last
		}
	}
	if !printable(id) {
		return ""
	}
	return id
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.upload != nil && x.discarded(p) {
		x.front.uploads.finish(x.upload)
	}
	n, err := x.ResponseWriter.Write(p)
	x.front.metrics.sent.Add(float64(n))
	return n, err
}

// discarded reports whether an error reply proves that the upload is gone. The status alone does not: a bad state
// token is a 404 too and a missing digest a 400, and the client can go on after either.
func (x *exchange) discarded(reply []byte) bool {
	switch x.status {
	case http.StatusNotFound:
		return bytes.Contains(reply, []byte(`"BLOB_UPLOAD_UNKNOWN"`))
	case http.StatusBadRequest:
		return x.request.Method == http.MethodPut && bytes.Contains(reply, []byte(`"DIGEST_INVALID"`)) &&
			wellFormedDigest.MatchString(x.request.URL.Query().Get("digest"))
	}
	return false
}

// fail answers a request for which the registry gave no reply. The client's own faults do not count against it.
func (x *exchange) fail(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
		x.status = statusClientGone
		// Returning would send an empty 200 to a client that closed only its own half of the connection.
		panic(http.ErrAbortHandler)
	case x.body != nil && x.body.broken.Load():
		http.Error(x, "the request's body could not be read", http.StatusBadRequest)
	default:
		if x.front.downLog.allow() {
			x.front.log.WithError(err).Warn("the registry did not answer; clients get 503")
		}
		h := x.Header()
		h.Set("Content-Type", "application/json")
		h.Set("Docker-Distribution-Api-Version", "registry/2.0")
		h.Set("Retry-After", retryAfter)
		x.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(x, unavailableBody) // nobody is left to tell
	}
}

// requestBody counts a request's bytes and knows how long its client has kept the front waiting.
type requestBody struct {
	io.ReadCloser
	received prometheus.Counter
	ended    bool
	broken   atomic.Bool
	// waitingSince is set during a Read, and stays set after one that failed.
	waitingSince atomic.Pointer[time.Time]
}

func (b *requestBody) Read(p []byte) (int, error) {
	// The transport reads once more after the last byte, by when the server may have closed the body to reply.
	if b.ended {
		return 0, io.EOF
	}
	now := time.Now()
	b.waitingSince.Store(&now)
	n, err := b.ReadCloser.Read(p)
	b.received.Add(float64(n))
	if b.ended = err == io.EOF; err != nil && !b.ended {
		b.broken.Store(true)
	} else {
		b.waitingSince.Store(nil)
	}
	return n, err
}

// silence is zero while it is the registry that takes its time, as it may for minutes over a large commit.
func (b *requestBody) silence() time.Duration {
	if b != nil {
		if since := b.waitingSince.Load(); since != nil {
			return time.Since(*since)
		}
	}
	return 0
}
