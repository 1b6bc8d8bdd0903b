package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/internal/dialect"
)

const secret = "hunter2"

func TestNoOutputHoldsASecret(t *testing.T) {
	const s3 = "version: 0.1\nstorage:\n  s3:\n"
	check := func(file string, environ ...string) {
		t.Helper()
		c, findings := load(t, dialect.V31, file, environ...)
		output := fmt.Sprint(findings)
		if c != nil {
			output += fmt.Sprint(c.Settings(), c.Get("storage", "s3").Unknown("secretkey"))
		}
		if strings.Contains(output, secret) {
			t.Errorf("file %q with %q shows the secret: %s", file, environ, output)
		}
	}
	for _, form := range list("%s", "@%s", "*%s", "&%s", "!%s", "!!int %s", "!!binary %s", "%s: a", "a: %s", "{%s}", "{%s: !!int a}", "[%s]",
		"{[%s]: a}", "'%s", `"\%s"`, "a #%s", "%%%s", "|%s", "!a!%s b", "{<<: %s}", "&%[1]s [*%[1]s]", "${A:-%s}") {
		value := fmt.Sprintf(form, secret)
		check(s3 + "    secretkey: " + value)
		check(s3 + "    secertkey: " + value)
		check(s3 + "http:\n  secret: " + value)
		check(s3 + "notifications:\n  endpoints:\n  - headers:\n      Authorization: " + value)
		for _, name := range list("HTTP_SECRET", "STORAGE_S3_SECRETKEY", "STORAGE_S3_SECRET_KEY", "STORAGE_S3_SK", "REDIS_PASSWORD", "NOSUCH") {
			check(s3, prefix+name+"="+value)
		}
	}
	check("version: 0.1\nstorage: {s3: {secretkey:" + secret + "}}\nhttp: {secret=" + secret + "}")
	check(s3 + "http:\n  secret:" + secret)
	check("version: 0.1\nstorage: {s3: {secretkey: a," + secret + "}}\nredis: {password: a," + secret + "}")
	check(s3+"    regionendpoint: AccountName=a;AccountKey="+secret, prefix+"HTTP_TLS_KEY=-----BEGIN PRIVATE KEY----- "+secret)
	check(s3+"    keyfile: '{\"private_key\": \""+secret+"\"}'", prefix+"HTTP_TLS_KEY="+strings.Repeat(secret, 12)+"==")
	check(s3 + "notifications: {endpoints: [{url: hooks/" + secret + "}]}")
	check(s3 + "    regionendpoint: https://u:" + secret + "@s3/?sig=" + secret)
	check(s3 + "proxy: {remoteurl: 'https://" + secret + "@hub'}\nredis: {addrs: ['u:" + secret + "@r:1']}")
	check(s3 + "notifications: {endpoints: [{url: 'https://hooks/" + secret + "', headers: {X-Any: [" + secret + "]}}]}")
}

func TestSettings(t *testing.T) {
	c, _ := load(t, nil, `version: 0.1
storage:
  gcs:
    bucket: "a\nb"
    credentials: {private_key: k, client_email: e}
http: {secret: "", tls: {key: /tls.key}}
proxy: {remoteurl: "https://u:p@hub/v2", password: }
`, "REGISTRY_REDIS_ADDRS=[r]", "REGISTRY_REDIS_PASSWORD=p")
	want := []Setting{
		{"http.secret", `""`, "config.yml:6"},
		{"http.tls.key", "/tls.key", "config.yml:6"},
		{"proxy.password", "null", "config.yml:7"},
		{"proxy.remoteurl", "https://********@hub/v2", "config.yml:7"},
		{"redis.addrs.0", "r", "REGISTRY_REDIS_ADDRS"},
		{"redis.password", mask, "REGISTRY_REDIS_PASSWORD"},
		{"storage.gcs.bucket", `"a\nb"`, "config.yml:4"},
		{"storage.gcs.credentials.client_email", "e", "config.yml:5"},
		{"storage.gcs.credentials.private_key", mask, "config.yml:5"},
		{"version", "0.1", "config.yml:1"},
	}
	if got := c.Settings(); !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestSecrets(t *testing.T) {
	c, _ := load(t, nil, "version: 0.1\nstorage: {s3: {bucket: images, secretkey: 01234}}\nproxy: {remoteurl: 'https://u:in-a-url@hub'}",
		"REGISTRY_HTTP_SECRET=cut #short", "AWS_SESSION_TOKEN=session", "REGISTRY_HTTP_HEADERS={X-Auth: [ab], X-Frame-Options: [deny]}")
	if got, want := c.Secrets(), list("cut #short", "in-a-url", "session", "01234", "668", "cut", "ab"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
