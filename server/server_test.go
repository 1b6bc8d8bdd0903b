package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/registrygate/registry-gate/health"
)

var (
	noBucket = health.Finding{
		Check: "store", Code: health.BucketNotFound, Impact: health.ImpactPull, Message: `no bucket "b"`,
		Setting: "storage.gcs.bucket", Source: "config.yml:5", Fix: "create it",
	}
	noWrites = health.Finding{Check: "store", Code: health.AccessDenied, Impact: health.ImpactPush, Message: "no writes"}
	noSecret = health.Finding{Check: "config", Code: health.SecretUnset, Impact: health.ImpactNone, Message: "no secret"}
)

// watching returns a running Monitor whose checks keep the given findings.
func watching(t testing.TB, findings ...health.Finding) *health.Monitor {
	return watchingChecks(t, []health.Check{
		{Name: "store", Impact: health.ImpactPull, Verified: true},
		{Name: "store", Impact: health.ImpactPush, Verified: true},
		{Name: "tls", Impact: health.ImpactPull, Verified: true},
	}, findings)
}

func watchingChecks(t testing.TB, checks []health.Check, findings []health.Finding) *health.Monitor {
	started := make(chan struct{})
	announce := sync.OnceFunc(func() { close(started) })
	m := health.NewMonitor(health.Options{OnChange: func(health.Change) { announce() }})
	var run sync.WaitGroup
	run.Go(func() { m.Run(t.Context(), checks, findings) })
	t.Cleanup(run.Wait)
	<-started
	return m
}

func probes(m *health.Monitor) http.Handler {
	return New(Options{Monitor: m, Version: "v1", Registry: func() string { return "distribution:3.1" }})
}

