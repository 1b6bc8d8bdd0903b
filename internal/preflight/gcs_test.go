package preflight

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/storage/gcs"
)

const gcsTestKey = `{"type": "service_account", "client_email": "a@b", "private_key": "hidden-key"}`

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	name = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// cloudConfig has one driver, with these parameters on line 4.
func cloudConfig(t *testing.T, d *dialect.Dialect, driver, params string, environ ...string) config.Input {
	text := fmt.Sprintf("version: 0.1\nhttp: {secret: a-long-shared-secret}\nstorage:\n  %s: {%s}\n", driver, params)
	return config.Input{Path: tempFile(t, "config.yml", text), Dialect: d, Environ: append([]string{"HOME=" + t.TempDir()}, environ...)}
}

func cloudInput(t *testing.T, in config.Input) storeInput {
	t.Helper()
	cfg, findings := config.Load(in)
	if len(findings) > 0 {
		t.Fatalf("loading the config: %+v", findings)
	}
	return storeInput{cfg: cfg, params: cfg.Get("storage", cfg.Driver), redirects: true, timeout: time.Minute, onRequest: func() {}}
}

// wantCloudFindings compares findings with lines of "code impact setting", the setting without storage.<driver>.
func wantCloudFindings(t *testing.T, findings []health.Finding, driver string, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		setting := strings.TrimPrefix(strings.TrimPrefix(f.Setting, "storage."+driver), ".")
		got = append(got, strings.TrimSpace(fmt.Sprint(f.Code, " ", f.Impact, " ", setting)))
		if f.Message == "" || f.Fix == "" || strings.Contains(f.Message+f.Fix, "hidden") {
			t.Errorf("no message, no fix, or a secret: %+v", f)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q\n%+v", got, want, findings)
	}
}

func TestGCSParameters(t *testing.T) {
	key, federated := tempFile(t, "key.json", gcsTestKey), tempFile(t, "federated.json", `{"type": "external_account"}`)
	good := "bucket: b, keyfile: " + key
	v28, v31, gitLab := dialect.V28, dialect.V31, dialect.GitLab
	for _, tc := range []struct {
		dialect          *dialect.Dialect
		params, variable string
		usable           bool
		want             string
	}{
		{v31, good + `, chunksize: "262144", maxconcurrency: 1, rootdirectory: /a, useragent: me`, "", true, ""},
		{v31, "keyfile: " + key, "", false, "config_invalid pull bucket"},
		{v31, good + ", chunksize: 1000000", "", true, "config_invalid pull chunksize"},
		{v31, good + ", chunksize: 5MB", "", true, "config_invalid pull chunksize"},
		{v31, good + ", chunksize: 262144.0", "", true, "config_invalid pull chunksize"},
		{v31, good + ", chunksize: ~", "", true, "config_invalid pull chunksize"},
		{v31, good + ", maxconcurrency: many", "", true, "config_invalid pull maxconcurrency"},
		{v31, good + ", rootdirectory: ~", "", true, "config_ignored none rootdirectory"},
		{v31, good + ", universe_domain: cloud.example", "", true, "config_ignored none universe_domain"},
		{v28, good + ", useragent: me", "", true, "config_ignored none useragent"},
		{gitLab, good + `, universe_domain: cloud.example, parallelwalk: "true"`, "", true, ""},
		{gitLab, good + ", parallelwalk: 1", "", true, "config_invalid pull parallelwalk"},

		{v31, `bucket: b, keyfile: ""`, "", false, "config_invalid pull keyfile"},
		{v31, "bucket: b, keyfile: " + key + ".absent", "", false, "credentials_missing pull keyfile"},
		{v31, "bucket: b, keyfile: '" + gcsTestKey + "'", "", false, "config_invalid pull keyfile"},
		{v31, "bucket: b, keyfile: " + gcsTestKey, "", false, "config_invalid pull keyfile"},
		{v31, "bucket: b, keyfile: " + tempFile(t, "key.b64", "hidden=="), "", false, "config_invalid pull keyfile"},
		{v31, "bucket: b, keyfile: " + federated, "", false, "config_invalid pull keyfile"},
		{v31, good + ", credentials: nonsense", "", true, "config_ignored none credentials"},
		{v31, "bucket: b, credentials: " + gcsTestKey, "", true, ""},
		{v31, "bucket: b", "REGISTRY_STORAGE_GCS_CREDENTIALS=" + gcsTestKey, true, ""},
		{v31, "bucket: b", "REGISTRY_STORAGE_GCS_CREDENTIALS_TYPE=service_account", false, "config_invalid pull credentials"},
		{v31, "bucket: b, credentials: '" + gcsTestKey + "'", "", false, "config_invalid pull credentials"},
		{v31, "bucket: b, credentials: {type: service_account, client_id: 1234}", "", false, "config_invalid pull credentials"},
		{v31, "bucket: b, credentials: {type: service_account, more: {a: b}}", "", false, "config_invalid pull credentials"},

		{v31, "bucket: b", "", true, ""},
		{v31, "bucket: b", gcsCredentialsVariable + "=" + federated, true, ""},
		{v28, "bucket: b", gcsCredentialsVariable + "=" + federated, false, "config_invalid pull"},
		{v31, "bucket: b", gcsCredentialsVariable + "=" + key + ".absent", false, "credentials_missing pull"},
		{v31, good, gcsEmulatorVariable + "=localhost:1", true, "not_verified none"},
		{v31, "bucket: b", gcsEmulatorVariable + "=localhost:1", true, "credentials_missing pull,not_verified none"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			t.Log(tc.dialect.Name, tc.params, tc.variable)
			s, findings := openGCS(t.Context(), cloudInput(t, cloudConfig(t, tc.dialect, "gcs", tc.params, tc.variable)))
			wantCloudFindings(t, findings, "gcs", strings.FieldsFunc(tc.want, func(r rune) bool { return r == ',' })...)
			if (s != nil) != tc.usable {
				t.Errorf("there is a store: %t, want %t", s != nil, tc.usable)
			}
		})
	}
}

