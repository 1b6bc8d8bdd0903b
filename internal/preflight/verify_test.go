package preflight

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/storage"
	"github.com/registrygate/registry-gate/storage/filesystem"
)

// planOn prepares a registry on root. more continues the storage section, or starts another.
func planOn(t *testing.T, root, more string, o Options) *Plan {
	t.Helper()
	name := filepath.Join(t.TempDir(), "config.yml")
	text := fmt.Sprintf("version: 0.1\nhttp: {secret: a-long-shared-secret}\nstorage:\n  filesystem:\n    rootdirectory: %q\n%s", root, more)
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	o.Config, o.Timeout = config.Input{Path: name}, time.Minute
	return New(t.Context(), o)
}

// flaky is a real directory whose listings or writes fail while the functions say so.
type flaky struct {
	storage.Driver
	list, write func() error
}

func newFlaky(t *testing.T, list, write func() error) flaky {
	return flaky{filesystem.New(filesystem.Options{Root: t.TempDir()}), list, write}
}

func (f flaky) Scratch(ctx context.Context, id string) (string, error) {
	return f.Driver.(storage.Placer).Scratch(ctx, id)
}

func (f flaky) Leftovers(context.Context) ([]storage.Object, error) { return nil, nil }

func (f flaky) List(ctx context.Context, dir string, limit int) ([]storage.Object, error) {
	if f.list != nil {
		if err := f.list(); err != nil {
			return nil, err
		}
	}
	return f.Driver.List(ctx, dir, limit)
}

func (f flaky) Write(ctx context.Context, key string, data []byte) error {
	if f.write != nil {
		if err := f.write(); err != nil {
			return err
		}
	}
	return f.Driver.Write(ctx, key, data)
}

// failsFor fails for d from now, or always if d is zero.
func failsFor(d time.Duration, code health.Code, transient bool) func() error {
	start := time.Now()
	return func() error {
		if d > 0 && time.Since(start) >= d {
			return nil
		}
		return &storage.Fault{Finding: health.Finding{Code: code, Transient: transient, Message: "said a-long-shared-secret"}}
	}
}

func (p *Plan) use(driver storage.Driver) *Plan {
	p.store.driver = driver
	p.rehearsal = p.rehearse(driver)
	return p
}

func verified(t *testing.T, p *Plan, verdict Verdict, want string) Result {
	t.Helper()
	got := p.Verify(t.Context(), func([]health.Finding) {})
	var parts []string
	for _, f := range got.Findings {
		parts = append(parts, string(f.Code)+"/"+string(f.Impact))
		if strings.Contains(f.Message, "a-long-shared-secret") {
			t.Errorf("a secret shows in %q", f.Message)
		}
	}
	if got.Verdict != verdict || strings.Join(parts, " ") != want {
		t.Fatalf("got verdict %d with %+v; want %d with %q", got.Verdict, got.Findings, verdict, want)
	}
	return got
}

func TestWhatStopsCheckAndWhatStopsAStart(t *testing.T) {
	for _, tc := range []struct {
		code                   health.Code
		transient              bool
		check, start, pullOnly Verdict
	}{
		{health.AccessDenied, false, Failed, Failed, Passed},
		{health.StorageFull, false, Failed, Passed, Passed},
		{health.StorageError, true, Undecided, Passed, Passed},
	} {
		synctest.Test(t, func(t *testing.T) {
			for _, mode := range []struct {
				options Options
				want    Verdict
			}{{Options{}, tc.check}, {Options{Starts: true}, tc.start}, {Options{PullOnly: true}, tc.pullOnly}} {
				mode.options.StartupTimeout = 30 * time.Second
				p := planOn(t, t.TempDir(), "", mode.options).use(newFlaky(t, nil, failsFor(0, tc.code, tc.transient)))
				verified(t, p, mode.want, string(tc.code)+"/push")
			}
		})
	}
}

