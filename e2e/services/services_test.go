// Package services holds the gate's verdict on everything but the store against the real registries.
package services

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestMain(m *testing.M) { h.RunTests(m) }

// use is what a client does to see whether the registry works.
type use func(t *testing.T, r *h.Registry) error

var image = h.Image(1 << 10)

func login(user, password string) remote.Option {
	return remote.WithAuth(&authn.Basic{Username: user, Password: password})
}

func pushAndPull(t *testing.T, r *h.Registry) error {
	if err := h.Push(t.Context(), r.Addr+"/app:v1", image, login("ann", "secret")); err != nil {
		return err
	}
	return h.Pull(t.Context(), r.Addr+"/app:v1", image, login("ann", "secret"))
}

func answers(scheme string, want int) use {
	return func(_ *testing.T, r *h.Registry) error {
		if status, body := h.Get(scheme + "://" + r.Addr + "/v2/"); status != want {
			return fmt.Errorf("/v2/ answered %d %s", status, body)
		}
		return nil
	}
}

type serviceCase struct {
	name, yaml string
	use        use
	// on31 and on28 are the codes that the gate gives, with ! before one that fails; "-" leaves a version out.
	on31, on28 string
}

// agree checks that the gate passes exactly when the registry starts and can be used.
func agree(t *testing.T, cases []serviceCase) {
	for _, tc := range cases {
		for version, want := range map[h.Version]string{h.V31: tc.on31, h.V28: tc.on28} {
			if want == "-" {
				continue
			}
			t.Run(tc.name+"/"+string(version), func(t *testing.T) {
				t.Parallel()
				dir := h.TempDir(t)
				storage := "storage:\n  filesystem: {rootdirectory: " + filepath.Join(dir, "store") + "}\n"
				config := h.Config(t, storage+tc.yaml+"\n")
				report := h.Check(t, h.Cmd{Args: []string{"--registry", string(version), "--startup-timeout", "1ms", config}, Dir: dir})
				var codes []string
				for _, f := range report.Findings {
					codes = append(codes, map[string]string{"pull": "!", "push": "push:"}[f.Impact]+f.Code)
				}
				if !slices.Equal(codes, strings.Fields(want)) {
					t.Errorf("the gate found %+v, want %q", report.Findings, want)
				}

				err := fmt.Errorf("it did not start")
				if registry, started := h.TryRegistry(t, version, h.Cmd{Args: []string{config}, Dir: dir}); started {
					err = tc.use(t, registry)
				}
				if report.OK != (err == nil) {
					t.Errorf("the gate says ok=%t, and the registry: %v", report.OK, err)
				}
			})
		}
	}
}