func TestGCSVersionsDiffer(t *testing.T) {
	key := tempFile(t, "key.json", gcsTestKey)
	describe := func(o gcs.Options) string {
		return fmt.Sprintf("key=%t redirect=%t legacy=%t md5=%t universe=%s", o.Credentials != nil, o.Redirect, o.LegacyAPI, o.SendMD5, o.Universe)
	}
	for _, tc := range []struct {
		dialect                *dialect.Dialect
		params, variable, want string
	}{
		{dialect.V28, "keyfile: " + key, "", "key=true redirect=true legacy=true md5=false universe="},
		{dialect.V28, "", gcsCredentialsVariable + "=" + key, "key=true redirect=false legacy=true md5=false universe="},
		{dialect.V30, "", "", "key=false redirect=true legacy=false md5=false universe="},
		{dialect.V31, "universe_domain: a.example", "", "key=false redirect=true legacy=false md5=true universe="},
		{dialect.GitLab, "universe_domain: a.example", "", "key=false redirect=true legacy=false md5=true universe=a.example"},
		{dialect.V31, "keyfile: " + key, gcsEmulatorVariable + "=localhost:1", "key=true redirect=false legacy=false md5=true universe="},
		{dialect.V31, "keyfile: " + key, gcsEmulatorVariable + "=https://localhost:1", "key=true redirect=true legacy=false md5=true universe="},
	} {
		if o, _, _ := gcsOptions(cloudInput(t, cloudConfig(t, tc.dialect, "gcs", "bucket: b, "+tc.params, tc.variable))); describe(o) != tc.want {
			t.Errorf("%s with %q %q: got %s, want %s", tc.dialect.Name, tc.params, tc.variable, describe(o), tc.want)
		}
	}
}

func TestGCSFindsGcloudsCredentials(t *testing.T) {
	home := t.TempDir()
	dir := filepath.Join(home, ".config", "gcloud")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(tempFile(t, "key.json", gcsTestKey), filepath.Join(dir, "application_default_credentials.json")); err != nil {
		t.Fatal(err)
	}
	if o, _, _ := gcsOptions(cloudInput(t, cloudConfig(t, dialect.V31, "gcs", "bucket: b", "HOME="+home))); string(o.Credentials) != gcsTestKey {
		t.Errorf("the credentials are %q", o.Credentials)
	}
}

func TestGCSOnAnEmulator(t *testing.T) {
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1", PublicHost: "127.0.0.1"})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: "registry"})
	verify := func(bucket string) []health.Finding {
		in := cloudConfig(t, dialect.V31, "gcs", "credentials: {type: service_account}, bucket: "+bucket, gcsEmulatorVariable+"="+server.URL())
		return verifyCloud(t, in)
	}
	wantCloudFindings(t, verify("registry"), "gcs", "not_verified none")
	findings := verify("regsitry")
	wantCloudFindings(t, findings, "gcs", "bucket_not_found pull bucket", "not_verified none")
	if f := findings[0]; !strings.Contains(f.Message, `"regsitry"`) || !strings.HasSuffix(f.Source, "config.yml:4") {
		t.Errorf("the finding names no bucket or no line: %+v", f)
	}
}

func verifyCloud(t *testing.T, in config.Input) []health.Finding {
	return New(t.Context(), Options{Config: in, Timeout: time.Minute}).Attempt(t.Context()).Findings
}
