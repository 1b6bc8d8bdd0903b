package preflight

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
)

const (
	oneDay      = 24 * time.Hour
	bcryptEntry = "ann:$2y$05$6mFOvnfqqXMIqTnKk0m7AeG9HTkS1EYQZuYwYxkCL5nE7kW7o8Hm2\n"
)

func serviceFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// issueCertificate writes base.crt and base.key, valid between the two offsets from now.
func issueCertificate(t *testing.T, base string, key crypto.Signer, from, until time.Duration, names ...string) {
	t.Helper()
	if key == nil {
		key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until), DNSNames: names}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	serviceFile(t, base+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	serviceFile(t, base+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func serviceInputOf(t *testing.T, d *dialect.Dialect, yaml string, environ ...string) serviceInput {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yml")
	serviceFile(t, path, "version: 0.1\nstorage: inmemory\nhttp: {addr: ':5000', secret: abcdef}\n"+yaml+"\n")
	cfg, findings := config.Load(config.Input{Path: path, Dialect: d, Environ: environ})
	if health.Worst(findings) != health.ImpactNone {
		t.Fatalf("the config is refused: %+v", findings)
	}
	return serviceInput{cfg: cfg, timeout: 30 * time.Second, interval: 10 * time.Second, threshold: 3}
}

// serviceFindings gives what a plain `check` would.
func serviceFindings(t *testing.T, in serviceInput) []health.Finding {
	checks, findings := services(in)
	for _, c := range checks {
		findings = append(findings, c.Run(t.Context())...)
	}
	return findings
}

// wantServiceFindings compares with "check code impact setting", joined by "; ".
func wantServiceFindings(t *testing.T, findings []health.Finding, want string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, strings.TrimSpace(fmt.Sprint(f.Check, " ", f.Code, " ", f.Impact, " ", f.Setting)))
		if f.Message == "" || f.Fix == "" || f.Setting != "" && f.Source == "" || strings.Contains(fmt.Sprint(f), "hunter2") {
			t.Errorf("incomplete, or gives away a secret: %+v", f)
		}
	}
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %q\n%+v", strings.Join(got, "; "), want, findings)
	}
}

func TestServiceSettingsAndFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	issueCertificate(t, "good", nil, -oneDay, 90*oneDay, "registry")
	issueCertificate(t, "soon", nil, -oneDay, 13*oneDay, "registry")
	issueCertificate(t, "old", nil, -2*oneDay, -oneDay, "registry")
	issueCertificate(t, "future", nil, oneDay, 90*oneDay, "registry")
	issueCertificate(t, "nameless", nil, -oneDay, 90*oneDay)
	issueCertificate(t, "edwards", edwards, -oneDay, 90*oneDay, "registry")
	good, _ := os.ReadFile("good.crt")
	old, _ := os.ReadFile("old.crt")
	for name, content := range map[string]string{
		"users": "# staff\r\n\r\n" + bcryptEntry, "empty": "", "md5": "ann:$apr1$hunter2\n", "mixed": bcryptEntry + "bob:hunter2\n",
		"replaced": bcryptEntry + "ann:hunter2\n", "colonless": bcryptEntry + "hunter2\n", "bom": "\ufeff" + bcryptEntry,
		"long": bcryptEntry + "bob:" + strings.Repeat("x", 1<<16), "rotated.crt": string(old) + string(good),
		"broken.crt": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", "nokeys.json": `{"keys": []}`,
		"keys.json": `{"keys": [{"kty": "oct", "k": "AAAA", "kid": "a"}]}`, "bad.json": `{"keys": [{"kty": "RSA", "d": "hunter2"}]}`,
	} {
		serviceFile(t, name, content)
	}
	if err := os.Symlink("nowhere/users", "dangling"); err != nil {
		t.Fatal(err)
	}

	htpasswd := func(path string) string { return "auth: {htpasswd: {realm: r, path: " + path + "}}" }
	token := func(more string) string { return "auth: {token: {realm: r, issuer: i, service: s, " + more + "}}" }
	pair := func(base, more string) string {
		return fmt.Sprintf("http: {tls: {certificate: %s.crt, key: %[1]s.key, %s}}", base, more)
	}
	const (
		noLogin    = "auth auth_file_invalid pull auth.htpasswd.path"
		someLogins = "auth auth_file_invalid none auth.htpasswd.path"
		badBundle  = "auth auth_file_invalid pull auth.token.rootcertbundle"
		badJWKS    = "auth auth_file_invalid pull auth.token.jwks"
		badPair    = "tls certificate_invalid pull http.tls.certificate"
		invalid    = "config config_invalid pull "
		ignored    = "config config_ignored none "
		redisCache = "storage: {inmemory: {}, cache: {layerinfo: redis}}\n"
	)
	v28, v30, v31, gitLab := dialect.V28, dialect.V30, dialect.V31, dialect.GitLab
	for _, tc := range []struct {
		dialect    *dialect.Dialect
		yaml, want string
	}{
		{v31, "", ""},
		{v31, "http: {secret: ''}", "config secret_unset none http.secret"},
		{v31, "http: {secret: ''}\nstorage: {inmemory: {}, maintenance: {readonly: {enabled: true}}}", ""},

		{v31, "auth: None", ""},
		{v31, "auth: {Htpasswd: {}}", invalid + "auth.Htpasswd"},
		{v31, "auth: {silly: {realm: r}}", invalid + "auth.silly.service"},
		{v31, "auth: {htpasswd: {realm: 1, file: users}}",
			invalid + "auth.htpasswd.realm; " + invalid + "auth.htpasswd.path; " + ignored + "auth.htpasswd.file"},
		{v31, htpasswd("users"), ""},
		{v31, htpasswd("mixed"), someLogins},
		{v31, htpasswd("new/dir/users"), someLogins},
		{v31, htpasswd("users/below"), noLogin},
		{v31, htpasswd("dangling"), noLogin},
		{v31, htpasswd("''"), noLogin},
		{v31, htpasswd("."), noLogin},
		{v31, htpasswd("empty"), noLogin},
		{v31, htpasswd("md5"), noLogin},
		{v31, htpasswd("replaced"), noLogin},
		{v31, htpasswd("colonless"), noLogin},
		{v31, htpasswd("bom"), noLogin},
		{v31, htpasswd("long"), noLogin},
		{v31, htpasswd("'ann:$2y$05$hunter2'"), noLogin},

		{v31, token("rootcertbundle: good.crt"), ""},
		{v31, token("rootcertbundle: rotated.crt"), ""},
		{v31, token("rootcertbundle: soon.crt"), "auth certificate_expiring none auth.token.rootcertbundle"},
		{v31, token("rootcertbundle: old.crt"), "auth auth_file_invalid none auth.token.rootcertbundle"},
		{v31, token("rootcertbundle: absent"), badBundle},
		{v31, token("rootcertbundle: good.key"), badBundle},
		{v31, token("rootcertbundle: broken.crt"), badBundle},
		{v31, token("rootcertbundle: edwards.crt"), ""},
		{v28, token("rootcertbundle: edwards.crt"), badBundle},
		{v31, token(""), invalid + "auth.token.rootcertbundle"},
		{v31, token("jwks: keys.json, rootcertbundle: empty"), ""},
		{v31, token("jwks: nokeys.json"), badJWKS},
		{v31, token("jwks: bad.json, rootcertbundle: good.crt"), badJWKS},
		{v31, token(`jwks: '{"keys": "hunter2"}'`), badJWKS},
		{v28, token("jwks: keys.json"), ignored + "auth.token.jwks; " + invalid + "auth.token.rootcertbundle"},
		{v31, token("jwks: keys.json, autoredirect: 'true'"), invalid + "auth.token.autoredirect"},
		{v31, token("jwks: keys.json, autoredirect: true, autoredirectpath: 1"), invalid + "auth.token.autoredirectpath"},
		{v31, token("jwks: keys.json, signingalgorithms: RS256"), invalid + "auth.token.signingalgorithms"},
		{v31, token("jwks: keys.json, signingalgorithms: [RS256, rs512]"), invalid + "auth.token.signingalgorithms.1"},

		{v31, pair("good", "clientcas: [old.crt]"), ""},
		{v31, pair("soon", ""), "tls certificate_expiring none http.tls.certificate"},
		{v31, pair("nameless", ""), "tls certificate_invalid none http.tls.certificate"},
		{v31, pair("old", ""), badPair},
		{v31, pair("future", ""), badPair},
		{v31, pair("good", "key: old.key"), badPair},
		{v31, pair("good", "key: ''"), "tls config_invalid pull http.tls.key"},
		{v31, pair("good", "key: '-----BEGIN PRIVATE KEY----- hunter2'"), "tls certificate_invalid pull http.tls.key"},
		{v31, pair("good", "clientcas: [good.crt, empty]"), "tls certificate_invalid pull http.tls.clientcas.1"},
		{v31, pair("good", "clientauth: request-client-cert"), ignored + "http.tls.clientauth"},
		{v28, pair("good", "minimumtls: tls1.0, ciphersuites: [TLS_RSA_WITH_RC4_128_SHA]"), ""},
		{v30, pair("good", "minimumtls: tls1.0, ciphersuites: [TLS_RSA_WITH_RC4_128_SHA]"),
			invalid + "http.tls.minimumtls; " + invalid + "http.tls.ciphersuites.0"},
		{v31, pair("good", "minimumtls: tls1.3, ciphersuites: [any]"), ""},
		{v28, pair("good", "minimumtls: tls1.3, ciphersuites: [any]"), invalid + "http.tls.ciphersuites.0"},
		{v31, pair("good", "letsencrypt: {cachefile: cache}"), invalid + "http.tls.letsencrypt.cachefile"},
		{v31, "http: {tls: {letsencrypt: {cachefile: cache}}}", "tls not_verified none http.tls.letsencrypt"},
		{v31, "http: {tls: {key: absent, minimumtls: any}}", ignored + "http.tls.key"},

		{v31, redisCache + "redis: {addr: '127.0.0.1:1'}", invalid + "redis.addrs"},
		{v28, redisCache + "redis: {addrs: ['127.0.0.1:1']}", invalid + "redis.addr"},
		{gitLab, redisCache + "database: {enabled: true}", ""},
		{v31, "redis: {addrs: ['127.0.0.1:1']}", ""},
		{v31, "redis: {addrs: ['127.0.0.1:1'], tls: {certificate: good.crt}}", ignored + "redis.tls"},
		{v30, "redis: {addrs: ['127.0.0.1:1'], tls: {certificate: good.crt}}", invalid + "redis.tls.key"},
		{v31, "redis: {addrs: ['127.0.0.1:1'], tls: {rootcas: [absent]}}", "redis certificate_invalid none redis.tls.rootcas.0"},
		{v31, redisCache + "redis: {addrs: ['127.0.0.1:1'], tls: {rootcas: [absent]}}", "redis certificate_invalid pull redis.tls.rootcas.0"},
		{v31, redisCache + "redis: {addrs: ['redis://:hunter2@127.0.0.1:1']}", "redis redis_unreachable none redis.addrs"},

		{v31, "proxy: {remoteurl: 'me:hunter2@127.0.0.1'}", invalid + "proxy.remoteurl"},
		{v31, "health: {file: [{file: absent}]}", ""},
		{v31, "health: {file: [{file: users}]}", "users check_failed pull health.file.0.file"},
		{v31, "health: {file: [{file: absent}, {file: absent}]}", invalid + "health.file.1.file"},
		{v31, "health: {storagedriver: {enabled: true}, file: [{file: storagedriver_inmemory}]}", invalid + "health.file.0.file"},
		{v31, "health: {file: [{file: absent, interval: -1s}]}", invalid + "health.file.0.interval"},
		{v31, "health: {storagedriver: {enabled: true, interval: -1s}}", invalid + "health.storagedriver.interval"},
		{gitLab, "health: {database: {enabled: true}}", ""},
	} {
		t.Run(tc.dialect.Name+" "+tc.yaml, func(t *testing.T) {
			wantServiceFindings(t, serviceFindings(t, serviceInputOf(t, tc.dialect, tc.yaml)), tc.want)
		})
	}

	wantServiceFindings(t, serviceFindings(t, serviceInputOf(t, v31, htpasswd("users"), "REGISTRY_AUTH_SILLY_REALM=r")), invalid+"auth")
	if _, err := os.Stat("new"); err == nil {
		t.Error("the gate made the directory of a missing htpasswd file")
	}
}

