package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// base ends inside the storage section, so that a case can add to that or start another on line 4.
const base = "version: 0.1\nstorage:\n  filesystem: {rootdirectory: /data}\n"

func write(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, d *dialect.Dialect, file string, environ ...string) (*Config, []health.Finding) {
	t.Helper()
	return Load(Input{Path: write(t, file), Dialect: d, Environ: environ})
}

func describe(f health.Finding) string {
	return fmt.Sprintf("%s %s (%s): %s; %s", f.Code, f.Setting, f.Source, f.Message, f.Fix)
}

// expect wants one finding for each pattern, in order. In a pattern, … stands for any text.
func expect(t *testing.T, findings []health.Finding, patterns ...string) {
	t.Helper()
	matches := len(findings) == len(patterns)
	var got []string
	for i, f := range findings {
		got = append(got, describe(f))
		wantImpact := health.ImpactNone
		if f.Code == health.ConfigInvalid || f.Code == health.DriverUnsupported {
			wantImpact = health.ImpactPull
		}
		if f.Check != "config" || f.Impact != wantImpact || f.Fix == "" {
			t.Errorf("malformed finding %+v", f)
		}
		if !matches {
			continue
		}
		rest := got[i]
		for part := range strings.SplitSeq(patterns[i], "…") {
			var found bool
			_, rest, found = strings.Cut(rest, part)
			matches = matches && found
		}
	}
	if !matches {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(patterns, "\n"))
	}
}

type scenario struct {
	dialect *dialect.Dialect
	file    string
	env     []string
	want    []string
}

func run(t *testing.T, scenarios map[string]scenario) {
	t.Helper()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			_, findings := load(t, s.dialect, s.file, s.env...)
			expect(t, findings, s.want...)
		})
	}
}

func list(items ...string) []string { return items }

func TestValuesKeepTheirSources(t *testing.T) {
	c, findings := load(t, nil, `x-shared: &shared
  chunksize: 0123
version: 0.1
storage:
  s3aws:
    <<: *shared
    region:
health:
  tcp:
    - addr: a:1
      interval: 2s
`, "REGISTRY_STORAGE_S3AWS_SECURE=no", "REGISTRY_HTTP_SECRET=0123", "AWS_REGION=a=b")
	expect(t, findings)
	if c.Driver != "s3aws" || c.Dialect != dialect.V31 || c.Getenv("AWS_REGION") != "a=b" {
		t.Errorf("driver %q, dialect %s, AWS_REGION %q", c.Driver, c.Dialect.Name, c.Getenv("AWS_REGION"))
	}
	for _, want := range []struct {
		value        Value
		kind         Kind
		text, source string
	}{
		{c.Get("storage", "s3aws", "chunksize"), Int, "83", "config.yml:2"},
		{c.Get("storage", "s3aws", "region"), Null, "", "config.yml:7"},
		{c.Get("storage", "s3aws", "secure"), Bool, "false", "REGISTRY_STORAGE_S3AWS_SECURE"},
		{c.Get("storage", "s3aws", "keyid", "deeper"), Absent, "", ""},
		{c.Get("http", "secret"), String, "0123", "REGISTRY_HTTP_SECRET"},
		{c.Get("health", "tcp").Items()[0].Get("interval"), String, "2s", "config.yml:11"},
	} {
		if v := want.value; v.Kind() != want.kind || v.Text() != want.text || v.Source() != want.source {
			t.Errorf("%s is %v %q from %q, want %v %q from %q", v.Setting(), v.Kind(), v.Text(), v.Source(), want.kind, want.text, want.source)
		}
	}
	for setting, want := range map[string]string{"storage.s3aws.keyid": "config.yml:5", "health.tcp.0.timeout": "config.yml:10", "proxy.ttl": "config.yml"} {
		if got := c.Locate(setting); got != want {
			t.Errorf("Locate(%s) = %q, want %q", setting, got, want)
		}
	}
}