func edwardsCertificate(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	h.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	h.Must(t, err)
	return h.File(t, "ed25519.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

func annsEntry(t *testing.T) string {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	h.Must(t, err)
	return "ann:" + string(hash) + "\n"
}

const invalid = "!config_invalid"

func TestAuth(t *testing.T) {
	const broken, partly = "!auth_file_invalid", "auth_file_invalid"
	entry := annsEntry(t)
	at := func(path string) string { return "auth: {htpasswd: {realm: r, path: " + path + "}}" }
	users := func(content string) string { return at(h.File(t, "users", content)) }
	token := func(more string) string {
		return "auth: {token: {realm: 'https://127.0.0.1/token', issuer: i, service: s, " + more + "}}"
	}
	bundle := "rootcertbundle: " + h.CAFile(t)
	challenges := answers("http", http.StatusUnauthorized)
	agree(t, []serviceCase{
		{"none", "auth: NONE", pushAndPull, "", ""},
		{"unknown scheme", "auth: {basic: {realm: r}}", pushAndPull, invalid, invalid},
		{"comments and CRLF", users("# staff\r\n" + strings.ReplaceAll(entry, "\n", "\r\n")), pushAndPull, "", ""},
		{"one MD5 user", users(entry + "bob:$apr1$x$y\n"), pushAndPull, partly, partly},
		{"no bcrypt user", users("ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n"), pushAndPull, broken, broken},
		{"line without a colon", users(entry + "bob\n"), pushAndPull, broken, broken},
		{"byte-order mark", users("\ufeff" + entry), pushAndPull, broken, broken},
		{"directory", at("."), pushAndPull, broken, broken},
		{"file to be created", at("new/users"), challenges, partly, partly},
		{"file that cannot be created", at(h.File(t, "file", "") + "/users"), challenges, broken, broken},
		{"no realm", "auth: {htpasswd: {path: " + h.File(t, "users", entry) + "}}", pushAndPull, invalid, invalid},
		{"token", token(bundle), challenges, "", ""},
		{"missing bundle", token("rootcertbundle: absent"), challenges, broken, broken},
		{"bundle with only a key", token("rootcertbundle: " + h.NewCert(t, h.CertOptions{}).KeyFile), challenges, broken, broken},
		{"expired bundle", token("rootcertbundle: " + expired(t).CertFile), challenges, partly, partly},
		{"Ed25519 bundle", token("rootcertbundle: " + edwardsCertificate(t)), challenges, "", broken},
		{"JWKS alone", token("jwks: " + h.File(t, "jwks", `{"keys":[{"kty":"oct","k":"AAAA"}]}`)), challenges, "", invalid + " config_ignored"},
		{"incomplete JWKS key", token(bundle + ", jwks: " + h.File(t, "jwks", `{"keys":[{"kty":"RSA"}]}`)), challenges, broken, "config_ignored"},
		{"quoted autoredirect", token(bundle + ", autoredirect: 'true'"), challenges, invalid, invalid},
		{"unknown algorithm", token(bundle + ", signingalgorithms: [rs256]"), challenges, invalid, "config_ignored"},
	})
}

func expired(t *testing.T) h.Cert {
	return h.NewCert(t, h.CertOptions{NotAfter: time.Now().Add(-time.Minute)})
}

func TestTLS(t *testing.T) {
	const broken = "!certificate_invalid"
	good, soon := h.NewCert(t, h.CertOptions{}), h.NewCert(t, h.CertOptions{NotAfter: time.Now().AddDate(0, 0, 13)})
	pair := func(c h.Cert, more string) string {
		return fmt.Sprintf("http: {tls: {certificate: %s, key: %s, %s}}", c.CertFile, c.KeyFile, more)
	}
	https := answers("https", http.StatusOK)
	agree(t, []serviceCase{
		{"pair", pair(good, ""), https, "", ""},
		{"13 days left", pair(soon, ""), https, "certificate_expiring", "certificate_expiring"},
		{"expired", pair(expired(t), ""), https, broken, broken},
		{"another's key", pair(h.Cert{CertFile: good.CertFile, KeyFile: soon.KeyFile}, ""), https, broken, broken},
		{"key alone", "http: {tls: {key: " + good.KeyFile + "}}", pushAndPull, "config_ignored", "config_ignored"},
		{"missing CA", pair(good, "clientcas: [absent]"), https, broken, broken},
		{"TLS 1.0", pair(good, "minimumtls: tls1.0"), https, invalid, ""},
		{"RC4", pair(good, "ciphersuites: [TLS_RSA_WITH_RC4_128_SHA, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]"), https, invalid, ""},
		{"unknown cipher at TLS 1.3", pair(good, "minimumtls: tls1.3, ciphersuites: [any]"), https, "", invalid},
		{"pair and Let's Encrypt", pair(good, "letsencrypt: {cachefile: cache}"), https, invalid, invalid},
	})
}

func TestRedis(t *testing.T) {
	const cache, lost = "  cache: {blobdescriptor: redis}\n", "redis_unreachable"
	locked := h.StartRedis(t, "--requirepass", "right-password").Addr
	cases := []serviceCase{
		{"addr", cache + "redis: {addr: '" + locked + "', password: right-password, db: 9}", pushAndPull, invalid + " config_ignored", "-"},
		{"no address", cache, pushAndPull, invalid, invalid},
		{"missing CA", cache + "redis: {addrs: ['" + locked + "'], tls: {rootcas: [absent]}}", pushAndPull, "!certificate_invalid", "-"},
		{"missing CA, no cache", "redis: {addrs: ['" + locked + "'], tls: {rootcas: [absent]}}", pushAndPull, "certificate_invalid", "-"},
	}
	for _, c := range []struct{ name, addr, password, on31, on28 string }{
		{"working", locked, "right-password", "", ""},
		{"wrong password", locked, "wrong-password", lost, lost},
		{"spare password", h.StartRedis(t).Addr, "spare-password", "", lost},
		{"down", h.FreeAddr(t), "any-password", lost, lost},
	} {
		cases = append(cases,
			serviceCase{c.name, fmt.Sprintf("%sredis: {addrs: [%q], password: %s, db: 1, maxretries: -1}", cache, c.addr, c.password), pushAndPull, c.on31, "-"},
			serviceCase{c.name, fmt.Sprintf("%sredis: {addr: %q, password: %s, db: 2}", cache, c.addr, c.password), pushAndPull, "-", c.on28})
	}
	agree(t, cases)
}

func TestProxyAndHealth(t *testing.T) {
	origin := h.StartRegistry(t, h.V31, h.Cmd{Args: []string{h.Config(t, h.FilesystemStorage(h.TempDir(t)))}})
	h.Must(t, h.Push(t.Context(), origin.Addr+"/app:v1", image))
	pull := func(t *testing.T, r *h.Registry) error { return h.Pull(t.Context(), r.Addr+"/app:v1", image) }
	const unreachable, failed = "!endpoint_unreachable", "!check_failed"
	closed, up := h.FreeAddr(t), answers("http", http.StatusOK)
	goesDown := func(t *testing.T, r *h.Registry) error {
		h.Eventually(t, "the registry's own check to fail", func() bool { return up(t, r) != nil })
		return up(t, r)
	}
	agree(t, []serviceCase{
		{"cache", "proxy: {remoteurl: '" + origin.URL + "'}", pull, "", ""},
		{"trailing slash", "proxy: {remoteurl: '" + origin.URL + "/'}", pull, "", ""},
		{"no scheme", "proxy: {remoteurl: '" + origin.Addr + "'}", pull, invalid, invalid},
		{"remote down", "proxy: {remoteurl: 'http://" + closed + "'}", up, unreachable, unreachable},
		{"remote down, helper", "proxy: {remoteurl: 'http://" + closed + "', exec: {command: helper}}", up, "endpoint_unreachable", "-"},
		{"passing checks", fmt.Sprintf("health: {file: [{file: absent, interval: 5ms}], tcp: [{addr: %q, interval: 5ms}], http: [{uri: %q, interval: 5ms}]}",
			origin.Addr, origin.URL), pushAndPull, "", ""},
		{"file exists", "health: {file: [{file: ., interval: 5ms}]}", goesDown, failed, failed},
		{"port closed", "health: {tcp: [{addr: '" + closed + "', interval: 5ms, threshold: 2}]}", goesDown, failed, failed},
		{"other status", "health: {http: [{uri: '" + origin.URL + "', statuscode: 204, interval: 5ms}]}", goesDown, failed, failed},
		{"duplicate", "health: {file: [{file: absent}, {file: absent}]}", up, invalid, invalid},
		{"negative interval", "health: {file: [{file: absent, interval: -1s}]}", goesDown, invalid, invalid},
	})
}

func TestServeFollowsWhatTheRegistryReadsAgain(t *testing.T) {
	t.Parallel()
	cert, users := h.NewCert(t, h.CertOptions{}), h.File(t, "users", annsEntry(t))
	config := h.Config(t, h.FilesystemStorage(h.TempDir(t)), fmt.Sprintf(
		"http: {prefix: /mirror/, tls: {certificate: %s, key: %s}}\nauth: {htpasswd: {realm: r, path: %s}}\n", cert.CertFile, cert.KeyFile, users))
	registry := h.StartRegistry(t, h.V31, h.Cmd{Args: []string{config}})
	gate := h.Serve(t, h.Cmd{
		Args: []string{"--interval", "50ms", "--upstream", "https://" + registry.Addr, config}, Env: []string{"SSL_CERT_FILE=" + h.CAFile(t)},
	}).WaitReady()
	status := func() int {
		status, _ := h.Get("https://ann:secret@" + registry.Addr + "/mirror/v2/")
		return status
	}

	h.Must(t, os.Remove(cert.CertFile))
	if got := status(); got != http.StatusOK {
		t.Fatalf("without its certificate's file the registry answers %d", got)
	}
	h.Must(t, os.Rename(users, users+".away"))
	gate.WaitStatus("/ready", http.StatusServiceUnavailable)
	if findings := gate.Status().Findings; status() == http.StatusOK || len(findings) != 1 || findings[0].Code != "auth_file_invalid" {
		t.Errorf("without htpasswd the registry answers %d, and the gate finds %+v", status(), findings)
	}
	h.Must(t, os.Rename(users+".away", users))
	gate.WaitReady()
}
