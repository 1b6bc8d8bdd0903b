package front

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/e2e/harness"
)

func TestLargeBlobStreamsInLittleMemory(t *testing.T) {
	const size, limit = 2 << 30, 64
	s := start(t, newConfig(t))
	// The whole peak bounds the private part; the binary's own pages, which only grow, are taken off it.
	peak := func() float64 { return s.gate.Memory("VmHWM") - s.gate.Memory("RssFile") }

	began := time.Now()
	sum, sent := sha256.New(), crc32.NewIEEE()
	body := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), io.MultiWriter(sum, sent))
	u := s.begin("large")
	u.follow(s.send(http.StatusAccepted, http.MethodPatch, u.location.String(), body))
	header, _ := s.send(http.StatusCreated, http.MethodPut, fmt.Sprintf("%s&digest=sha256:%x", u.location, sum.Sum(nil)), nil)

	reply, err := s.client.Get(header.Get("Location"))
	harness.Must(t, err)
	defer reply.Body.Close()
	received := crc32.NewIEEE()
	if n, err := io.Copy(received, reply.Body); err != nil || n != size || !bytes.Equal(received.Sum(nil), sent.Sum(nil)) {
		t.Errorf("got back %d bytes with checksum %x, want %x: %v", n, received.Sum(nil), sent.Sum(nil), err)
	}
	t.Logf("2 GiB up and down in %v; the gate's private memory peaked at %.1f MiB", time.Since(began), peak())
	if peak() >= limit {
		t.Errorf("that is not under %d MiB", limit)
	}
}

func TestKilledRegistryFailsReadyButNotLive(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	// At this interval, only the early probe can notice.
	s := start(t, config, "--interval", "1h", "--threshold", "1")
	s.registry.Kill()
	took := s.gate.Await("/ready to fail", func() bool {
		header, text := s.send(unready, http.MethodGet, s.api+"app/manifests/v1", nil)
		if header.Get("Retry-After") == "" || !strings.Contains(text, `"code":"UNAVAILABLE"`) || strings.Contains(text, "127.0.0.1") {
			t.Fatalf("the client got %v %s", header, text)
		}
		s.send(http.StatusOK, http.MethodGet, s.gate.URL+"/live", nil)
		return harness.Status(s.gate.URL+"/ready") == unready
	})
	t.Logf("/ready failed after %v", took)
	if _, found := s.gate.Status().Findings.Find("upstream_down"); !found {
		t.Errorf("findings: %+v", s.gate.Status().Findings)
	}
	_, reason := s.send(unready, http.MethodGet, s.gate.URL+"/ready", nil)
	contains(t, "/ready", reason, "upstream_down")
	s.send(http.StatusOK, http.MethodGet, s.gate.URL+"/live", nil)

	harness.StartRegistry(t, harness.V31, harness.Cmd{Args: []string{config}, Env: []string{"REGISTRY_HTTP_ADDR=" + s.registry.Addr}})
	s.send(http.StatusOK, http.MethodGet, s.api, nil)
	s.gate.WaitReady()
}

func TestFirstPushShowsInHoldsImagesAtOnce(t *testing.T) {
	t.Parallel()
	s := start(t, newConfig(t), "--interval", "1h")
	s.begin("app").chunk("x").complete()
	s.gate.Await("HoldsImages to be True", func() bool { return s.gate.Status().Condition("HoldsImages").Status == "True" })
}

func TestFrontStaysShutWhenVerificationFails(t *testing.T) {
	t.Parallel()
	config := harness.Config(t, harness.FilesystemStorage(harness.File(t, "root", "a file")))
	s := launch(t, harness.StartRegistry(t, harness.V31, harness.Cmd{Args: []string{config}}), config, "--linger", "1h")
	s.gate.Await("the verdict", func() bool {
		_, status := harness.Get(s.gate.URL + "/status")
		return strings.Contains(status, "root_invalid")
	})
	if harness.Listening(s.addr) {
		t.Error("the front is open")
	}
}

func TestLocationIsAsDirectBehindAnIngress(t *testing.T) {
	t.Parallel()
	s := start(t, newConfig(t))
	for want, headers := range map[string][]string{
		"http://a.test/":       {"Host", "a.test"},
		"https://b.test/":      {"X-Forwarded-Proto", "https", "X-Forwarded-Host", "b.test, inner.test"},
		"https://c.test:8443/": {"Forwarded", `for=192.0.2.1;proto=https;host="c.test:8443"`, "X-Forwarded-Host", "ignored.test"},
	} {
		for _, base := range []string{s.registry.URL, s.url} {
			header, _ := s.send(http.StatusAccepted, http.MethodPost, base+"/v2/app/blobs/uploads/", nil, headers...)
			if got := header.Get("Location"); !strings.HasPrefix(got, want) {
				t.Errorf("%v at %s: Location %s, want %s", headers, base, got, want)
			}
		}
	}

	u := s.begin("app")
	header, _ := s.send(http.StatusCreated, http.MethodPut, u.location.String()+"&digest="+digest("0123456789"),
		strings.NewReader("0123456789"), "Expect", "100-continue")
	if _, part := s.send(http.StatusPartialContent, http.MethodGet, header.Get("Location"), nil, "Range", "bytes=2-4"); part != "234" {
		t.Errorf("the range is %q", part)
	}
}

func TestTheFrontsCertificateIsJudged(t *testing.T) {
	t.Parallel()
	flags := func(left time.Duration) []string {
		cert := harness.NewCert(t, harness.CertOptions{NotAfter: time.Now().Add(left)})
		return []string{"--front-tls-cert", cert.CertFile, "--front-tls-key", cert.KeyFile}
	}
	args := append(flags(-time.Minute), newConfig(t), "--upstream", "http://"+harness.FreeAddr(t), "--front", harness.FreeAddr(t))
	if result := harness.Serve(t, harness.Cmd{Args: args}).Wait(); result.Exit != 1 || !strings.Contains(result.Stdout, "certificate_invalid") {
		t.Errorf("an expired certificate gave %+v", result)
	}
	status := start(t, newConfig(t), flags(24*time.Hour)...).gate.Status()
	if f, _ := status.Findings.Find("certificate_expiring"); f.Check != "front" || f.Impact != "none" {
		t.Errorf("a certificate with a day left gave %+v", status.Findings)
	}
}