func TestFindingsOnTheFile(t *testing.T) {
	run(t, map[string]scenario{
		"no version":         {file: "storage: inmemory", want: list("config_invalid version (config.yml): the file has no version")},
		"other version":      {file: "storage: inmemory\nversion: 0.10", want: list("config_invalid version (config.yml:2)…not 0.10")},
		"wrong-case version": {file: "storage: inmemory\nVersion: 0.1", want: list("config_invalid version (config.yml:2)…ignores Version; write it as version")},
		"wrong-case storage": {file: "version: 0.1\nStorage: inmemory", want: list("config_invalid storage (config.yml:2)…ignores Storage…case-sensitive")},
		"wrong-case driver":  {file: "version: 0.1\nstorage:\n  S3: {}", want: list("driver_unsupported storage.S3 (config.yml:3)…write s3")},
		"dropped driver":     {file: "version: 0.1\nstorage: swift", want: list("driver_unsupported storage.swift…a driver of distribution:2.8")},
		"swift on 2.8":       {dialect: dialect.V28, file: "version: 0.1\nstorage: swift"},
		"no driver":          {file: "version: 0.1\nstorage:\n  cache: {}", want: list("config_invalid storage (config.yml:2): no storage driver")},
		"two drivers":        {file: base + "  s3: {}", want: list("config_invalid storage.s3…filesystem (config.yml:3) and s3 (config.yml:4)")},
		"two drivers, reset": {file: base + "  s3: {}", env: list("REGISTRY_STORAGE=s3"), want: list("config_invalid storage.s3…one storage driver")},
		"two schemes":        {file: base + "auth: {token: {}, htpasswd: {}}", want: list("config_invalid auth (config.yml:4)…one auth scheme")},
		"misspelt option":    {file: base + "  redirects: {disable: true}", want: list("config_invalid storage.redirects…second storage driver; rename it to redirect")},
		"tag on 2.8":         {dialect: dialect.V28, file: base + "  tag: {}", want: list("config_invalid storage.tag…known to distribution:3.0")},
		"lost indent":        {file: "version: 0.1\nstorage:\n  s3:\n  bucket: b", want: list("config_invalid storage.bucket (config.yml:4)…indent it below the driver")},
		"misplaced option":   {file: base + "redirect: {disable: true}", want: list("config_ignored redirect (config.yml:4)…move it to storage.redirect")},
		"misplaced key":      {file: base + "http:\n  prometheus: {}", want: list("config_ignored http.prometheus (config.yml:5)…move it to http.debug.prometheus")},
		"misspelt key":       {file: base + "http: {secert: a}", want: list("config_ignored http.secert…rename it to secret")},
		"pasted indent":      {file: base + "\u00a0\u00a0delete: {}", want: list("config_ignored…(config.yml:4)…no-break space")},
		"key of 2.8":         {file: base + "redis: {addr: a}", want: list("config_ignored redis.addr…a setting of distribution:2.8…rename it to addrs")},
		"vendor section":     {file: base + "acme: {a: !!int x}", want: list("config_ignored acme")},
		"quoted number":      {file: base + "catalog:\n  maxentries: '3'", want: list("config_invalid catalog.maxentries (config.yml:5)…remove the quotes")},
		"days":               {file: base + "http: {draintimeout: 1d}", want: list("config_invalid http.draintimeout…a duration with a unit")},
		"header as text":     {file: base + "http: {headers: {X-A: b}}", want: list("config_invalid http.headers.X-A…must be a list")},
		"template":           {file: "version: 0.1\nstorage:\n  s3:\n    bucket: {{ .b }}", want: list("config_invalid storage.s3.bucket (config.yml:4)…template", "config_ignored")},
		"placeholder":        {file: base + "http: {secret: '${SECRET}'}", want: list("config_ignored http.secret…does not expand")},
		"octal bucket":       {file: "version: 0.1\nstorage: {s3: {bucket: 0123, accesskey: 123}}", want: list("config_ignored storage.s3.bucket…as an integer…quotes")},
		"all in one run": {
			file: base + "  redirect: {}\nlog: {level: warning, formatter: yaml}\nhtp: {}\nhttp: {addr: 5000}",
			want: list("config_invalid log.level…use error, warn", "config_invalid storage.redirect.disable", "config_invalid log.formatter",
				"config_invalid http.addr", "config_ignored htp"),
		},
	})
}

