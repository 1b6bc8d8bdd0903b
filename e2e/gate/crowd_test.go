package gate

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestTwoDozenGatesShareAStore(t *testing.T) {
	each(t, all, func(t *testing.T, s *store) {
		defer s.seed("").unchanged()()
		var gates []*h.Gate
		for range 24 {
			gates = append(gates, s.serve())
		}
		for _, g := range gates {
			wantStatus(t, g.WaitReady(), "/ready/push", 200)
		}
		for _, g := range gates {
			wantExit(t, g.Stop(), 0)
		}
	})
}

// beside runs work while a gate probes and rehearses without pause, and requires that the gate never saw a fault.
func beside(t *testing.T, s *store, work func()) {
	g := s.serve("--interval", "10ms", "--push-interval", "10ms", "--threshold", "1", "--expect-images").WaitReady()
	work()
	wantStatus(t, g, "/ready/push", 200)
	if log := g.Output(); strings.Contains(log, `"level":"error"`) {
		t.Error("the gate logged a failure")
	}
	wantExit(t, g.Stop(), 0)
}

func TestGateBesidePushes(t *testing.T) {
	each(t, all, func(t *testing.T, s *store) {
		registry := h.StartRegistry(t, h.V31, s.seed("").cmd())
		beside(t, s, func() {
			for i := range 3 {
				pushed, reference := h.Image(256<<10), fmt.Sprintf("%s/app:%d", registry.Addr, i)
				h.Must(t, h.Push(t.Context(), reference, pushed))
				h.Must(t, h.Pull(t.Context(), reference, pushed))
				if _, catalog := h.Get(registry.URL + "/v2/_catalog"); strings.TrimSpace(catalog) != `{"repositories":["app"]}` {
					t.Errorf("the catalog is %s", catalog)
				}
			}
		})
	})
}

func TestGateBesideGarbageCollection(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		driver  string
		version h.Version
	}{{"s3", h.V31}, {"filesystem", h.V31}, {"filesystem", h.V28}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			s := stores[c.driver](t).seed("")
			// These are listed before the image's blobs, so that the gate's chosen blob is among those collected.
			var garbage []string
			for i := 0; len(garbage) < 20; i++ {
				if sum := sha256.Sum256(fmt.Append(nil, i)); sum[0] == 0 {
					garbage = append(garbage, fmt.Sprintf("%x", sum))
					s.put(fmt.Sprintf("docker/registry/v2/blobs/sha256/00/%x/data", sum), fmt.Sprint(i))
				}
			}
			beside(t, s, func() {
				collect := s.cmd()
				collect.Path, collect.Args = c.version.Binary(t), append([]string{"garbage-collect"}, collect.Args...)
				for range 5 {
					wantExit(t, h.Run(t, collect), 0)
				}
			})
			if left := strings.Join(s.contents(), " "); slices.ContainsFunc(garbage, func(hex string) bool { return strings.Contains(left, hex) }) {
				t.Errorf("garbage is left in %s", left)
			}
			h.Must(t, h.Pull(t.Context(), h.StartRegistry(t, c.version, s.cmd()).Addr+"/app:v1", image))
		})
	}
}

// age makes the store's listings date every object in the year 2001.
func age(s *store) {
	year := regexp.MustCompile(`20\d\d(-\d\d-\d\dT| \d\d:\d\d:\d\d GMT)`)
	s.proxy.Inject(func(r *http.Request) bool { return r.URL.Query().Has("prefix") }, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept-Encoding") == "gzip" {
			r.Header.Del("Accept-Encoding")
		}
		reply := httptest.NewRecorder()
		s.proxy.Pass(reply, r)
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(year.ReplaceAll(reply.Body.Bytes(), []byte("2001$1")))
	})
}

func TestKilledRehearsalIsSweptOnceOld(t *testing.T) {
	each(t, remote, func(t *testing.T, s *store) {
		swept := s.seed("").unchanged()
		await, _ := midRehearsal(s)
		g := s.serve()
		await(g.Process)
		g.Kill()
		s.proxy.Heal()
		left := strings.Join(s.contents(), "\n")
		wantText(t, left, "/_gate/")
		if strings.HasSuffix(t.Name(), "s3") {
			wantText(t, left, "upload to")
		}

		// They could be those of a gate that is still at work.
		wantPass(t, s.check())
		wantText(t, strings.Join(s.contents(), "\n"), strings.Split(left, "\n")...)

		age(s)
		wantPass(t, s.check())
		swept()
	})
}

func TestKilledRehearsalOnAFilesystemIsSweptOnceOld(t *testing.T) {
	t.Parallel()
	s := onFilesystem(t).seed("")
	swept := s.unchanged()
	var left []string
	h.Eventually(t, "a kill in mid-rehearsal", func() bool {
		scratch := func() []string {
			found, _ := filepath.Glob(s.bucket + "/docker/registry/v2/repositories/_gate-*")
			return found
		}
		g := s.serve("--push-interval", "1ms")
		g.Await("a rehearsal", func() bool { return scratch() != nil })
		g.Signal(syscall.SIGKILL)
		g.Wait()
		left = scratch()
		return left != nil
	})

	kept := s.unchanged()
	wantPass(t, s.check())
	kept()

	old := time.Now().Add(-2 * time.Hour)
	for _, path := range s.contents() {
		h.Must(t, os.Chtimes(s.bucket+path, old, old))
	}
	wantPass(t, s.check())
	swept()
}
