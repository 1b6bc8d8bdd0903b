package front

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

// obey answers with the status and error code that the request asks for.
func obey(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(r.Header.Get("Status"))
	w.Header().Set("Location", "http://registry.test/v2/app/blobs/uploads/id?_state=token")
	w.WriteHeader(status)
	if code := r.Header.Get("Code"); code != "" {
		fmt.Fprintf(w, `{"errors":[{"code":%q}]}`, code)
	}
}

func TestWhichRepliesLeaveAnUploadOpen(t *testing.T) {
	digest := "?digest=sha256:" + strings.Repeat("0", 64)
	for _, c := range []struct {
		name         string
		before       bool
		method, path string
		status, code string
		after        bool
	}{
		{"started", false, "POST", "", "202", "", true},
		{"mounted", false, "POST", "?mount=x&from=y", "201", "", false},
		{"mount declined", false, "POST", "?mount=x&from=y", "202", "", true},
		{"whole blob in the POST", false, "POST", digest, "201", "", false},
		{"start refused", false, "POST", "", "401", "UNAUTHORIZED", false},
		{"chunk", true, "PATCH", "id", "202", "", true},
		{"chunk of an upload begun elsewhere", false, "PATCH", "id", "202", "", true},
		{"chunk of a made-up upload", false, "PATCH", "id", "401", "UNAUTHORIZED", false},
		{"preflight of a made-up upload", false, "OPTIONS", "id", "200", "", false},
		{"chunk out of order", true, "PATCH", "id", "416", "RANGE_INVALID", true},
		{"completed", true, "PUT", "id" + digest, "201", "", false},
		{"cancelled", true, "DELETE", "id", "204", "", false},
		{"cancel refused", true, "DELETE", "id", "401", "UNAUTHORIZED", true},
		{"token expired", true, "PUT", "id" + digest, "401", "UNAUTHORIZED", true},
		{"store failed", true, "PUT", "id" + digest, "500", "UNKNOWN", true},
		{"wrong digest", true, "PUT", "id" + digest, "400", "DIGEST_INVALID", false},
		{"no digest", true, "PUT", "id", "400", "DIGEST_INVALID", true},
		{"bad state token", true, "PATCH", "id", "404", "BLOB_UPLOAD_INVALID", true},
		{"purged", true, "PATCH", "id", "404", "BLOB_UPLOAD_UNKNOWN", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := start(t, Options{Prefix: "/reg/"}, obey)
			if c.before {
				r.open("id")
			}
			r.do(t, c.method, "/reg/v2/app/blobs/uploads/"+c.path, nil, "Status", c.status, "Code", c.code)
			eventually(t, "the request end", func() bool { return testutil.ToFloat64(r.metrics.inFlight) == 0 })
			open := r.uploads.list()
			if c.after && (len(open) != 1 || open[0].ID != "id" || open[0].Repository != "app") || !c.after && len(open)+len(r.uploads.byKey) != 0 {
				t.Errorf("open: %+v, want open = %v", open, c.after)
			}
		})
	}
}

func TestPostCountsFromBeforeItsReplyUntilItsClientLeaves(t *testing.T) {
	arrived := make(chan struct{})
	r := start(t, Options{}, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	conn := r.dial(t, "POST /v2/app/blobs/uploads/ HTTP/1.1\r\nHost: a\r\n\r\n")
	<-arrived
	if open := r.uploads.list(); len(open) != 1 || !open[0].InFlight {
		t.Errorf("open: %+v", open)
	}
	conn.Close()
	eventually(t, "the upload go", func() bool { return r.uploads.count() == 0 })
}

func TestLateStatusReplyDoesNotReopenAnUpload(t *testing.T) {
	r := newRig(t, Options{})
	r.open("id")
	status := r.uploads.begin("app", "id", nil)
	r.complete("id")
	r.uploads.accept(status, "id")
	r.uploads.end(status)
	if open := r.uploads.list(); len(open) != 0 {
		t.Errorf("open: %+v", open)
	}
}

func TestOnlyASilentClientIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{})
		expect := func(want string) {
			t.Helper()
			var ids []string
			for _, u := range r.uploads.list() {
				ids = append(ids, u.ID)
			}
			if got := strings.Join(ids, " "); got != want {
				t.Errorf("open: %q, want %q", got, want)
			}
		}
		for _, id := range []string{"vanished", "chatty", "committing", "stalled"} {
			r.open(id)
			time.Sleep(time.Second)
		}
		r.uploads.begin("app", "committing", &requestBody{})
		pipe, send := io.Pipe()
		body := &requestBody{ReadCloser: pipe, received: r.metrics.received}
		stalled := r.uploads.begin("app", "stalled", body)
		go func() { _, _ = io.Copy(io.Discard, body) }()

		time.Sleep(55 * time.Second)
		expect("vanished chatty committing stalled")
		r.uploads.end(r.uploads.begin("app", "chatty", nil))
		time.Sleep(30 * time.Second)
		expect("chatty committing")

		_, _ = send.Write([]byte("back"))
		synctest.Wait()
		expect("chatty committing stalled")

		time.Sleep(time.Hour)
		send.CloseWithError(io.ErrUnexpectedEOF)
		synctest.Wait()
		r.uploads.end(stalled)
		expect("committing")
		if n := testutil.ToFloat64(r.metrics.forgotten.WithLabelValues(forgotIdle)); n != 3 {
			t.Errorf("%v uploads counted as forgotten, want 3", n)
		}
	})
}

func TestPastTheLimitTheOldestUploadIsForgotten(t *testing.T) {
	r := newRig(t, Options{UploadIdle: time.Hour})
	for i := range maxUploads + 2 {
		r.open(strconv.Itoa(i))
	}
	if n := r.uploads.count(); n != maxUploads || len(r.uploads.byKey) != maxUploads {
		t.Errorf("%d open and %d known", n, len(r.uploads.byKey))
	}
	if r.uploads.byKey[uploadKey{"app", "1"}] != nil || r.uploads.byKey[uploadKey{"app", "2"}] == nil {
		t.Error("the wrong uploads were forgotten")
	}
	if log := r.logged(); strings.Count(log, "100000") != 1 {
		t.Errorf("want the limit named once, got:\n%s", log)
	}
}

func TestShutdownWaitsBrieflyForTheRestOfAPush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		uploads := newRig(t, Options{}).uploads
		wait := func() time.Duration {
			began := time.Now()
			uploads.awaitPushes(t.Context())
			return time.Since(began)
		}
		uploads.pushed("a")
		if took := wait(); took != pushGap {
			t.Errorf("waited %v for the rest of a push, want %v", took, pushGap)
		}
		if took := wait(); took != 0 {
			t.Errorf("waited %v with no push under way", took)
		}
	})
}