func TestFindingsAfterParsing(t *testing.T) {
	purging := func(settings string) string { return base + "  maintenance: {uploadpurging: {" + settings + "}}" }
	run(t, map[string]scenario{
		"quoted delete":     {file: base + "  delete: {enabled: 'true'}", want: list("config_ignored storage.delete.enabled…stays off")},
		"misspelt disable":  {file: base + "  redirect:\n    disabled: true", want: list("config_invalid storage.redirect.disable (config.yml:5)…rename it to disable")},
		"unknown cache":     {file: base + "  cache: {blobdescriptor: memory}", want: list("config_ignored…nothing is cached")},
		"negative limit":    {file: base + "  tag: {concurrencylimit: -1}", want: list("config_invalid storage.tag.concurrencylimit")},
		"bare read-only":    {file: base + "  maintenance: {readonly: true}", want: list("config_invalid storage.maintenance.readonly…{enabled: true}")},
		"half a purger":     {file: purging("age: 1h"), want: list("config_invalid…lacks interval and dryrun")},
		"quoted off":        {file: purging("enabled: 'false'"), want: list("config_invalid storage.maintenance.uploadpurging.enabled…without quotes")},
		"no interval":       {file: purging("age: 1h, interval: 0s, dryrun: no"), want: list("config_invalid…panics within an hour")},
		"no interval, 3.0":  {dialect: dialect.V30, file: purging("age: 1h, interval: 0s, dryrun: no")},
		"one port twice":    {file: base + "http: {addr: ':5000', debug: {addr: 'localhost:5000'}}", want: list("config_invalid http.debug.addr…port 5000")},
		"one port, two IPs": {file: base + "http: {addr: '10.0.0.1:5000', debug: {addr: '127.0.0.1:5000'}}"},
		"metrics path":      {file: base + "http: {debug: {addr: ':1', prometheus: {enabled: true, path: metrics}}}", want: list("config_invalid http.debug.prometheus.path")},
		"bare host":         {file: base + "http: {host: registry.example}", want: list("config_ignored http.host")},
		"glob":              {file: base + "validation: {manifests: {urls: {allow: [a, '*']}}}", want: list("config_invalid validation.manifests.urls.allow.1")},
		"exporter":          {file: base, env: list("OTEL_TRACES_EXPORTER=jaeger"), want: list("config_invalid  (OTEL_TRACES_EXPORTER)")},
		"CDN": {
			file: base + "middleware: {storage: [{name: redirect, disabled: true, options: {baseurl: 'https://cdn'}}]}",
			want: list("config_ignored middleware.storage.0.disabled", "not_verified middleware.storage.0.name"),
		},
		"CDN with no key": {
			file: base + "middleware: {storage: [{name: cloudfront, options: {baseurl: cdn, privatekey: " + t.TempDir() + "/key}}]}",
			want: list("config_invalid…keypairid is required", "config_invalid…privatekey names does not exist", "not_verified"),
		},
	})
}