func onlyServiceCheck(t *testing.T, in serviceInput) health.Check {
	t.Helper()
	checks, findings := services(in)
	if len(checks) != 1 || len(findings) > 0 {
		t.Fatalf("checks %+v, findings %+v", checks, findings)
	}
	return checks[0]
}

func TestTheLoadedCertificateIsJudgedAsTimePasses(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		const expiring = "tls certificate_expiring none http.tls.certificate"
		issueCertificate(t, "a", nil, 0, 30*oneDay, "registry")
		check := onlyServiceCheck(t, serviceInputOf(t, dialect.V31, "http: {tls: {certificate: a.crt, key: a.key}}"))
		wantServiceFindings(t, check.Run(t.Context()), "")

		serviceFile(t, "a.crt", "half written")
		time.Sleep(16*oneDay - time.Second)
		wantServiceFindings(t, check.Run(t.Context()), "")
		time.Sleep(time.Second)
		wantServiceFindings(t, check.Run(t.Context()), expiring)
		time.Sleep(14*oneDay + time.Second)
		wantServiceFindings(t, check.Run(t.Context()), "tls certificate_invalid pull http.tls.certificate")

		issueCertificate(t, "a", nil, 0, 30*oneDay, "registry")
		findings := check.Run(t.Context())
		wantServiceFindings(t, findings, expiring)
		if !slices.ContainsFunc(findings, func(f health.Finding) bool { return strings.Contains(f.Message, "has been renewed") }) {
			t.Errorf("the renewal goes unmentioned: %+v", findings)
		}
	})
}

