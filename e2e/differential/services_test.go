package differential

import (
	"crypto"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var serviceCases = []testCase{
	{name: "htpasswd", want: works, arrange: htpasswd("ci:" + bcryptHash + "\n")},
	{name: "htpasswd with comments, CRLF and one SHA-1 entry", want: warns("auth_file_invalid"), arrange: htpasswd("# users\r\n\r\nold:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\r\nci:" + bcryptHash + "\r\n")},
	{name: "htpasswd without a bcrypt entry", want: noPull("auth_file_invalid"), arrange: htpasswd("ci:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\n")},
	{name: "htpasswd with a line that has no colon", want: noPull("auth_file_invalid"), arrange: htpasswd("ci:" + bcryptHash + "\nadmin\n")},
	{name: "empty htpasswd", want: noPull("auth_file_invalid"), arrange: htpasswd("")},
	{name: "missing htpasswd, which the registry creates", want: warns("auth_file_invalid"), arrange: generatedLogin},
	{name: "missing htpasswd, which the registry cannot create", want: noStart("auth_file_invalid"),
		arrange: each(shell(user, "chown -R $user $root"), func(r *rig) { htpasswdAt(r, filepath.Join(r.dir, "htpasswd")) })},
	{name: "htpasswd without `realm`", want: fatal, arrange: each(htpasswd("ci:"+bcryptHash), replace("realm: registry, ", ""))},
	{name: "`auth: none`", want: works, only: h.V31, yaml: "auth: none"},
	{name: "unknown auth scheme", want: fatal, yaml: "auth: {ldap: {realm: registry}}"},
	{name: "two auth schemes", want: fatal, yaml: "auth: {htpasswd: {realm: registry, path: users}, token: {realm: registry}}"},
	{name: "token auth", want: works, only: h.V31, arrange: tokenAuth(h.CertOptions{})},
	{name: "expired token certificate", want: warns("auth_file_invalid"), only: h.V31, arrange: tokenAuth(expired)},
	{name: "missing token bundle", want: noStart("auth_file_invalid"), yaml: tokenSection("missing/bundle.pem")},
	{name: "token bundle without a certificate", want: noStart("auth_file_invalid"), arrange: func(r *rig) {
		r.yaml = tokenSection(h.NewCert(r.t, h.CertOptions{}).KeyFile)
	}},
	{name: "token auth without `issuer`", want: fatal, arrange: each(tokenAuth(h.CertOptions{}), replace("issuer: issuer, ", ""))},

	{name: "TLS", want: works, arrange: serveTLS(h.CertOptions{}, "")},
	{name: "certificate that expires in a week", want: warns("certificate_expiring"), arrange: serveTLS(h.CertOptions{NotAfter: time.Now().AddDate(0, 0, 7)}, "")},
	{name: "expired certificate", want: noPull("certificate_invalid"), arrange: serveTLS(expired, "")},
	{name: "missing certificate", want: noStart("certificate_invalid"), yaml: "http: {tls: {certificate: missing/tls.crt, key: missing/tls.key}}"},
	{name: "key of another certificate", want: noStart("certificate_invalid"), arrange: func(r *rig) {
		r.yaml = fmt.Sprintf("http: {tls: {certificate: %s, key: %s}}", h.NewCert(r.t, h.CertOptions{}).CertFile, h.NewCert(r.t, h.CertOptions{}).KeyFile)
	}},
	{name: "TLS key without a certificate", want: warns("config_ignored"), yaml: "http: {tls: {key: missing/tls.key}}"},
	{name: "missing client CA", want: noStart("certificate_invalid"), arrange: serveTLS(h.CertOptions{}, ", clientcas: [missing/ca.crt]")},
	{name: "`minimumtls: tls1.0`", want: fatal, on28: works, arrange: serveTLS(h.CertOptions{}, ", minimumtls: tls1.0")},
	{name: "unknown cipher suite", want: fatal, arrange: serveTLS(h.CertOptions{}, ", ciphersuites: [TLS_FAST]")},

	{name: "Redis cache", want: works, storage: redisCache, arrange: func(r *rig) { redisAt(r, h.StartRedis(r.t).Addr) }},
	{name: "Redis down", want: warns("redis_unreachable"), storage: redisCache, arrange: func(r *rig) { redisAt(r, h.FreeAddr(r.t)) }},
	{name: "Redis wants a password", want: warns("redis_unreachable"), storage: redisCache,
		arrange: func(r *rig) { redisAt(r, h.StartRedis(r.t, "--requirepass", password).Addr) }},
	{name: "Redis cache without an address", want: fatal, storage: redisCache},
	{name: "`redis.addr`, as on 2.8", want: fatal, only: h.V31, storage: redisCache, yaml: "redis: {addr: '127.0.0.1:1'}"},

	{name: "pull-through cache", want: noPush("").except(readOnlyMode), arrange: pullThrough},
	{name: "pull-through cache on a read-only mount", want: noPull("storage_read_only"), arrange: each(pullThrough, shell(0, "mkdir -p $root; mount --bind -o ro $root $root"))},
	{name: "pull-through cache with corrupt scheduler state", want: noStart("data_corrupt"),
		arrange: each(pullThrough, func(r *rig) { r.put("scheduler-state.json", "{truncated") })},
	{name: "pull-through cache whose upstream is down", want: noStart("endpoint_unreachable").forNow(),
		arrange: func(r *rig) { r.yaml = "proxy: {remoteurl: 'http://" + h.FreeAddr(r.t) + "'}" }},
	{name: "an empty cache whose remote is no registry", want: noPull("check_failed"), arrange: func(r *rig) {
		r.params["rootdirectory"], r.yaml = h.TempDir(r.t), "proxy: {remoteurl: '"+h.Stub(r.t, page(404))+"'}"
	}},
	{name: "a socket in a missing directory", want: fatal, env: []string{"REGISTRY_HTTP_NET=unix", "REGISTRY_HTTP_ADDR=/no/such/registry.sock"}},
	{name: "a class policy without `image`", want: noPush("not_verified").except(notVerified), yaml: "policy: {repository: {classes: [plugin]}}"},

	{name: "passing health checks", want: works, arrange: func(r *rig) {
		url := h.Stub(r.t, page(http.StatusUnauthorized))
		r.yaml = fmt.Sprintf("health: {file: [{file: missing, interval: 10ms}], http: [{uri: '%s', statuscode: 401, interval: 50ms}], "+
			"tcp: [{addr: '%s', interval: 50ms}]}", url, url[len("http://"):])
	}},
	{name: "`health.file` exists", want: noPull("check_failed"), arrange: func(r *rig) { failingCheck(r, "file", "file", h.File(r.t, "drain", "")) }},
	{name: "`health.http` gets a 404", want: noPull("check_failed"), arrange: func(r *rig) { failingCheck(r, "http", "uri", h.Stub(r.t, page(404))) }},
	{name: "`health.tcp` is refused", want: noPull("check_failed").forNow(), arrange: func(r *rig) { failingCheck(r, "tcp", "addr", h.FreeAddr(r.t)) }},
	{name: "two health checks of one name", want: fatal, yaml: "health: {file: [{file: missing}, {file: missing}]}"},
}

const (
	password   = "password"
	redisCache = "cache: {blobdescriptor: redis}"
)

var (
	expired    = h.CertOptions{NotAfter: time.Now().Add(-time.Hour)}
	bcryptHash = func() string {
		hash, _ := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		return string(hash)
	}()
)

func htpasswd(content string) func(*rig) {
	return func(r *rig) { htpasswdAt(r, h.File(r.t, "htpasswd", content)) }
}

func htpasswdAt(r *rig, path string) {
	r.yaml = "auth: {htpasswd: {realm: registry, path: " + path + "}}"
	r.client = append(r.client, remote.WithAuth(&authn.Basic{Username: "ci", Password: password}))
	r.secrets = append(r.secrets, bcryptHash)
}

// generatedLogin logs in as the user whom the registry makes up, and whose password it logs, when it finds no file.
func generatedLogin(r *rig) {
	htpasswdAt(r, filepath.Join(r.dir, "htpasswd"))
	r.afterStart = func(registry *h.Registry) {
		var logged []string
		registry.Await("the password", func() bool {
			logged = regexp.MustCompile(`password="?([\w-]+)`).FindStringSubmatch(registry.Output())
			return logged != nil
		})
		r.client = append(r.client, remote.WithAuth(&authn.Basic{Username: "docker", Password: logged[1]}))
	}
}

func tokenSection(bundle string) string {
	return "auth: {token: {realm: 'https://auth.test/token', service: registry, issuer: issuer, rootcertbundle: " + bundle + "}}"
}

// tokenAuth gives the client a token that names the bundle's key by its thumbprint.
func tokenAuth(o h.CertOptions) func(*rig) {
	return func(r *rig) {
		cert := h.NewCert(r.t, o)
		r.yaml = tokenSection(cert.CertFile)
		key := jose.JSONWebKey{Key: cert.TLS.PrivateKey}
		thumbprint, err := key.Thumbprint(crypto.SHA256)
		h.Must(r.t, err)
		key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
		h.Must(r.t, err)
		type grant struct {
			Type    string   `json:"type"`
			Name    string   `json:"name"`
			Actions []string `json:"actions"`
		}
		token, err := jwt.Signed(signer).Claims(map[string]any{
			"iss": "issuer", "aud": "registry", "sub": "ci", "exp": time.Now().Add(time.Hour).Unix(),
			"access": []grant{{"repository", storedRepository, []string{"pull"}}, {"repository", "pushed", []string{"pull", "push"}}},
		}).Serialize()
		h.Must(r.t, err)
		r.client = append(r.client, remote.WithAuth(&authn.Bearer{Token: token}))
	}
}

func serveTLS(o h.CertOptions, more string) func(*rig) {
	return func(r *rig) {
		cert := h.NewCert(r.t, o)
		r.yaml = fmt.Sprintf("http: {tls: {certificate: %s, key: %s%s}}", cert.CertFile, cert.KeyFile, more)
	}
}

func redisAt(r *rig, addr string) {
	r.yaml = "redis: {addrs: ['" + addr + "'], maxretries: -1}"
	if r.version == h.V28 {
		r.yaml = "redis: {addr: '" + addr + "'}"
	}
}

// pullThrough moves the stored image to an upstream registry.
func pullThrough(r *rig) {
	root := h.TempDir(r.t)
	h.WriteTree(r.t, root, r.objects)
	r.objects = nil
	upstream := h.StartRegistry(r.t, h.V31, h.Cmd{Args: []string{h.Config(r.t, h.FilesystemStorage(root))}})
	r.yaml = "proxy: {remoteurl: '" + upstream.URL + "'}"
}

// failingCheck adds a health check, and holds the client back until the registry has run it.
func failingCheck(r *rig, kind, key, value string) {
	r.yaml = fmt.Sprintf("health: {%s: [{%s: '%s', interval: 10ms}]}", kind, key, value)
	r.afterStart = func(registry *h.Registry) {
		registry.Await("the check to fail", func() bool { return h.Status(registry.URL+"/") == http.StatusServiceUnavailable })
	}
}
