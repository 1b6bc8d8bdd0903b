package usage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/registrygate/registry-gate/health"
)

// watcher holds the latest condition.
type watcher struct {
	t    *testing.T
	last atomic.Pointer[health.Condition]
}

func (w *watcher) set(c health.Condition) { w.last.Store(&c) }

func (w *watcher) after(d time.Duration, status health.Status, reason string) {
	w.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if c := w.last.Load(); c.Type != health.InUse || c.Status != status || c.Reason != reason {
		w.t.Errorf("got %+v, want %s because %s", *c, status, reason)
	}
}

func TestTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, traffic := &watcher{t: t}, NewTraffic(time.Hour)
		go traffic.Run(t.Context(), w.set)
		w.after(59*time.Minute, health.Unknown, "WindowIncomplete")

		traffic.Observe("base", "GET", 200)
		traffic.Observe("other", "GET", 200)
		traffic.Observe("tags", "GET", 200)
		traffic.Observe("manifest", "OPTIONS", 200)
		for _, refused := range []int{301, 401, 404, 503} {
			traffic.Observe("manifest", "GET", refused)
		}
		w.after(time.Minute, health.False, "NoRecentUse")

		traffic.Observe("blob", "GET", 307)
		w.after(0, health.True, "RecentUse")
		w.after(30*time.Minute, health.True, "RecentUse")
		traffic.Observe("manifest", "HEAD", 200)
		w.after(59*time.Minute, health.True, "RecentUse")
		w.after(time.Minute, health.False, "NoRecentUse")
		if got := w.last.Load().Message; !strings.HasSuffix(got, "last 1h") {
			t.Errorf("message %q", got)
		}
	})
}

// page is a registry's metrics page; nil text refuses connections.
type page struct{ text atomic.Pointer[string] }

func (p *page) RoundTrip(*http.Request) (*http.Response, error) {
	text := p.text.Load()
	if text == nil {
		return nil, syscall.ECONNREFUSED
	}
	w := httptest.NewRecorder()
	_, _ = w.WriteString(*text)
	return w.Result(), nil
}

func (p *page) show(started time.Time, pulls int) {
	text := fmt.Sprintf(`# TYPE registry_http_requests_total counter
registry_http_requests_total{code="200",handler="base",method="get"} 70
registry_http_requests_total{code="401",handler="manifest",method="get"} 30
registry_http_requests_total{code="200",handler="manifest",method="get"} %d
`, pulls)
	if !started.IsZero() {
		text += fmt.Sprintf("# TYPE process_start_time_seconds gauge\nprocess_start_time_seconds %d\n", started.Unix())
	}
	p.text.Store(&text)
}

func TestMetrics(t *testing.T) {
	const scrape = 11 * time.Second
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d) }
	for name, story := range map[string]func(*page, *watcher){
		"old use is not recent": func(p *page, w *watcher) {
			started := ago(48 * time.Hour)
			p.show(started, 5)
			w.after(59*time.Minute, health.Unknown, "WindowIncomplete")
			w.after(2*time.Minute, health.False, "NoRecentUse")
			p.show(started, 6)
			w.after(scrape, health.True, "RecentUse")
			w.after(time.Hour, health.False, "NoRecentUse")
		},
		"use since a recent start is": func(p *page, w *watcher) {
			p.show(ago(50*time.Minute), 5)
			w.after(scrape, health.True, "RecentUse")
			w.after(10*time.Minute, health.Unknown, "WindowIncomplete")
			w.after(50*time.Minute, health.False, "NoRecentUse")
		},
		"a restart keeps what was seen": func(p *page, w *watcher) {
			p.show(ago(time.Minute), 5)
			w.after(scrape, health.True, "RecentUse")
			p.text.Store(nil)
			w.after(scrape, health.Unknown, "ScrapeFailed")
			p.show(ago(0), 0)
			w.after(scrape, health.True, "RecentUse")
		},
		"a restart breaks the watch, and may land on the same count": func(p *page, w *watcher) {
			p.show(ago(48*time.Hour), 5)
			w.after(2*time.Hour, health.False, "NoRecentUse")
			p.show(ago(0), 5)
			w.after(scrape, health.True, "RecentUse")
			w.after(2*time.Hour, health.False, "NoRecentUse")
			p.show(ago(0), 0)
			w.after(scrape, health.Unknown, "WindowIncomplete")
		},
		"a gap hides nothing in one process": func(p *page, w *watcher) {
			started := ago(48 * time.Hour)
			p.show(started, 5)
			w.after(2*time.Hour, health.False, "NoRecentUse")
			p.text.Store(nil)
			w.after(2*time.Hour, health.Unknown, "ScrapeFailed")
			p.show(started, 5)
			w.after(scrape, health.False, "NoRecentUse")
			p.text.Store(nil)
			w.after(2*time.Hour, health.Unknown, "ScrapeFailed")
			p.show(started, 6)
			w.after(scrape, health.Unknown, "WindowIncomplete")
		},
		"no start time": func(p *page, w *watcher) {
			p.show(time.Time{}, 5)
			w.after(2*time.Hour, health.False, "NoRecentUse")
			p.text.Store(nil)
			w.after(scrape, health.Unknown, "ScrapeFailed")
			p.show(time.Time{}, 5)
			w.after(scrape, health.Unknown, "WindowIncomplete")
			p.show(time.Time{}, 1)
			w.after(scrape, health.True, "RecentUse")
		},
		"not a registry's page": func(p *page, w *watcher) {
			for _, text := range []string{"", "go_goroutines 5\n", "<html>"} {
				p.text.Store(&text)
				w.after(61*time.Minute, health.Unknown, "ScrapeFailed")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, w := &page{}, &watcher{t: t}
				m := Metrics{URL: "http://127.0.0.1/metrics", Client: &http.Client{Transport: p}, Window: time.Hour, Interval: 10 * time.Second}
				go m.Run(t.Context(), w.set)
				w.after(0, health.Unknown, "ScrapeFailed")
				story(p, w)
			})
		})
	}
}
