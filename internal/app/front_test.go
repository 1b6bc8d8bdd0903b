package app

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/front"
)

func inMemoryConfig(t *testing.T, more string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "config.yml")
	if err := os.WriteFile(name, []byte("version: 0.1\nstorage: inmemory\n"+more), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestServeRefusesBadFrontFlags(t *testing.T) {
	const registry, anyPort = "http://127.0.0.1:1", "127.0.0.1:0"
	file := inMemoryConfig(t, "")
	for _, c := range []struct {
		upstream string
		o        FrontOptions
		status   int
		want     string
	}{
		{"", FrontOptions{Front: anyPort}, ExitUsage, "--front needs --upstream"},
		{"http://localhost:1", FrontOptions{Front: ":1"}, ExitUsage, "the front's own address"},
		{"http://127.0.0.1", FrontOptions{Front: "localhost:80"}, ExitUsage, "the front's own address"},
		{registry + "/v2/", FrontOptions{Front: anyPort}, ExitUsage, `take "/v2/" off --upstream`},
		{registry, FrontOptions{Front: anyPort, FrontKey: file}, ExitUsage, "give both"},
		{registry, FrontOptions{FrontCert: file, FrontKey: file}, ExitUsage, "needs --front"},
		{registry, FrontOptions{UpstreamCA: file}, ExitUsage, "https://"},
		{"https://127.0.0.1:1", FrontOptions{UpstreamCA: file}, ExitNo, "holds no PEM certificate"},
		{registry, FrontOptions{Front: anyPort, FrontCert: file, FrontKey: file}, ExitNo, "loading the front's certificate"},
		{"", FrontOptions{AdminSocket: file}, ExitNo, "--admin-socket"},
	} {
		log := logrus.New()
		log.SetOutput(io.Discard)
		o := ServeOptions{FrontOptions: c.o, Listen: anyPort}
		o.Config.Path, o.Upstream, o.Timeout = file, c.upstream, time.Minute
		status, message := Status(Serve(t.Context(), Env{Log: log, Stdout: io.Discard}, o))
		if status != c.status || !strings.Contains(message, c.want) {
			t.Errorf("%q, %+v: exit %d with %q, want %d with %q", c.upstream, c.o, status, message, c.status, c.want)
		}
	}
}

func TestMetricsPage(t *testing.T) {
	for _, c := range []struct{ debug, host, want string }{
		{`{addr: ":5001", prometheus: {enabled: true}}`, "", "http://127.0.0.1:5001/metrics"},
		{`{addr: "0.0.0.0:5001", prometheus: {enabled: true, path: /m}}`, "registry", "http://registry:5001/m"},
		{`{addr: "[::1]:5001", prometheus: {enabled: true}}`, "registry", "http://[::1]:5001/metrics"},
		{`{addr: ":5001"}`, "", ""},
		{`{prometheus: {enabled: true}}`, "", ""},
	} {
		cfg, _ := config.Load(config.Input{Path: inMemoryConfig(t, "http:\n  debug: "+c.debug)})
		if got := metricsPage(cfg, c.host); got != c.want {
			t.Errorf("%s: got %q, want %q", c.debug, got, c.want)
		}
	}
}

func TestDrainReport(t *testing.T) {
	var text strings.Builder
	printDrain(&text, front.DrainResult{Uploads: []front.Upload{{Repository: "team/app", ID: "0194a6c2", AgeSeconds: 72.4}, {Repository: "b"}}})
	const want = `not drained: 2 uploads are open
REPOSITORY  ID          AGE
team/app    0194a6c2    1m12s
b           (starting)  0s
use --wait DURATION to wait, or --force to go ahead
`
	if text.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &text, want)
	}

	text.Reset()
	printDrain(&text, front.DrainResult{OK: true, Uploads: make([]front.Upload, maxListed+7)})
	if !strings.HasSuffix(text.String(), "and 7 more; --output json lists them all\n") {
		t.Errorf("got:\n%s", &text)
	}
}
