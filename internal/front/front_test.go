package front

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestRegistrySeesTheRequestAsSent(t *testing.T) {
	r := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "https://store.test/blob?sig=a%2Fb")
		w.WriteHeader(http.StatusTemporaryRedirect)
		fmt.Fprintln(w, r.Host, r.RequestURI)
		r.Header.Del("User-Agent")
		_ = r.Header.Write(w)
	})
	got := r.do(t, http.MethodGet, "/v2//a%2Fb/../x?b=1;c&a=%zz", nil,
		"Host", "registry.test", "Authorization", "Basic eA==", "Range", "bytes=1-", "Connection", "Upgrade", "Upgrade", "h2c",
		"Forwarded", "proto=https;host=a.test", "X-Forwarded-Host", "b.test", "X-Forwarded-Proto", "https", "X-Forwarded-For", "192.0.2.1")
	want := `registry.test /v2//a%2Fb/../x?b=1;c&a=%zz
Authorization: Basic eA==
Forwarded: proto=https;host=a.test
Range: bytes=1-
X-Forwarded-For: 192.0.2.1, 127.0.0.1
X-Forwarded-Host: b.test
X-Forwarded-Proto: https
`
	if body := strings.ReplaceAll(got.body, "\r", ""); body != want {
		t.Errorf("the registry saw:\n%s\nwant:\n%s", body, want)
	}
	if got.status != http.StatusTemporaryRedirect || got.header.Get("Location") != "https://store.test/blob?sig=a%2Fb" {
		t.Errorf("the redirect came back as %+v", got)
	}
}

func TestUploadOverHTTP2(t *testing.T) {
	r := start(t, Options{H2C: true}, obey)
	h2c := new(http.Protocols)
	h2c.SetUnencryptedHTTP2(true)
	r.client.Transport = &http.Transport{Protocols: h2c}
	r.do(t, http.MethodPost, "/v2/app/blobs/uploads/", nil, "Status", "202")
	if open := r.uploads.list(); len(open) != 1 {
		t.Errorf("open: %+v", open)
	}
	r.Stopping()
	if got := r.do(t, http.MethodPut, "/v2/app/blobs/uploads/id", strings.NewReader("x"), "Status", "201"); got.status != http.StatusCreated {
		t.Errorf("got %+v", got)
	}
	eventually(t, "the upload close", func() bool { return r.uploads.count() == 0 })
}

func TestNameScheme(t *testing.T) {
	for forwarded, want := range map[string]string{
		"":                     "",
		"for=a":                "proto=https;for=a",
		"for=a;Proto=http":     "for=a;Proto=http",
		"for=a, proto=http":    "proto=https;for=a, proto=http",
		"proto=http, for=next": "proto=http, for=next",
	} {
		h := http.Header{"Forwarded": {forwarded}}
		nameScheme(h, "https")
		if h.Get("Forwarded") != want || h.Get("X-Forwarded-Proto") != "https" {
			t.Errorf("Forwarded %q became %v, want %q", forwarded, h, want)
		}
	}
}

func TestBodiesStreamBothWays(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	r := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadFull(r.Body, make([]byte, 5))
		close(arrived)
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprintln(w, "first")
		_ = http.NewResponseController(w).Flush()
		<-release
	})
	defer close(release)
	body, send := io.Pipe()
	go func() {
		_, _ = io.WriteString(send, "hello")
		<-arrived
		send.Close()
	}()
	response, err := r.client.Post(r.url+"/", "", body)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("read %q, %v", line, err)
	}
}

func TestExpectContinueIsTheRegistrysToAnswer(t *testing.T) {
	r := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		text, _ := io.ReadAll(r.Body)
		_, _ = w.Write(text)
	})
	unread := io.MultiReader(strings.NewReader("x"), iotest.ErrReader(io.ErrNoProgress))
	if got := r.do(t, http.MethodPut, "/", unread, "Expect", "100-continue"); got.status != http.StatusUnauthorized {
		t.Errorf("refused: got %+v", got)
	}
	if got := r.do(t, http.MethodPut, "/", strings.NewReader("layer"), "Expect", "100-continue", "Authorization", "x"); got.body != "layer" {
		t.Errorf("invited: got %+v", got)
	}
}