func TestFindingsOnVariables(t *testing.T) {
	links := func(service string) []string {
		return list(service+"_SERVICE_HOST=10.0.0.1", service+"_SERVICE_PORT=5000", service+"_SERVICE_PORT_HTTP=5000",
			service+"_PORT=tcp://10.0.0.1:5000", service+"_PORT_5000_TCP=tcp://10.0.0.1:5000", service+"_PORT_5000_TCP_ADDR=10.0.0.1",
			service+"_PORT_5000_TCP_PORT=5000", service+"_PORT_5000_TCP_PROTO=tcp")
	}
	run(t, map[string]scenario{
		"no YAML":      {file: base, env: list("REGISTRY_HTTP_SECRET=@abc"), want: list("config_invalid http.secret (REGISTRY_HTTP_SECRET)…single quotes")},
		"a map":        {file: base, env: list("REGISTRY_HTTP_SECRET=a: b"), want: list("config_invalid http.secret…but is a map…single quotes")},
		"quoted":       {file: base, env: list("REGISTRY_HTTP_SECRET='@a #b'")},
		"cut short":    {file: base, env: list("REGISTRY_HTTP_SECRET=a #b"), want: list("config_ignored http.secret…comment")},
		"a tag":        {file: base, env: list("REGISTRY_HTTP_SECRET=!abc"), want: list("config_ignored http.secret…tag")},
		"release":      {file: base, env: list("REGISTRY_VERSION=3.1.1"), want: list("config_invalid version (REGISTRY_VERSION)…unset")},
		"misspelt":     {file: base, env: list("REGISTRY_HTTP_SECERT=a"), want: list("config_ignored…rename it to REGISTRY_HTTP_SECRET")},
		"split":        {file: base, env: list("REGISTRY_HTTP_RELATIVE_URLS=true"), want: list("rename it to REGISTRY_HTTP_RELATIVEURLS")},
		"lower case":   {file: base, env: list("REGISTRY_http_addr=:1"), want: list("rename it to REGISTRY_HTTP_ADDR")},
		"file's name":  {file: base, env: list("REGISTRY_HEALTH_FILE_0_FILE=/x"), want: list("rename it to REGISTRY_HEALTH_FILECHECKERS_0_FILE")},
		"no section":   {file: base, env: list("REGISTRY_DELETE_ENABLED=true"), want: list("rename it to REGISTRY_STORAGE_DELETE_ENABLED")},
		"_FILE":        {file: base, env: list("REGISTRY_HTTP_SECRET_FILE=/x"), want: list("config_ignored…value itself in REGISTRY_HTTP_SECRET")},
		"redis on 3.0": {dialect: dialect.V30, file: base, env: list("REGISTRY_REDIS_PASSWORD=a"), want: list("rename it to REGISTRY_REDIS_OPTIONS_PASSWORD")},
		"index on 2.8": {dialect: dialect.V28, file: base, env: list("REGISTRY_HEALTH_TCPCHECKERS_0_ADDR=a:1"), want: list("config_ignored health.tcp")},
		"text by index": {
			file: base, env: list("REGISTRY_REDIS_ADDRS_0=a:1"), want: list("config_ignored redis.addrs.0…REGISTRY_REDIS_ADDRS='[a, b]'"),
		},
		"gap in a list": {file: base, env: list("REGISTRY_HEALTH_TCPCHECKERS_1_ADDR=a:1"), want: list("config_invalid health.tcp…no item 1")},
		"second driver": {
			file: base, env: list("REGISTRY_STORAGE_S3_BUCKET=b", "REGISTRY_STORAGE_S3_REGION=r"),
			want: list("config_invalid storage.s3 (REGISTRY_STORAGE_S3_BUCKET)…filesystem (config.yml:3) and s3 (REGISTRY_STORAGE_S3_BUCKET); set REGISTRY_STORAGE=s3"),
		},
		"reset": {file: base, env: list("REGISTRY_STORAGE_S3_BUCKET=b", "REGISTRY_STORAGE=s3")},
		"map by variables": {
			file: base, env: list("REGISTRY_STORAGE_MAINTENANCE_READONLY_ENABLED=true"),
			want: list("config_invalid…(REGISTRY_STORAGE_MAINTENANCE_READONLY_ENABLED)…REGISTRY_STORAGE_MAINTENANCE_READONLY='{enabled: true}'"),
		},
		"into a YAML map": {
			file: base + "  maintenance: {readonly: {enabled: false}}", env: list("REGISTRY_STORAGE_MAINTENANCE_READONLY_ENABLED=true"),
			want: list("config_ignored storage.maintenance.readonly…(config.yml:4)"),
		},
		"harmless links": {file: base, env: append(append(links("REGISTRY"), links("REGISTRY_REDIS")...), links("REGISTRY_DATABASE")...)},
		"fatal links":    {file: base, env: links("REGISTRY_STORAGE"), want: list("config_invalid…REGISTRY_STORAGE_PORT…enableServiceLinks: false")},
		"links to auth":  {file: base, env: links("REGISTRY_AUTH"), want: list("config_invalid…REGISTRY_AUTH_PORT…enableServiceLinks: false")},
		"a user's port":  {file: base, env: list("REGISTRY_PORT=5000"), want: list("config_ignored…ignores REGISTRY_PORT")},
	})
}

func TestUnknownParameters(t *testing.T) {
	c, _ := load(t, nil, "version: 0.1\nstorage:\n  s3:\n    Bucket: b\n    endpoint: e\n    redirect: {}\n    zone: z\n",
		"REGISTRY_STORAGE_S3_ACCESS_KEY=a", "REGISTRY_STORAGE_S3_MAX_RETRIES=1")
	expect(t, c.Get("storage", "s3").Unknown("accesskey", "bucket", "max_retries", "region", "regionendpoint"),
		"storage.s3.Bucket (config.yml:4)…write it as bucket",
		"ignores REGISTRY_STORAGE_S3_ACCESS_KEY; rename it to REGISTRY_STORAGE_S3_ACCESSKEY",
		"storage.s3.endpoint…rename it to regionendpoint",
		"set storage.s3.max_retries in the file",
		"move it to storage.redirect",
		"storage.s3.zone…remove it",
	)
}
