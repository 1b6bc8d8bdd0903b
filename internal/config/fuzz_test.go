package config

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// FuzzLoad takes a file and variables, one a line.
func FuzzLoad(f *testing.F) {
	for i, d := range dialect.All {
		f.Add(d.Config.Stock, "REGISTRY_STORAGE=s3\nREGISTRY_STORAGE_S3_SECRET_KEY=a: b\nREGISTRY_REDIS_OPTIONS={db: 1}", uint8(i))
		f.Add(base+"  maintenance: &m {uploadpurging: {age: 1h}, readonly: [1]}\nlog: {fields: {<<: *m}, hooks: [{type: a}]}\n",
			"REGISTRY_STORAGE_MAINTENANCE_READONLY_0_A=1\nREGISTRY_HEALTH_TCPCHECKERS_0_ADDR=a\nREGISTRY_PROXY_TTL_X=", uint8(i))
	}
	f.Add(base+"middleware: {storage: [{name: redirect, options: {baseurl: 'a://b'}}]}\nvalidation: {manifests: {urls: {allow: [a]}}}",
		"REGISTRY_AUTH_PORT=tcp://a:1\nREGISTRY_DATABASE_LOADBALANCING_HOSTS_3=a", uint8(4))
	f.Add("\xff\xfea\x00:\x00\n\x00\t\x00", "REGISTRY_\nREGISTRY_\x04=", uint8(4))
	f.Add(base+"http: {addr: ':1', host: a, debug: {addr: ':2', prometheus: {enabled: yes, path: /a}}, headers: {A: [!!binary aGk=]}}", "", uint8(4))

	f.Fuzz(func(t *testing.T, file, variables string, which uint8) {
		env := map[string]string{}
		for line := range strings.SplitSeq(variables, "\n") {
			name, value, _ := strings.Cut(line, "=")
			env[name] = value
		}
		d, detect := dialect.V31, int(which) >= len(dialect.All)
		if !detect {
			d = dialect.All[which]
		}
		l, c := newLoader(d, env).parse("config.yml", []byte(file), detect)
		if c != nil {
			// These name files, and the fuzzer must not open any that it thinks of.
			for v := range c.root.all() {
				if strings.HasSuffix(v.setting, ".privatekey") || strings.HasSuffix(v.setting, ".signingkeyfile") {
					v.node.text = ""
				}
			}
			l.checkStartup(c)
			for _, s := range c.Settings() {
				c.Locate(s.Name)
			}
			c.Secrets()
		}
		findings := l.report()
		if failed := health.Worst(findings) != health.ImpactNone; !failed && (c == nil || !slices.Contains(c.Dialect.Config.Drivers, c.Driver)) {
			t.Errorf("passed without a driver: %+v", findings)
		}
		if c != nil {
			findings = append(findings, c.Get("storage", c.Driver).Unknown("bucket", "max_retries")...)
		}
		for _, finding := range findings {
			if text := describe(finding); finding.Message == "" || finding.Fix == "" || len(text) > 20_000 || strings.ContainsFunc(text, unicode.IsControl) {
				t.Errorf("unfit to print: %q", text)
			}
		}
	})
}