func TestRefusalOvertakesALargeBody(t *testing.T) {
	r := start(t, Options{}, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "log in", http.StatusUnauthorized) })
	for range 3 {
		if got := r.do(t, http.MethodPatch, "/", strings.NewReader(strings.Repeat("x", 32<<20))); got.status != http.StatusUnauthorized {
			t.Errorf("got %+v", got)
		}
	}
}

// pipeListener accepts in-memory connections, on which a test's clock can run.
type pipeListener struct {
	net.Listener
	conns chan net.Conn
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l.conns)
	return nil
}

func TestSlowAndIdleConnectionsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, l := newRig(t, Options{}), pipeListener{conns: make(chan net.Conn)}
		go func() { _ = r.Serve(l) }()
		defer r.Shutdown(t.Context())
		for sent, want := range map[string]time.Duration{
			"GET / HTTP/1.1\r\n":                    headerTimeout,
			"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n": idleTimeout,
		} {
			client, server := net.Pipe()
			l.conns <- server
			began := time.Now()
			_, _ = io.WriteString(client, sent)
			_, _ = io.Copy(io.Discard, client)
			if took := time.Since(began); took != want {
				t.Errorf("after %q the connection lasted %v, want %v", sent, took, want)
			}
		}
	})
}

func TestSilentRegistryGives503WithoutDetailOrSecrets(t *testing.T) {
	r := start(t, Options{}, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for i := range burstSize {
		if r.bursts.Load() != 0 {
			t.Errorf("%d errors counted as a burst", i)
		}
		got := r.do(t, http.MethodPatch, "/v2/app/blobs/uploads/id?_state=SECRET", strings.NewReader("x"), "Authorization", "Bearer SECRET")
		if got.status != http.StatusServiceUnavailable || got.header.Get("Retry-After") == "" ||
			got.body != `{"errors":[{"code":"UNAVAILABLE","message":"service unavailable"}]}`+"\n" {
			t.Errorf("got %+v", got)
		}
	}
	if r.bursts.Load() != 1 {
		t.Errorf("%d bursts reported, want 1", r.bursts.Load())
	}
	if log := r.logged(); strings.Contains(log, "SECRET") || strings.Count(log, "did not answer") != 1 {
		t.Errorf("want one warning and no secret, got:\n%s", log)
	}
}

func TestScatteredErrorsAreNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := burst{report: func() { t.Error("reported a burst") }}
		for range 10 {
			b.add()
			time.Sleep(burstWindow * 2 / 3)
		}
	})
}

func TestClientsFaultsAreNotTheRegistrys(t *testing.T) {
	r := start(t, Options{}, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	for range burstSize {
		gone := r.dial(t, "GET /v2/ HTTP/1.1\r\nHost: a\r\n\r\n")
		_ = gone.CloseWrite()
		if text, _ := io.ReadAll(gone); len(text) > 0 {
			t.Errorf("a half-closed client was told %q", text)
		}
		garbled := r.dial(t, "PUT /v2/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n")
		if line, _ := bufio.NewReader(garbled).ReadString('\n'); !strings.Contains(line, " 400 ") {
			t.Errorf("a garbled body got %q", line)
		}
	}
	if r.bursts.Load() != 0 {
		t.Error("clients caused an early probe")
	}
}

func TestBrokenReplyStaysBroken(t *testing.T) {
	r := start(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	response, err := r.client.Get(r.url + "/v2/app/blobs/uploads/id")
	if err == nil {
		_, err = io.ReadAll(response.Body)
		response.Body.Close()
	}
	if err == nil {
		t.Error("half a reply passed for a whole one")
	}
	eventually(t, "the request end", func() bool { return testutil.ToFloat64(r.metrics.inFlight) == 0 })
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	r := start(t, Options{}, func(http.ResponseWriter, *http.Request) {})
	for size, want := range map[int]int{60 << 10: http.StatusOK, 80 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		if got := r.do(t, http.MethodGet, "/", nil, "Authorization", strings.Repeat("a", size)); got.status != want {
			t.Errorf("%d bytes: status %d, want %d", size, got.status, want)
		}
	}
}

func TestMetricsHaveNoLabelThatAClientCanGrow(t *testing.T) {
	r := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, "ok")
	})
	for i := range 5 {
		r.do(t, fmt.Sprint("M", i), fmt.Sprint("/", i), strings.NewReader("abc"))
		r.do(t, http.MethodGet, fmt.Sprintf("/v2/app%d/manifests/%d", i, i), nil)
	}
	want := `# HELP registry_gate_front_requests_total Requests through the front.
# TYPE registry_gate_front_requests_total counter
registry_gate_front_requests_total{code="200",method="GET",route="manifest"} 5
registry_gate_front_requests_total{code="200",method="other",route="other"} 5
`
	if err := testutil.GatherAndCompare(r.registry, strings.NewReader(want), "registry_gate_front_requests_total"); err != nil {
		t.Error(err)
	}
	if in, out := testutil.ToFloat64(r.metrics.received), testutil.ToFloat64(r.metrics.sent); in != 15 || out != 20 {
		t.Errorf("counted %v bytes in and %v out, want 15 and 20", in, out)
	}
}

