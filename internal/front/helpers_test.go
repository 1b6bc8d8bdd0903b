package front

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a front with everything that it reports to.
type rig struct {
	*Front
	url      string
	client   *http.Client
	registry *prometheus.Registry
	logs     *logtest.Hook
	bursts   atomic.Int32
}

// newRig returns a front that does not listen.
func newRig(t testing.TB, o Options) *rig {
	t.Helper()
	r := &rig{registry: prometheus.NewRegistry()}
	o.Log, r.logs = logtest.NewNullLogger()
	o.Log.SetLevel(logrus.DebugLevel)
	o.Metrics, o.DialTimeout = r.registry, time.Minute
	o.OnErrors = func() { r.bursts.Add(1) }
	o.OnReply = func(string, string, int) {}
	if o.UploadIdle == 0 {
		o.UploadIdle = time.Minute
	}
	var err error
	if r.Front, err = New(o); err != nil {
		t.Fatal(err)
	}
	return r
}

// start serves a front before handler.
func start(t testing.TB, o Options, handler http.HandlerFunc) *rig {
	t.Helper()
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	return startBefore(t, o, upstream.URL)
}

func startBefore(t testing.TB, o Options, upstream string) *rig {
	t.Helper()
	o.Upstream, _ = url.Parse(upstream)
	r := newRig(t, o)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r.url = "http://" + l.Addr().String()
	r.client = &http.Client{
		Transport:     &http.Transport{ExpectContinueTimeout: time.Minute, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	served := make(chan error)
	go func() { served <- r.Serve(l) }()
	t.Cleanup(func() {
		r.client.CloseIdleConnections()
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		r.Shutdown(ctx)
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return r
}

type reply struct {
	status int
	header http.Header
	body   string
	closed bool
}

// do sends a request with headers given as name, value pairs, and reads all of the reply.
func (r *rig) do(t testing.TB, method, path string, body io.Reader, headers ...string) reply {
	t.Helper()
	request, _ := http.NewRequest(method, r.url+path, body)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := r.client.Do(request)
	if err != nil {
		t.Errorf("%s %s: %v", method, path, err)
		return reply{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Errorf("%s %s: %v", method, path, err)
	}
	return reply{response.StatusCode, response.Header, string(text), response.Close}
}

// dial sends raw bytes, for what http.Client would not.
func (r *rig) dial(t testing.TB, text string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
	return conn.(*net.TCPConn)
}

func (r *rig) logged() string {
	var all strings.Builder
	for _, entry := range r.logs.AllEntries() {
		line, _ := entry.String()
		all.WriteString(line)
	}
	return all.String()
}

// open leaves an upload between two of its requests.
func (r *rig) open(id string) {
	post := r.uploads.begin("app", "", nil)
	r.uploads.accept(post, id)
	r.uploads.end(post)
}

func (r *rig) complete(id string) {
	put := r.uploads.begin("app", id, nil)
	r.uploads.finish(put)
	r.uploads.end(put)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}