func fetch(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func TestProbeAnswers(t *testing.T) {
	drained, stopped := watching(t), watching(t)
	drained.Set(health.Condition{Type: health.Draining, Status: health.True})
	stopped.Stop()
	states := map[string]*health.Monitor{
		"starting": health.NewMonitor(health.Options{}), "healthy": watching(t, noSecret), "drained": drained, "stopped": stopped,
		"no push": watching(t, noWrites), "no pull": watching(t, noBucket),
	}
	const bucketLine = "store: bucket_not_found: no bucket \"b\"\n"
	for _, tc := range []struct {
		state, target string
		status        int
		body          string
	}{
		{"starting", "/live", 200, "ok"},
		{"starting", "/ready", 503, "startup: the start-up verification has not passed\n"},
		{"starting", "/debug/health", 503, `{"startup":"the start-up verification has not passed"}`},
		{"healthy", "/ready", 200, "ok"},
		{"healthy", "/readyz", 200, "ok"},
		{"healthy", "/ready?other", 200, "ok"},
		{"healthy", "/ready/push", 200, "ok"},
		{"healthy", "/debug/health", 200, "{}"},
		{"healthy", "/ready?verbose", 200, "[!] config: secret_unset: no secret (impact: none)\n[+] store: ok\n[+] tls: ok\nok\n"},
		{"no push", "/ready", 200, "ok"},
		{"no push", "/debug/health", 200, "{}"},
		{"no push", "/ready/push", 503, "store: access_denied: no writes\n"},
		{"no push", "/ready?verbose", 200, "[!] store: access_denied: no writes (impact: push)\n[+] tls: ok\nok\n"},
		{"no push", "/ready/push?verbose=1", 503, "[-] store: access_denied: no writes\n[+] tls: ok\nnot ready\n"},
		{"no pull", "/livez", 200, "ok"},
		{"no pull", "/ready", 503, bucketLine},
		{"no pull", "/readyz", 503, bucketLine},
		{"no pull", "/ready/push", 503, bucketLine},
		{"no pull", "/debug/health", 503, `{"store":"bucket_not_found: no bucket \"b\""}`},
		{"drained", "/ready", 503, "drain: the replica is drained\n"},
		{"drained", "/ready/push", 503, "drain: the replica is drained\n"},
		{"stopped", "/ready", 503, "shutdown: the gate is shutting down\n"},
		{"stopped", "/live", 200, "ok"},
	} {
		if w := fetch(probes(states[tc.state]), http.MethodGet, tc.target); w.Code != tc.status || w.Body.String() != tc.body {
			t.Errorf("%s, %s: %d %q, want %d %q", tc.state, tc.target, w.Code, w.Body, tc.status, tc.body)
		}
	}
}

func TestAnswersFollowTheMonitor(t *testing.T) {
	m := watching(t)
	h := probes(m)
	for _, step := range []struct {
		draining health.Status
		status   int
	}{{health.False, 200}, {health.True, 503}, {health.False, 200}} {
		m.Set(health.Condition{Type: health.Draining, Status: step.draining})
		for _, path := range []string{"/ready", "/"} {
			if got := fetch(h, http.MethodGet, path).Code; got != step.status {
				t.Errorf("%s with Draining=%s: %d", path, step.draining, got)
			}
		}
	}
}

func TestMethodsAndContentTypes(t *testing.T) {
	s := httptest.NewServer(probes(watching(t)))
	defer s.Close()
	for path, contentType := range map[string]string{
		"/live": textType, "/livez": textType, "/ready": textType, "/readyz": textType, "/ready/push": textType,
		"/debug/health": jsonType, "/status": jsonType, "/": htmlType, "/metrics": "text/plain; version=0.0.4",
	} {
		for method, status := range map[string]int{http.MethodGet: 200, http.MethodHead: 200, http.MethodPost: 405} {
			req, _ := http.NewRequest(method, s.URL+path, nil)
			resp, err := s.Client().Do(req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			if got := resp.Header.Get("Content-Type"); resp.StatusCode != status || status == 200 && !strings.HasPrefix(got, contentType) {
				t.Errorf("%s %s: %d %q", method, path, resp.StatusCode, got)
			}
		}
	}
}

func TestStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const times = `"lastTransitionTime":"2000-01-01T00:00:00Z","lastUpdateTime":"2000-01-01T00:00:00Z"}`
		want := `{"version":"v1","registry":"distribution:3.1","conditions":[` +
			`{"type":"PullReady","status":"True","reason":"ChecksPass","message":"",` + times + `,` +
			`{"type":"PushReady","status":"True","reason":"ChecksPass","message":"",` + times + `,` +
			`{"type":"Draining","status":"False","reason":"InService","message":"",` + times + `],"findings":[]}` + "\n"
		if got := fetch(probes(watching(t)), http.MethodGet, "/status").Body.String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})

	w := fetch(probes(watching(t, noSecret, noBucket)), http.MethodGet, "/status")
	var status struct{ Findings []health.Finding }
	if err := json.Unmarshal(w.Body.Bytes(), &status); err != nil || w.Code != 200 || len(status.Findings) != 2 || status.Findings[0] != noBucket {
		t.Errorf("%d %s, %v", w.Code, w.Body, err)
	}
}

func TestTextStaysText(t *testing.T) {
	const text = "\"><script>x</script>\nforged: ok\x1b[2J\xff"
	f := health.Finding{Check: text, Code: text, Impact: health.ImpactPull, Message: text, Setting: text, Source: text, Fix: text}
	m := watchingChecks(t, []health.Check{{Name: text, Impact: health.ImpactPull, Verified: true}}, []health.Finding{f})
	m.Set(health.Condition{Type: text, Status: text, Reason: text, Message: text})
	h := New(Options{Monitor: m, Version: text, Registry: func() string { return text }})

	page := fetch(h, http.MethodGet, "/")
	if body := page.Body.String(); strings.Contains(body, "<script") || !strings.Contains(body, "&lt;script&gt;") {
		t.Errorf("the page is not escaped:\n%s", body)
	}
	if policy := page.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'; style-src 'sha256-") {
		t.Errorf("policy is %q", policy)
	}
	if body := fetch(h, http.MethodGet, "/ready").Body.String(); strings.Count(body, "\n") != 1 || strings.Contains(body, "\x1b") {
		t.Errorf("/ready is %q", body)
	}
	if body := fetch(h, http.MethodGet, "/debug/health").Body.Bytes(); !json.Valid(body) {
		t.Errorf("/debug/health is %q", body)
	}
	if body := fetch(h, http.MethodGet, "/metrics").Body.String(); !strings.Contains(body, "registry_gate_finding{") || strings.Contains(body, "\nforged") {
		t.Errorf("/metrics is %q", body)
	}
}