func TestShutdownKeepsListeningForAnOpenUpload(t *testing.T) {
	r := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusCreated)
		}
	})
	r.open("id")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		r.Shutdown(t.Context())
	}()
	eventually(t, "the wait begin", func() bool { return strings.Contains(r.logged(), "waiting for open uploads") })

	if got := r.do(t, http.MethodPatch, "/v2/app/blobs/uploads/id", strings.NewReader("x")); got.closed {
		t.Error("the connection was closed between two chunks")
	}
	r.client.CloseIdleConnections()
	if got := r.do(t, http.MethodPut, "/v2/app/blobs/uploads/id", nil); !got.closed {
		t.Error("the connection was kept after the last upload")
	}
	if got := r.do(t, http.MethodPut, "/v2/app/manifests/v1", nil); got.status != http.StatusCreated {
		t.Errorf("the manifest got %+v", got)
	}
	<-stopped
	if log := r.logged(); strings.Contains(log, "level=warning") {
		t.Errorf("a clean shutdown logged:\n%s", log)
	}
}

func TestShutdownCutsOffAtTheDeadline(t *testing.T) {
	r := start(t, Options{}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	r.open("stuck")
	conn := r.dial(t, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	eventually(t, "the request", func() bool { return testutil.ToFloat64(r.metrics.inFlight) == 1 })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	r.Shutdown(ctx)
	if text, _ := io.ReadAll(conn); len(text) > 0 {
		t.Errorf("a request that was cut off got %q", text)
	}
	if log := r.logged(); !strings.Contains(log, "id=stuck") || !strings.Contains(log, "cut off") {
		t.Errorf("the log does not say what was lost:\n%s", log)
	}
}

func TestLargeBuffersAreBounded(t *testing.T) {
	var pool bufferPool
	first := pool.Get()
	for range maxLargeBuffers - 1 {
		pool.Get()
	}
	if size := len(pool.Get()); size != smallBuffer {
		t.Errorf("past the bound: %d bytes", size)
	}
	pool.Put(first)
	if size := len(pool.Get()); size != largeBuffer {
		t.Errorf("after one came back: %d bytes", size)
	}
}

func TestAHungRegistryGives503UnlessItMayBeAtWork(t *testing.T) {
	defer func(was time.Duration) { replyTimeout = was }(replyTimeout)
	replyTimeout = 20 * time.Millisecond
	r := start(t, Options{}, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut || r.URL.Path == "/v2/_catalog" {
			time.Sleep(5 * replyTimeout)
			return
		}
		<-r.Context().Done()
	})
	for request, want := range map[string]int{
		"GET /v2/": 503, "HEAD /v2/a/manifests/v1": 503, "GET /v2/a/blobs/sha256:0": 503, "POST /v2/a/blobs/uploads/": 503,
		"PUT /v2/a/blobs/uploads/1": 200, "GET /v2/_catalog": 200,
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := r.do(t, method, path, nil).status; got != want {
			t.Errorf("%s: got %d, want %d", request, got, want)
		}
	}
}

func TestEveryStepOfAPushHoldsUpAShutdown(t *testing.T) {
	r := start(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusCreated)
		}
	})
	for request, want := range map[string]bool{
		"PUT /v2/a/manifests/v1": true, "HEAD /v2/b/blobs/sha256:0": true, "GET /v2/c/blobs/sha256:0": false, "HEAD /v2/d/manifests/v1": false,
	} {
		method, path, _ := strings.Cut(request, " ")
		r.do(t, method, path, nil)
		r.uploads.mu.Lock()
		if _, got := r.uploads.pushes[path[4:5]]; got != want {
			t.Errorf("%s counts as a push: %t", request, got)
		}
		r.uploads.mu.Unlock()
	}
}
