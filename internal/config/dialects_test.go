package config

import (
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/internal/dialect"
)

func TestStockConfig(t *testing.T) {
	for _, d := range []*dialect.Dialect{nil, dialect.V28, dialect.V30, dialect.V31} {
		c, findings := Load(Input{Stock: true, Dialect: d})
		expect(t, findings)
		if root := c.Get("storage", c.Driver, "rootdirectory"); root.Text() != "/var/lib/registry" || root.Source() != "stock config" {
			t.Errorf("%s: the root is %q from %q", c.Dialect.Name, root.Text(), root.Source())
		}
	}
	_, findings := Load(Input{Stock: true, Environ: list("REGISTRY_STORAGE_S3_BUCKET=b")})
	expect(t, findings, "filesystem (stock config) and s3 (REGISTRY_STORAGE_S3_BUCKET)")
	_, findings = Load(Input{Stock: true, Dialect: dialect.GitLab})
	expect(t, findings, "config_invalid…no built-in config")
}

// The files have the keys that these charts render.
func TestChartsGetNoWarning(t *testing.T) {
	run(t, map[string]scenario{
		"Harbor": {dialect: dialect.V28, file: base + `  cache: {layerinfo: redis}
  maintenance: {uploadpurging: {enabled: true, age: 168h, interval: 24h, dryrun: false}}
  delete: {enabled: true}
  redirect: {disable: false}
log: {level: info, fields: {service: registry}}
redis:
  {addr: "redis:6379", db: 2, sentinelMasterSet: m, username: u, enableTLS: false, readtimeout: 10s, writetimeout: 10s,
   dialtimeout: 10s, pool: {maxidle: 100, maxactive: 500, idletimeout: 60s}}
http: {addr: ":5000", relativeurls: false, debug: {addr: "localhost:5001"}}
auth: {htpasswd: {realm: harbor, path: /etc/registry/passwd}}
validation: {disabled: true}
compatibility: {schema1: {enabled: true}}
`, env: list("REGISTRY_HTTP_SECRET=s", "REGISTRY_REDIS_PASSWORD=", "REGISTRY_HTPASSWD=u:$2a$10$x")},

		"twuni": {dialect: dialect.V30, file: `version: 0.1
storage: {cache: {blobdescriptor: inmemory}}
log: {fields: {service: registry}}
http: {addr: ":5000", headers: {X-Content-Type-Options: [nosniff]}, debug: {addr: ":5001", prometheus: {enabled: false, path: /metrics}}}
health: {storagedriver: {enabled: true, interval: 10s, threshold: 3}}
`, env: list("REGISTRY_HTTP_SECRET=s", "REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY=/var/lib/registry", "REGISTRY_STORAGE_DELETE_ENABLED=true",
			"REGISTRY_AUTH=htpasswd", "REGISTRY_AUTH_HTPASSWD_REALM=Registry Realm", "REGISTRY_AUTH_HTPASSWD_PATH=/auth/htpasswd")},

		"GitLab": {file: base + `  maintenance: {readonly: {enabled: false}, uploadpurging: {enabled: true, age: 168h, interval: 24h, dryrun: false}}
  redirect: {disable: false, exceptions: }
log: {level: info, fields: {service: registry}}
http: {addr: ":5000", draintimeout: 0, secret: s, tls: {minimumTLS: tls1.2}, debug: {addr: ":5001", prometheus: {enabled: false, path: }}}
health: {storagedriver: {enabled: false, interval: 10s, threshold: 3}}
auth: {token: {realm: r, service: s, issuer: i, rootcertbundle: /c.crt, autoredirect: false}}
validation: {disabled: true, manifests: {referencelimit: 0, payloadsizelimit: 0, urls: {allow: , deny: }}}
notifications: {events: {includereferences: true}}
reporting:
profiling:
middleware:
database: {enabled: true, host: db, port: 5432, user: u, password: p, dbname: registry, sslmode: disable, pool: {maxidle: 5}}
gc: {disabled: false}
redis: {cache: {enabled: true, addr: "redis:6379"}}
`, env: list("REGISTRY_FF_ENFORCE_LOCKFILES=true")},
	})
}

