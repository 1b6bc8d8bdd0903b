package front

import (
	"crypto/tls"
	"encoding/xml"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/bcrypt"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// conformance runs the OCI suite and returns a sorted "test: result" for each of its tests.
func conformance(t *testing.T, addr string) (results []string) {
	dir := harness.TempDir(t)
	run := harness.Run(t, harness.Cmd{Path: harness.GoTool(t, "conformance"), Dir: dir, Env: []string{
		"OCI_REGISTRY=" + addr, "OCI_TLS=disabled", "OCI_RESULTS_DIR=" + dir, "OCI_API_BLOBS_UPLOAD_CANCEL=true",
	}})
	text, err := os.ReadFile(filepath.Join(dir, "junit.xml"))
	if err != nil {
		t.Fatalf("%v:\n%s", err, run.Stderr)
	}
	var report struct {
		Cases []struct {
			Name   string `xml:"name,attr"`
			Status string `xml:"status,attr"`
		} `xml:"testsuite>testcase"`
	}
	harness.Must(t, xml.Unmarshal(text, &report))
	for _, c := range report.Cases {
		results = append(results, c.Name+": "+c.Status)
	}
	slices.Sort(results)
	return results
}

func TestConformanceIsTheSameAsDirect(t *testing.T) {
	t.Parallel()
	direct := conformance(t, harness.StartRegistry(t, harness.V31, harness.Cmd{Args: []string{newConfig(t)}}).Addr)
	fronted := conformance(t, start(t, newConfig(t)).addr)

	passed := strings.Count(strings.Join(direct, "\n"), ": passed")
	t.Logf("%d tests, of which the registry alone passes %d", len(direct), passed)
	if passed < 100 || len(fronted) != len(direct) {
		t.Fatalf("%d tests ran through the front", len(fronted))
	}
	for i := range direct {
		if direct[i] != fronted[i] {
			t.Errorf("directly %s\nthrough the front %s", direct[i], fronted[i])
		}
	}
}

func TestSkopeoWithPasswordAndTLS(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte("s3cret"), bcrypt.MinCost)
	harness.Must(t, err)
	auth := "auth:\n  htpasswd:\n    realm: test\n    path: " + harness.File(t, "htpasswd", "pusher:"+string(hash)+"\n")

	image, err := random.Image(1<<20, 3)
	harness.Must(t, err)
	source, err := layout.Write(harness.TempDir(t), empty.Index)
	harness.Must(t, err)
	harness.Must(t, source.AppendImage(mutate.ConfigMediaType(mutate.MediaType(image, types.OCIManifestSchema1), types.OCIConfigJSON)))
	certs := filepath.Dir(harness.CAFile(t))

	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme+" upstream", func(t *testing.T) {
			cert := harness.NewCert(t, harness.CertOptions{})
			sections, flags := []string{auth}, []string{"--front-tls-cert", cert.CertFile, "--front-tls-key", cert.KeyFile}
			if scheme == "https" {
				own := harness.NewCert(t, harness.CertOptions{})
				sections = append(sections, fmt.Sprintf("http:\n  tls: {certificate: %s, key: %s}", own.CertFile, own.KeyFile))
				flags = append(flags, "--upstream-ca", harness.CAFile(t))
			}
			config := newConfig(t, sections...)
			registry := harness.StartRegistry(t, harness.V31, harness.Cmd{Args: []string{config}})
			registry.URL = scheme + "://" + registry.Addr
			s := startBefore(t, registry, config, flags...)

			remote, pulled := "docker://"+s.addr+"/team/app:v1", harness.TempDir(t)
			skopeo := func(exit int, password, from, to string) {
				t.Helper()
				result := harness.Run(t, harness.Cmd{Path: harness.Tool(t, "skopeo"), Args: []string{
					"--insecure-policy", "copy", "--preserve-digests", "--src-cert-dir", certs, "--dest-cert-dir", certs,
					"--src-creds", "pusher:" + password, "--dest-creds", "pusher:" + password, from, to,
				}})
				if min(result.Exit, 1) != exit {
					t.Fatalf("skopeo exited %d:\n%s", result.Exit, result.Stderr)
				}
			}
			skopeo(1, "wrong", "oci:"+string(source), remote)
			skopeo(0, "s3cret", "oci:"+string(source), remote)
			skopeo(0, "s3cret", remote, "oci:"+pulled)
			s.expect(0, unready, "drain")

			blobs, err := os.ReadDir(filepath.Join(string(source), "blobs", "sha256"))
			harness.Must(t, err)
			for _, blob := range blobs {
				if text, err := os.ReadFile(filepath.Join(pulled, "blobs", "sha256", blob.Name())); digest(string(text)) != "sha256:"+blob.Name() {
					t.Errorf("blob %s did not come back: %v", blob.Name(), err)
				}
			}

			renewed := harness.NewCert(t, harness.CertOptions{})
			harness.Must(t, os.Rename(renewed.CertFile, cert.CertFile))
			harness.Must(t, os.Rename(renewed.KeyFile, cert.KeyFile))
			s.gate.Await("the renewed certificate", func() bool {
				conn, err := tls.Dial("tcp", s.addr, &tls.Config{RootCAs: harness.CAPool()})
				harness.Must(t, err)
				defer conn.Close()
				return slices.Equal(conn.ConnectionState().PeerCertificates[0].Raw, renewed.TLS.Certificate[0])
			})
			s.send(http.StatusUnauthorized, http.MethodGet, "https://"+s.addr+"/v2/", nil)
		})
	}
}
