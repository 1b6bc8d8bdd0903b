package observe

import (
	"cmp"
	"flag"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var screenshots = flag.String("screenshots", "", "keep the screenshots in this `directory`")

var (
	green = color.RGBA{0xe2, 0xf5, 0xe9, 0xff}
	red   = color.RGBA{0xfd, 0xe8, 0xe8, 0xff}
)

// look loads the page in Chromium and returns its DOM. The banner's colour shows that the policy lets the style apply.
func look(t *testing.T, url, name string, banner color.RGBA, texts ...string) string {
	t.Helper()
	shot := filepath.Join(cmp.Or(*screenshots, h.TempDir(t)), name+".png")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + h.TempDir(t), "--enable-logging=stderr", "--hide-scrollbars", "--window-size=1040,1600",
		"--dump-dom", "--screenshot=" + shot,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	r := h.Run(t, h.Cmd{Path: h.Tool(t, "chromium"), Args: append(args, url)})
	if r.Exit != 0 || strings.Contains(r.Stderr, "Content Security Policy") {
		t.Fatalf("Chromium exited %d:\n%s", r.Exit, r.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout, text) {
			t.Errorf("no %q in\n%s", text, r.Stdout)
		}
	}

	file, err := os.Open(shot)
	h.Must(t, err)
	defer file.Close()
	picture, err := png.Decode(file)
	h.Must(t, err)
	if got := color.RGBAModel.Convert(picture.At(picture.Bounds().Dx()-60, 90)); got != banner {
		t.Errorf("the banner is %v, want %v", got, banner)
	}
	return r.Stdout
}

func TestPageHealthyThenFailing(t *testing.T) {
	t.Parallel()
	gcs := h.StartGCS(t)
	gcs.NamedBucket(t, "images")
	proxy := h.NewProxy(t, gcs.URL)
	config := h.Config(t, gcs.Storage("images"))
	gate := h.Serve(t, h.Cmd{
		Args: []string{"--interval", "200ms", filepath.Base(config)}, Dir: filepath.Dir(config), Env: gcs.Env(t, proxy.URL),
	}).WaitReady()
	look(t, gate.URL, "healthy", green, "<h1>Ready</h1>", "PullReady", "storagedriver_gcs")

	proxy.Inject(h.All, h.GCSError(http.StatusNotFound, "notFound", "The specified bucket does not exist."))
	gate.WaitStatus("/", http.StatusServiceUnavailable)
	cause := gate.Status().Findings[0]
	if cause.Fix == "" || cause.Source == "" {
		t.Fatalf("the cause is %+v", cause)
	}
	look(t, gate.URL, "failing", red, "<h1>Not ready</h1>", "bucket_not_found", cause.Fix, cause.Source, ">failing<")
}

func TestMarkupInAFindingStaysText(t *testing.T) {
	t.Parallel()
	const name = `"><img src=x onerror=document.title=1337><script>document.title=1337<!--`
	file := h.File(t, name, "")
	config := h.Config(t, h.FilesystemStorage(h.TempDir(t)), fmt.Sprintf("health: {file: [{file: %q}]}\n", file))
	gate := h.Serve(t, h.Cmd{Args: []string{config}})
	gate.Await("the check to fail", func() bool {
		_, body := h.Get(gate.URL + "/ready")
		return strings.Contains(body, "file exists")
	})

	// Every request of the page's passes this proxy.
	proxy := h.NewProxy(t, gate.URL)
	dom := look(t, proxy.URL, "markup", red, "<title>Not ready", "&lt;img src=x onerror=document.title=1337&gt;&lt;script&gt;", "</footer>")
	if strings.Contains(dom, "<img") || strings.Contains(dom, "<script") {
		t.Errorf("text became markup:\n%s", dom)
	}
	if got := proxy.Requests(); !slices.Equal(got, []string{"GET /"}) {
		t.Errorf("the page asked for %q", got)
	}
}
