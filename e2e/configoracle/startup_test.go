package configoracle

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/registrygate/registry-gate/e2e/harness"
	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// base ends inside the storage section, so that a case can add to that or start another.
const base = "version: 0.1\nstorage:\n  inmemory:\n"

func asUTF16(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

// TestAgreesWithTheRegistriesOnStarting has no expected values: each is whatever the real program does.
func TestAgreesWithTheRegistriesOnStarting(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Must(t, err)
	keyFile := harness.File(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	notAKey := harness.File(t, "text", "no key")
	storageMiddleware := func(entry string) string { return base + "middleware: {storage: [" + entry + "]}" }
	cloudFront := func(options string) string {
		return storageMiddleware("{name: cloudfront, options: {baseurl: 'https://cdn.example', " + options + "}}")
	}
	purging := func(settings string) string { return base + "  maintenance: {uploadpurging: {" + settings + "}}" }

	// Each case is a file, followed by variables.
	for name, c := range map[string][]string{
		"plain":                      {base},
		"byte-order mark and CRLF":   {"\ufeff" + strings.ReplaceAll(base, "\n", "\r\n")},
		"UTF-16":                     {asUTF16("\ufeff" + base)},
		"UTF-16 with no mark":        {asUTF16(base)},
		"Latin-1 comment":            {base + "# caf\xe9\n"},
		"tab indent":                 {"version: 0.1\nstorage:\n\tinmemory:\n"},
		"tab after the colon":        {"version:\t0.1\nstorage:\tinmemory\n"},
		"JSON":                       {`{"version":"0.1","storage":{"inmemory":{}}}`},
		"second document":            {base + "---\nlog: {level: loud}\n"},
		"merge":                      {"x: &s {inmemory: {}}\nversion: 0.1\nstorage:\n  <<: *s\n"},
		"repeated storage":           {"storage: {nosuch: {}}\n" + base},
		"wrong-case section":         {"version: 0.1\nStorage: inmemory\n"},
		"wrong-case driver":          {"version: 0.1\nstorage: InMemory\n"},
		"quoted number":              {base + "health: {storagedriver: {threshold: '3'}}"},
		"version 0.10":               {"version: 0.10\nstorage: inmemory\n"},
		"version by variable":        {"storage: inmemory\n", "REGISTRY_VERSION=0.1"},
		"release as version":         {base, "REGISTRY_VERSION=2.8.3"},
		"major as version":           {base, "REGISTRY_VERSION=2"},
		"service links":              {base, "REGISTRY_PORT=tcp://10.0.0.1:5000", "REGISTRY_SERVICE_HOST=10.0.0.1", "REGISTRY_REDIS_PORT=tcp://10.0.0.2:6379"},
		"fatal service link":         {base, "REGISTRY_STORAGE_PORT=tcp://10.0.0.1:5000"},
		"secret that is no YAML":     {base, "REGISTRY_HTTP_SECRET=@abc"},
		"index past the end":         {base, "REGISTRY_HEALTH_FILECHECKERS_1_FILE=drain"},
		"header with underscores":    {base, "REGISTRY_HTTP_HEADERS_X_FRAME_OPTIONS=[deny]"},
		"two drivers":                {base, "REGISTRY_STORAGE_FILESYSTEM_MAXTHREADS=50"},
		"tag":                        {base + "  tag: {concurrencylimit: 2}"},
		"negative tag limit":         {base + "  tag: {concurrencylimit: -1}"},
		"quoted delete":              {base + "  delete: {enabled: 'true'}"},
		"empty redirect":             {base + "  redirect:"},
		"quoted redirect":            {base + "  redirect: {disable: 'true'}"},
		"unknown cache":              {base + "  cache: {blobdescriptor: [disk]}"},
		"cache size":                 {base + "  cache: {blobdescriptor: inmemory, blobdescriptorsize: many}"},
		"quoted cache size":          {base + "  cache: {blobdescriptor: inmemory, blobdescriptorsize: '10'}"},
		"read-only as a boolean":     {base + "  maintenance: {readonly: true}"},
		"empty read-only":            {base + "  maintenance: {readonly: }"},
		"read-only by variable":      {base, "REGISTRY_STORAGE_MAINTENANCE_READONLY_ENABLED=true"},
		"read-only as one map":       {base, `REGISTRY_STORAGE_MAINTENANCE_READONLY={"enabled":true}`},
		"variable into a YAML map":   {base + "  maintenance: {readonly: {enabled: false}}", "REGISTRY_STORAGE_MAINTENANCE_READONLY_ENABLED=7"},
		"purging off":                {purging("enabled: false, age: 1")},
		"purging off in quotes":      {purging("enabled: 'false'")},
		"purging with no dryrun":     {purging("age: 1h, interval: 1h")},
		"purging by days":            {purging("age: 7d, interval: 1h, dryrun: false")},
		"purging with a bare 0":      {purging("age: 0, interval: 1h, dryrun: false")},
		"purging in full":            {purging("age: 1h, interval: 1h, dryrun: no")},
		"log level":                  {base + "log: {level: warning}"},
		"formatter":                  {base + "log: {formatter: JSON}"},
		"logstash":                   {base + "log: {formatter: logstash}"},
		"unknown hook":               {base + "log: {hooks: [{type: pager}]}"},
		"network":                    {base + "http: {net: tcp4}"},
		"address with no colon":      {base, "REGISTRY_HTTP_ADDR=5000"},
		"port out of range":          {base, "REGISTRY_HTTP_ADDR=127.0.0.1:70000"},
		"socket on a file":           {base + "http: {net: unix}", "REGISTRY_HTTP_ADDR=" + notAKey},
		"host with no scheme":        {base + "http: {host: 'registry.example:5000'}"},
		"host that is no URL":        {base + "http: {host: '10.0.0.1:5000'}"},
		"prefix":                     {base + "http: {prefix: /p/}"},
		"prefix with no end slash":   {base + "http: {prefix: /p}"},
		"prefix with no slash":       {base + "http: {prefix: p/}"},
		"metrics path":               {base + "http: {debug: {addr: '127.0.0.1:0', prometheus: {enabled: true, path: /m}}}"},
		"metrics path with no slash": {base + "http: {debug: {addr: '127.0.0.1:0', prometheus: {enabled: true, path: m}}}"},
		"pattern":                    {base + "validation: {manifests: {urls: {allow: ['*']}}}"},
		"pattern left open":          {base + `validation: {manifests: {urls: {deny: ['\Qa']}}}`},
		"pattern, validation off":    {base + "validation: {disabled: true, manifests: {urls: {allow: ['*']}}}"},
		"endpoint with no URL":       {base + "notifications: {endpoints: [{name: a}]}"},
		"negative catalog size":      {base + "catalog: {maxentries: -1}"},
		"negative tag count":         {base + "tags: {maxtags: -1}"},
		"signing key":                {base + "compatibility: {schema1: {signingkeyfile: " + keyFile + "}}"},
		"bad signing key":            {base + "compatibility: {schema1: {signingkeyfile: " + notAKey + "}}"},
		"trace exporter":             {base, "OTEL_TRACES_EXPORTER=jaeger"},
		"trace protocol":             {base, "OTEL_TRACES_EXPORTER=otlp", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_ENDPOINT=" + harness.Stub(t, http.NotFoundHandler())},
		"disabled middleware":        {storageMiddleware("{name: nosuch, disabled: true}")},
		"registry middleware":        {base + "middleware: {registry: [{name: redirect}]}"},
		"repository middleware":      {base + "middleware: {repository: [{name: audit}]}"},
		"other middleware":           {base + "middleware: {blobs: [{name: audit}]}"},
		"rewrite":                    {storageMiddleware("{name: rewrite, options: {host: cdn.example}}")},
		"redirect":                   {storageMiddleware("{name: redirect, options: {baseurl: 'https://cdn.example'}}")},
		"redirect with no scheme":    {storageMiddleware("{name: redirect, options: {baseurl: cdn.example}}")},
		"CloudFront":                 {cloudFront("keypairid: K, duration: 20, privatekey: " + keyFile)},
		"CloudFront numeric id":      {cloudFront("keypairid: 12, privatekey: " + keyFile)},
		"CloudFront bad key":         {cloudFront("keypairid: K, privatekey: " + notAKey)},
		"CloudFront bad filter":      {cloudFront("keypairid: K, ipfilteredby: all, privatekey: " + keyFile)},
	} {
		for _, version := range []harness.Version{harness.V28, harness.V31} {
			t.Run(name+"/"+string(version), func(t *testing.T) {
				t.Parallel()
				path, environ := harness.File(t, "config.yml", c[0]), c[1:]
				d, err := dialect.Parse(string(version))
				harness.Must(t, err)
				loaded, findings := config.Load(config.Input{Path: path, Dialect: d, Environ: environ})

				registry, works := harness.TryRegistry(t, version, harness.Cmd{Args: []string{path}, Env: environ})
				if works {
					prefix := ""
					if loaded != nil {
						prefix = strings.Trim(loaded.Get("http", "prefix").Text(), "/")
					}
					_, body := harness.Get(strings.TrimSuffix(registry.URL+"/"+prefix, "/") + "/v2/nosuch/manifests/latest")
					works = strings.Contains(body, "MANIFEST_UNKNOWN")
				}
				if passes := health.Worst(findings) == health.ImpactNone; passes != works {
					t.Errorf("the registry works: %v; the gate says %+v", works, findings)
				}
			})
		}
	}
}