func TestPageGivesTheVerdictAndTheFix(t *testing.T) {
	pull := health.Check{Name: "store", Impact: health.ImpactPull, Verified: true}
	for want, m := range map[string]*health.Monitor{
		`Ready</h1>\s*<p>Pulls and pushes work`:                                       watching(t, noSecret),
		`Ready</h1>\s*<p>Pulls work. The registry is set up to take no push`:          watchingChecks(t, []health.Check{pull}, nil),
		`Ready for pulls only</h1>`:                                                   watching(t, noWrites),
		`Not ready</h1>(?s:.*)config.yml:5.*create it(?s:.*)Latest.*\n(?s:.*)failing`: watching(t, noBucket),
	} {
		if body := fetch(probes(m), http.MethodGet, "/").Body.String(); !regexp.MustCompile("<h1>" + want).MatchString(body) {
			t.Errorf("no %s in\n%s", want, body)
		}
	}
}

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := prometheus.NewPedanticRegistry()
		h := New(Options{Monitor: watching(t, noWrites), Version: "v1", Metrics: metrics})
		before := fetch(h, http.MethodGet, "/metrics").Body.String()
		for _, line := range []string{
			`ready 1`,
			`check_passing{check="store",impact="pull"} 1`,
			`check_passing{check="store",impact="push"} 0`,
			`check_duration_seconds{check="tls",impact="pull"} 0`,
			`check_last_success_timestamp_seconds{check="store",impact="pull"} 9.466848e+08`,
			`check_last_success_timestamp_seconds{check="store",impact="push"} 0`,
			`finding{check="store",code="access_denied",impact="push"} 1`,
			`condition{status="False",type="PushReady"} 1`,
			`condition{status="True",type="PushReady"} 0`,
		} {
			if !strings.Contains(before, "\nregistry_gate_"+line+"\n") {
				t.Errorf("no %s in\n%s", line, before)
			}
		}
		if problems, err := testutil.GatherAndLint(metrics); err != nil || len(problems) > 0 {
			t.Errorf("lint: %v, %v", problems, err)
		}

		fetch(h, "PATCH", "/made/up?x=y")
		if after := fetch(h, http.MethodGet, "/metrics").Body.String(); after != before {
			t.Errorf("a request changed the metrics to\n%s", after)
		}
	})
}

func TestOfTwoChecksWithTheSameLabelsTheFailingOneShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := watchingChecks(t, []health.Check{
			{Name: "store", Impact: health.ImpactPull, Verified: true},
			{Name: "store", Impact: health.ImpactPull, Run: func(context.Context) []health.Finding { return []health.Finding{noBucket} }},
		}, nil)
		body := fetch(probes(m), http.MethodGet, "/metrics").Body.String()
		if strings.Count(body, "\nregistry_gate_check_passing") != 1 || !strings.Contains(body, `passing{check="store",impact="pull"} 0`) {
			t.Error(body)
		}
	})
}

// bodyOnly panics if a handler touches the headers or the status.
type bodyOnly struct{ http.ResponseWriter }

func (bodyOnly) Write(p []byte) (int, error) { return len(p), nil }

func TestReadyDoesNotAllocate(t *testing.T) {
	h, req := probes(watching(t)), httptest.NewRequest(http.MethodGet, "/ready", nil)
	var w http.ResponseWriter = bodyOnly{}
	if n := testing.AllocsPerRun(100, func() { h.ServeHTTP(w, req) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkReady(b *testing.B) {
	ok := []byte("ok")
	for name, h := range map[string]http.Handler{
		"bare": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(ok) }),
		"gate": probes(watching(b)),
	} {
		b.Run(name, func(b *testing.B) {
			s := httptest.NewServer(h)
			defer s.Close()
			b.ReportAllocs()
			for b.Loop() {
				resp, err := s.Client().Get(s.URL + "/ready")
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
}
