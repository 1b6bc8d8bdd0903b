package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

func load(t *testing.T, d *dialect.Dialect, file string, environ ...string) (*Config, []health.Finding) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Input{Path: path, Dialect: d, Environ: environ})
}

func TestValuesKeepTheirSources(t *testing.T) {
	c, findings := load(t, nil, "version: 0.1\nstorage:\n  s3aws:\n    chunksize: 0123\n    region:\nhealth:\n  tcp:\n    - addr: a:1\n      interval: 2s\n",
		"REGISTRY_STORAGE_S3AWS_SECURE=no", "REGISTRY_HTTP_SECRET=0123")
	if len(findings) != 0 || c.Driver != "s3aws" {
		t.Fatalf("driver %q, findings %+v", c.Driver, findings)
	}
	for _, want := range []struct {
		value        Value
		kind         Kind
		text, source string
	}{
		{c.Get("storage", "s3aws", "chunksize"), Int, "83", "config.yml:4"},
		{c.Get("storage", "s3aws", "region"), Null, "", "config.yml:5"},
		{c.Get("storage", "s3aws", "secure"), Bool, "false", "REGISTRY_STORAGE_S3AWS_SECURE"},
		{c.Get("storage", "s3aws", "keyid", "deeper"), Absent, "", ""},
		{c.Get("http", "secret"), String, "0123", "REGISTRY_HTTP_SECRET"},
		{c.Get("health", "tcp").Items()[0].Get("interval"), String, "2s", "config.yml:9"},
	} {
		if v := want.value; v.Kind() != want.kind || v.Text() != want.text || v.Source() != want.source {
			t.Errorf("%s is %v %q from %q, want %v %q from %q", v.Setting(), v.Kind(), v.Text(), v.Source(), want.kind, want.text, want.source)
		}
	}
	for setting, want := range map[string]string{"storage.s3aws.keyid": "config.yml:3", "health.tcp.0.timeout": "config.yml:8", "proxy.ttl": "config.yml"} {
		if got := c.Locate(setting); got != want {
			t.Errorf("Locate(%s) = %q, want %q", setting, got, want)
		}
	}
}