func TestALoadedTokenBundleMayVanish(t *testing.T) {
	t.Chdir(t.TempDir())
	issueCertificate(t, "a", nil, 0, 30*oneDay)
	check := onlyServiceCheck(t, serviceInputOf(t, dialect.V31, "auth: {token: {realm: r, issuer: i, service: s, rootcertbundle: a.crt}}"))
	wantServiceFindings(t, check.Run(t.Context()), "")
	if err := os.Remove("a.crt"); err != nil {
		t.Fatal(err)
	}
	wantServiceFindings(t, check.Run(t.Context()), "")
}

func TestHtpasswdIsFollowedAsTheRegistryFollowsIt(t *testing.T) {
	t.Chdir(t.TempDir())
	const broken = "auth auth_file_invalid pull auth.htpasswd.path"
	check := onlyServiceCheck(t, serviceInputOf(t, dialect.V31, "auth: {htpasswd: {realm: r, path: users}}"))
	wantServiceFindings(t, check.Run(t.Context()), "auth auth_file_invalid none auth.htpasswd.path")
	for _, step := range []struct {
		content  string
		modified int64
		want     string
	}{{bcryptEntry, 1, ""}, {"unread", 1, ""}, {"read", 2, broken}, {bcryptEntry, 3, ""}} {
		serviceFile(t, "users", step.content)
		if err := os.Chtimes("users", time.Time{}, time.Unix(step.modified, 0)); err != nil {
			t.Fatal(err)
		}
		wantServiceFindings(t, check.Run(t.Context()), step.want)
	}
	if err := os.Remove("users"); err != nil {
		t.Fatal(err)
	}
	wantServiceFindings(t, check.Run(t.Context()), broken)
}
