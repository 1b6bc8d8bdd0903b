package preflight

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
	"github.com/registrygate/registry-gate/storage/filesystem"
)

func rootWith(t *testing.T, keys ...string) string {
	t.Helper()
	root := t.TempDir()
	for _, key := range keys {
		if err := filesystem.New(filesystem.Options{Root: root}).Write(t.Context(), key, []byte("x")); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestImagesThatVanishWhileServingAreAWarning(t *testing.T) {
	root := rootWith(t, storage.BlobsDir+"/a/data")
	p := planOn(t, root, "", Options{Starts: true})
	if got := p.Verify(t.Context(), nil); got.Verdict != Passed || len(got.Findings) > 0 {
		t.Fatalf("got %+v", got)
	}
	if err := os.RemoveAll(filepath.Join(root, "docker")); err != nil {
		t.Fatal(err)
	}
	if got := p.probePull(t.Context()); len(got) != 1 || got[0].Code != health.ImagesMissing || got[0].Impact != health.ImpactNone {
		t.Errorf("got %+v", got)
	}
}

func TestAComparisonThatIsCutShortSaysSo(t *testing.T) {
	at := func(keys ...string) storage.Driver {
		return filesystem.New(filesystem.Options{Root: rootWith(t, keys...)})
	}
	const blob, link, upload = storage.BlobsDir + "/a/data", storage.RepositoriesDir + "/r/link", storage.RepositoriesDir + "/r/_uploads/u/data"
	for want, here := range map[string]storage.Driver{"": at(blob, link), link: at(blob), blob: at(link)} {
		if stray, err := firstStray(t.Context(), here, at(blob, link, upload), 10); stray != want || err != nil {
			t.Errorf("got %q, %v; want %q", stray, err, want)
		}
	}
	if stray, err := firstStray(t.Context(), at(blob), at(blob), 1); stray != "" || err == nil {
		t.Errorf("at the limit: got %q, %v", stray, err)
	}
}

func TestWhatOnlyTheConfigShows(t *testing.T) {
	for _, c := range []struct {
		root, more string
		o          Options
		want       string
	}{
		{root: "", want: "under /docker"},
		{root: "d", more: "http: {prefix: /x/, host: 'http://a'}", want: "without http.prefix"},
		{root: "d", more: "http: {prefix: /x/, relativeurls: true}", want: "without http.prefix"},
		{root: "d", more: "http: {prefix: /x/, host: 'http://a/x/', relativeurls: true}"},
		{root: "d", more: "http: {host: 'http://a'}"},
		// An address for documentation, which no machine has. It is only bound, never dialled.
		{root: "d", more: "http: {addr: '192.0.2.1:5000'}", o: Options{Wraps: true}, want: "no address of this machine"},
		{root: "d", more: "http: {addr: '192.0.2.1:5000'}"},
		{root: "d", more: "http: {addr: '127.0.0.1:5000'}", o: Options{Wraps: true}},
	} {
		got := ""
		for _, f := range planOn(t, c.root, c.more, c.o).static {
			got += f.Message
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%q with %q: got %q, want %q", c.root, c.more, got, c.want)
		}
	}
}