func TestOnlyTransientErrorsAreWaitedFor(t *testing.T) {
	for _, tc := range []struct {
		name            string
		lasts, limit    time.Duration
		transient       bool
		verdict         Verdict
		want            string
		atLeast, atMost time.Duration
	}{
		{"definite", 0, 30 * time.Second, false, Failed, "storage_error/pull", 0, 0},
		{"late", 3 * time.Second, 30 * time.Second, true, Passed, "", 3 * time.Second, 4 * time.Second},
		{"too late", 0, 30 * time.Second, true, Undecided, "storage_error/pull", 30 * time.Second, 30 * time.Second},
		{"no limit", 10 * time.Minute, 0, true, Passed, "", 10 * time.Minute, 10*time.Minute + time.Second},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				p := planOn(t, t.TempDir(), "", Options{StartupTimeout: tc.limit})
				verified(t, p.use(newFlaky(t, failsFor(tc.lasts, health.StorageError, tc.transient), nil)), tc.verdict, tc.want)
				if took := time.Since(start); took < tc.atLeast || took > tc.atMost {
					t.Errorf("took %s of injected time", took)
				}
			})
		})
	}
}

func TestAnInterruptedVerificationNeverPasses(t *testing.T) {
	p := planOn(t, t.TempDir(), "", Options{Starts: true, PullOnly: true})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p.use(newFlaky(t, nil, func() error { cancel(); return nil }))
	if got := p.Verify(ctx, func([]health.Finding) {}); got.Verdict != Undecided {
		t.Errorf("got %+v", got)
	}
}

func TestAFixIsPrintedOnlyIfItIsTheCure(t *testing.T) {
	always := func(code health.Code, transient bool) func() error { return failsFor(0, code, transient) }
	blips := 0
	for _, tc := range []struct {
		name          string
		list, changed func() error
		verdict       Verdict
		want, fix     string
	}{
		{"works", always(health.EndpointUnreachable, true), nil, Failed, "wrong_addressing/pull", "set `style: true` (tested: it works)"},
		{"reaches the store", always(health.EndpointUnreachable, true), always(health.BucketNotFound, false), Failed, "wrong_addressing/pull bucket_not_found/pull", "set `style: true` (tested: it gets past this fault, to the next)"},
		{"changes nothing", always(health.EndpointUnreachable, true), always(health.EndpointUnreachable, true), Undecided, "endpoint_unreachable/pull", ""},
		{"fails in another way", always(health.AccessDenied, false), always(health.BucketNotFound, false), Failed, "access_denied/pull", ""},
		{"the store came up meanwhile", func() error {
			if blips++; blips > 1 {
				return nil
			}
			return always(health.EndpointUnreachable, true)()
		}, nil, Passed, "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := planOn(t, t.TempDir(), "", Options{StartupTimeout: time.Nanosecond}).use(newFlaky(t, tc.list, nil))
			p.store.fixes = func(health.Finding) []fix {
				return []fix{{setting: "style", value: "true", code: health.WrongAddressing, driver: newFlaky(t, tc.changed, nil)}}
			}
			if got := verified(t, p, tc.verdict, tc.want).Findings; len(got) > 0 && got[0].Fix != tc.fix {
				t.Errorf("the fix is %q", got[0].Fix)
			}
		})
	}
}

func storeBlob(t *testing.T, root, digest string) {
	t.Helper()
	if err := filesystem.New(filesystem.Options{Root: root}).Write(t.Context(), storage.BlobsDir+"/sha256/aa/"+digest+"/data", []byte("x")); err != nil {
		t.Fatal(err)
	}
}

func TestExpectingImages(t *testing.T) {
	gate := func(body string) string {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		t.Cleanup(s.Close)
		return s.URL
	}
	holding := func(status string) string {
		return gate(`{"conditions": [{"type": "HoldsImages", "status": "` + status + `"}]}`)
	}
	full := t.TempDir()
	storeBlob(t, full, "aa01")

	verified(t, planOn(t, full, "", Options{ExpectImages: true}), Passed, "not_verified/none")
	verified(t, planOn(t, rootWith(t, storage.BlobsDir+"/a/data", storage.RepositoriesDir+"/r/link"), "", Options{ExpectImages: true}), Passed, "")
	verified(t, planOn(t, t.TempDir(), "", Options{ExpectImages: true}), Failed, "images_missing/pull")
	verified(t, planOn(t, t.TempDir(), "", Options{Running: holding("False")}), Passed, "")
	verified(t, planOn(t, t.TempDir(), "", Options{Running: holding("Unknown")}), Passed, "not_verified/none")
	verified(t, planOn(t, t.TempDir(), "", Options{Running: gate("<html>")}), Passed, "not_verified/none")
	got := verified(t, planOn(t, full+"/new", "", Options{Running: holding("True")}), Failed, "images_missing/pull").Findings[0]
	if !strings.Contains(got.Message, `"`+full+`"`) || got.Setting != "storage.filesystem.rootdirectory" || got.Source != "config.yml:5" {
		t.Errorf("got %+v", got)
	}

	cache := "  delete: {enabled: true}\nproxy: {remoteurl: " + gate("{}") + "}\n"
	verified(t, planOn(t, t.TempDir(), cache, Options{Running: holding("True")}), Passed, "")
}

