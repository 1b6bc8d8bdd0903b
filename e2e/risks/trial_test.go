// Package risks tests `registry-gate risks` against real registries, stores and a real Prometheus.
package risks

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

type risk struct{ Name, Verdict, Message, URL, Evidence string }

type report struct {
	h.Result `json:"-"`
	InUse    string `json:"in_use"`
	Risks    []risk
}

func risks(t *testing.T, env []string, args ...string) report {
	t.Helper()
	args = append([]string{"risks", "--from", "2.8.3", "--to", "3.1.1", "--output", "json", "--timeout", "1m"}, args...)
	r := report{Result: h.RunGate(t, h.Cmd{Args: args, Env: env})}
	if err := json.Unmarshal([]byte(r.Stdout), &r); err != nil {
		t.Fatalf("%v in %s%s", err, r.Stdout, r.Stderr)
	}
	return r
}

// want demands an exit status and exactly these NAME=VERDICT pairs.
func (r report) want(t *testing.T, exit int, verdicts string) report {
	t.Helper()
	var got []string
	for _, risk := range r.Risks {
		got = append(got, risk.Name+"="+risk.Verdict)
	}
	if r.Exit != exit || strings.Join(got, " ") != verdicts {
		t.Fatalf("got exit %d with %s\nwant exit %d with %s", r.Exit, r.Stdout, exit, verdicts)
	}
	return r
}

func TestPathStyleIsNoLongerImplied(t *testing.T) {
	t.Parallel()
	minio, image := h.StartMinIO(t, h.MinIOOptions{}), h.Image(1000)
	storage := regexp.MustCompile(`(?m)^ +forcepathstyle:.*\n`).ReplaceAllString(minio.Storage(minio.URL, minio.Bucket(t), minio.Root)+"\n", "")
	config := h.Config(t, storage)
	pull := func(v h.Version, config string) error {
		return h.Pull(t.Context(), h.StartRegistry(t, v, h.Cmd{Args: []string{config}}).Addr+"/app:v1", image)
	}
	h.Must(t, h.Push(t.Context(), h.StartRegistry(t, h.V28, h.Cmd{Args: []string{config}}).Addr+"/app:v1", image))

	exposed := risks(t, nil, config).want(t, 1, "wrong_addressing=exposed images_missing=unknown").Risks[0]
	if pull(h.V31, config) == nil {
		t.Error("the real 3.1 serves the image without the fix")
	}

	line := regexp.MustCompile("fix: set `(.*?)`").FindStringSubmatch(exposed.Message)
	if line == nil {
		t.Fatalf("no line to set in %q", exposed.Message)
	}
	fixed := h.Config(t, storage+"    "+line[1]+"\n")
	risks(t, nil, fixed).want(t, 0, "images_missing=not_exposed")
	h.Must(t, pull(h.V28, fixed))
	h.Must(t, pull(h.V31, fixed))

	// What is wrong beside the store does not stop the store from being tried.
	risks(t, nil, h.Config(t, storage+"  cache: {blobdescriptor: redis}\n", "redis: {addr: '"+h.FreeAddr(t)+"'}\n")).
		want(t, 1, "config_invalid=exposed wrong_addressing=exposed images_missing=unknown")

	minio.Kill()
	risks(t, nil, fixed).want(t, 3, "endpoint_unreachable=unknown images_missing=unknown")
}

func TestAzureImagesUnderTheLeadingSlash(t *testing.T) {
	t.Parallel()
	azurite, image := h.StartAzurite(t), h.Image(1000)
	// 2.8 knows no serviceurl, and always dials the account's public name.
	env := h.Hosts(t, map[string]http.Handler{h.AzureAccount + ".blob.core.windows.net": h.Forward(azurite.URL)})
	container := azurite.Container(t)
	storage := azurite.Storage(azurite.URL, container) + "\n"
	config := h.Config(t, storage)
	store := func(prefix string) {
		for key, content := range h.Layout(image, "app", "v1") {
			azurite.Put(t, container, prefix+key, content)
		}
	}
	pull := func() error {
		return h.Pull(t.Context(), h.StartRegistry(t, h.V31, h.Cmd{Args: []string{config}}).Addr+"/app:v1", image)
	}

	risks(t, env, config).want(t, 0, "images_missing=not_exposed")

	store("/")
	exposed := risks(t, env, config).want(t, 1, "images_missing=exposed").Risks[0]
	if !strings.Contains(exposed.Evidence, "passes as distribution:2.8") || !strings.Contains(exposed.Message, "copy") {
		t.Errorf("got %+v", exposed)
	}
	if pull() == nil {
		t.Error("the real 3.1 serves an image from under the slash")
	}
	untyped := regexp.MustCompile(`(?m)^ +(credentials|type):.*\n`).ReplaceAllString(storage, "")
	risks(t, env, h.Config(t, untyped)).want(t, 1, "config_invalid=exposed images_missing=exposed")

	// A copy that stopped before the links, or before the last blob, is no migration.
	layout := h.Layout(image, "app", "v1")
	keys := slices.Sorted(maps.Keys(layout))
	for _, key := range keys[:len(keys)-1] {
		azurite.Put(t, container, key, layout[key])
		risks(t, env, config).want(t, 1, "images_missing=exposed")
	}
	store("")
	risks(t, env, config).want(t, 0, "images_missing=not_exposed")
	h.Must(t, pull())
}

func TestDroppedTLSVersions(t *testing.T) {
	t.Parallel()
	cert := h.NewCert(t, h.CertOptions{})
	config := h.Config(t, h.FilesystemStorage(h.TempDir(t)),
		"http:\n  tls: {certificate: "+cert.CertFile+", key: "+cert.KeyFile+", minimumtls: tls1.1}\n")
	risks(t, nil, config).want(t, 1, "config_invalid=exposed images_missing=not_exposed")
	for version, want := range map[h.Version]bool{h.V28: true, h.V31: false} {
		if _, started := h.TryRegistry(t, version, h.Cmd{Args: []string{config}}); started != want {
			t.Errorf("%s started: %v", version, started)
		}
	}
}