func TestGitLabIsDetected(t *testing.T) {
	const s3 = "version: 0.1\nstorage:\n  s3: {pathstyle: true}\n"
	for name, c := range map[string]struct {
		scenario
		gitLab bool
	}{
		"by a section":        {scenario{file: base + "gc: {disabled: true}"}, true},
		"by a driver":         {scenario{file: "version: 0.1\nstorage: s3_v2"}, true},
		"by a variable":       {scenario{file: base, env: list("REGISTRY_DATABASE_ENABLED=prefer")}, true},
		"by a check":          {scenario{file: base + "health: {database: {enabled: true}}"}, true},
		"by a parameter":      {scenario{file: s3, want: list("not_verified storage.s3.pathstyle…--registry")}, true},
		"against a key of 3":  {scenario{file: s3 + "  tag: {}"}, false},
		"against the flag":    {scenario{dialect: dialect.V31, file: s3}, false},
		"not by a stray name": {scenario{file: base, env: list("REGISTRY_DATABASE_URL=x"), want: list("config_ignored")}, false},
		"not by a link":       {scenario{file: base, env: list("REGISTRY_DATABASE_PORT=tcp://10.0.0.1:5432")}, false},
		"not by a key of 2.8": {scenario{file: base + "reporting: {}", want: list("config_ignored reporting")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			loaded, findings := load(t, c.dialect, c.file, c.env...)
			expect(t, findings, c.want...)
			if got := loaded.Dialect == dialect.GitLab; got != c.gitLab {
				t.Errorf("the dialect is %s", loaded.Dialect.Name)
			}
		})
	}
}

func TestValuesDifferByDialect(t *testing.T) {
	for _, c := range []struct {
		dialect        *dialect.Dialect
		variable       string
		setting, value string
	}{
		{dialect.V28, "STORAGE_FILESYSTEM_MAXTHREADS=1e5", "storage.filesystem.maxthreads", "1e5"},
		{dialect.V31, "STORAGE_FILESYSTEM_MAXTHREADS=1e5", "storage.filesystem.maxthreads", "100000"},
		{dialect.V30, "REDIS_OPTIONS_DB=3", "redis.db", "3"},
		{dialect.V30, "REDIS_DB=3", "redis.db", ""},
		{dialect.V31, "REDIS_DB=3", "redis.db", "3"},
		{dialect.V31, "STORAGE_AZURE_MAX_RETRIES=3", "storage.azure.max.retries", "3"},
		{dialect.GitLab, "STORAGE_AZURE_V2_MAX_RETRY_DELAY=3s", "storage.azure_v2.max_retry_delay", "3s"},
		{dialect.GitLab, "STORAGE_AZURE_V2_DEBUG_LOG_EVENTS=all", "storage.azure_v2.debug_log_events", "all"},
		{dialect.GitLab, "REDIS_ADDR=r:1", "redis.addr", "r:1"},
		{dialect.GitLab, "DATABASE_ENABLED=yes", "database.enabled", "true"},
		{dialect.GitLab, "DATABASE_LOADBALANCING_HOSTS_2=db", "database.loadbalancing.hosts", "[<nil> <nil> db]"},
		{dialect.GitLab, "RATELIMITER_LIMITERS_0_LOGONLY=true", "rate_limiter.limiters.0.log_only", "true"},
	} {
		loaded, _ := load(t, c.dialect, base, prefix+c.variable)
		if got := loaded.Get(strings.Split(c.setting, ".")...).Text(); got != c.value {
			t.Errorf("%s, %s: %s is %q, want %q", c.dialect.Name, c.variable, c.setting, got, c.value)
		}
	}
}

func TestVerdictsDifferByDialect(t *testing.T) {
	run(t, map[string]scenario{
		"3.0 converts nothing in redis": {
			dialect: dialect.V30, file: base + "redis: {password: 123, dialtimeout: 5, addrs: [a]}",
			want: list("config_invalid redis.password…quotes", "config_invalid redis.dialtimeout"),
		},
		"3.0 wants a value for tls": {dialect: dialect.V30, file: base + "redis: {db: , tls: }", want: list("config_invalid redis.tls…is empty")},
		"3.1 does":                  {file: base + "redis: {password: 123, dialtimeout: 5, addrs: [a]}"},
		"GitLab needs no disable":   {dialect: dialect.GitLab, file: base + "  redirect: {expirydelay: 20m}"},
		"GitLab's expiry":           {dialect: dialect.GitLab, file: base + "  redirect: {expirydelay: 20}", want: list("config_invalid storage.redirect.expirydelay")},
		"GitLab's read-only purger": {dialect: dialect.GitLab, file: base + "  maintenance: {readonly: {enabled: true}, uploadpurging: {enabled: true}}"},
		"GitLab's log":              {dialect: dialect.GitLab, file: base + "log: {level: trace, formatter: logstash}", want: list("config_invalid log.formatter")},
		"GitLab's database":         {file: base + "database: {enabled: maybe}", want: list("config_invalid database.enabled…prefer")},
		"GitLab's redis variables":  {dialect: dialect.GitLab, file: base, env: list("REGISTRY_REDIS_PASSWORD=@a"), want: list("config_ignored redis.password")},
		"GitLab's tag":              {dialect: dialect.GitLab, file: base + "  tag: {}", want: list("config_invalid storage.tag")},
	})
}