func TestImagesUnderAnotherPrefixNeedNoFlag(t *testing.T) {
	root, other := t.TempDir(), t.TempDir()
	plan := func() *Plan {
		p := planOn(t, root, "", Options{})
		p.store.elsewhere = []place{{always: true, driver: filesystem.New(filesystem.Options{Root: other})}}
		return p
	}
	verified(t, plan(), Passed, "")
	storeBlob(t, other, "aa01")
	verified(t, plan(), Failed, "images_missing/pull")
	storeBlob(t, root, "aa02")
	verified(t, plan(), Passed, "images_missing/none")
	storeBlob(t, root, "aa01")
	verified(t, plan(), Passed, "")
}

func TestReadOnlyModeWritesNothing(t *testing.T) {
	p := planOn(t, t.TempDir(), "  maintenance: {readonly: {enabled: true}}\n", Options{})
	verified(t, p.use(newFlaky(t, nil, failsFor(0, health.AccessDenied, false))), Passed, "")
	for _, check := range p.Checks() {
		if check.Name == p.name && check.Impact == health.ImpactPush {
			t.Error("there is a push probe")
		}
	}
}

func TestThePullProbeFollowsTheRegistrysOwnCheck(t *testing.T) {
	const section = "health: {storagedriver: {enabled: false, interval: 7s, threshold: 5}}\n"
	for _, tc := range []struct {
		more      string
		options   Options
		interval  time.Duration
		threshold int
	}{
		{"", Options{}, 10 * time.Second, 3},
		{section, Options{}, 7 * time.Second, 5},
		{section, Options{Interval: time.Second, Threshold: 1}, time.Second, 1},
	} {
		if got := planOn(t, t.TempDir(), tc.more, tc.options).Checks()[0]; got.Interval != tc.interval || got.Threshold != tc.threshold {
			t.Errorf("%q with %+v gave %s and %d", tc.more, tc.options, got.Interval, got.Threshold)
		}
	}
}

func TestMounted(t *testing.T) {
	const table = "1 0 0:1 / / rw - overlay overlay rw\n2 1 8:1 /v /var/lib/my\\040registry rw - ext4 /dev/sda rw\n"
	for name, want := range map[string]bool{"/var/lib/my registry/docker": true, "/var/lib/my registry2/docker": false, "/var/lib": false} {
		if mounted(table, name) != want {
			t.Errorf("mounted(%q) is not %v", name, want)
		}
	}
}

func TestACacheNeedsItsSchedulerState(t *testing.T) {
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer remote.Close()
	root := t.TempDir()
	cache := func(state, ttl string) *Plan {
		if err := os.WriteFile(root+"/scheduler-state.json", []byte(state), 0o600); err != nil {
			t.Fatal(err)
		}
		return planOn(t, root, "  delete: {enabled: true}\nproxy: {remoteurl: "+remote.URL+ttl+"}\n", Options{})
	}
	verified(t, cache(`{"a": {"Key": "a", "ExpiryData": "2026-01-01T00:00:00Z"}}`, ""), Passed, "")
	verified(t, cache("", ""), Failed, "data_corrupt/pull")
	verified(t, cache(`{"a": {`, ", ttl: 1h"), Failed, "data_corrupt/pull")
	verified(t, cache(`{"a": {`, ", ttl: 0"), Passed, "")
}
