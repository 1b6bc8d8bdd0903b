package preflight

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/storage/s3"
)

// s3Config takes a version, with "s3_v2" for that driver of GitLab's, and parameters in YAML's flow style.
func s3Config(t *testing.T, version, params string, variables ...string) config.Input {
	t.Helper()
	driver := "s3"
	if version == "s3_v2" {
		driver = version
	}
	name := filepath.Join(t.TempDir(), "config.yml")
	text := fmt.Sprintf("version: 0.1\nhttp: {secret: shared-by-replicas}\nstorage:\n  redirect: {disable: true}\n  %s: {%s}\n", driver, params)
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	dialects := map[string]*dialect.Dialect{"2.8": dialect.V28, "3.0": dialect.V30, "3.1": dialect.V31, "gitlab": dialect.GitLab, "s3_v2": dialect.GitLab}
	return config.Input{Path: name, Dialect: dialects[version], Environ: append(variables, "AWS_EC2_METADATA_DISABLED=true", "HOME=/nonexistent")}
}

// s3Brief gives each finding's code with the parameter or variable that it blames, and then all their words.
func s3Brief(findings []health.Finding) (brief, words string) {
	var briefs []string
	for _, f := range findings {
		blamed := f.Setting[strings.LastIndex(f.Setting, ".")+1:]
		if strings.HasPrefix(f.Source, "AWS_") {
			blamed = f.Source
		}
		briefs = append(briefs, string(f.Code)+" "+blamed)
		words += f.Message + " => " + f.Fix + "\n"
	}
	return strings.Join(briefs, ", "), words
}

const (
	s3OnAmazon   = "bucket: b, region: us-east-1, "
	s3OnEndpoint = "bucket: b, region: any, regionendpoint: 'http://127.0.0.1:1', "
)

func TestS3ParametersAreJudgedByVersion(t *testing.T) {
	const all = "2.8 3.0 3.1 gitlab s3_v2"
	for _, c := range []struct{ versions, params, variable, want, phrase string }{
		{all, s3OnAmazon + "accesskey: a, secretkey: s, encrypt: 'T', secure: yes, chunksize: '5242880', storageclass: none, rootdirectory: ~", "", "", ""},
		{all, "region: us-east-1", "", "config_invalid bucket", ""},
		{all, "bucket: b", "", "config_invalid region", ""},
		{all, "chunksize: 1", "", "config_invalid chunksize, config_invalid region, config_invalid bucket", ""},
		{"3.0 3.1", "bucket: b, regionendpoint: 'http://127.0.0.1:1'", "", "", ""},
		{"2.8 gitlab s3_v2", "bucket: b, regionendpoint: 'http://127.0.0.1:1'", "", "config_invalid region", ""},
		{"3.1", "bucket: b, region: '', regionendpoint: 'http://127.0.0.1:1'", "", "config_invalid region", ""},
		{"3.1", "bucket: b, region: '', regionendpoint: 'http://127.0.0.1:1'", "AWS_REGION=r", "", ""},
		{"2.8", "bucket: b, region: eu-north-1", "", "config_invalid region", "Harbor's patched build"},
		{"3.0 3.1 gitlab", "bucket: b, region: eu-north-1", "", "", ""},
		{all, "bucket: b, region: mx-central-1", "", "config_invalid region", "set `regionendpoint`"},
		{all, s3OnAmazon + "secure: 1", "", "config_invalid secure", ""},
		{all, s3OnAmazon + "skipverify: 'yes'", "", "config_invalid skipverify", ""},
		{all, s3OnAmazon + "chunksize: 10MB", "", "config_invalid chunksize", ""},
		{"3.0 3.1", s3OnAmazon + "chunksize: 5242880B", "", "config_ignored chunksize", "leading digits"},
		{"2.8 gitlab", s3OnAmazon + "chunksize: 5242880B", "", "config_invalid chunksize", ""},
		{"2.8 gitlab", s3OnAmazon + "chunksize: '0x500000'", "", "", ""},
		{"3.1", s3OnAmazon + "chunksize: '0x500000'", "", "config_invalid chunksize", "as 0"},
		{"2.8 3.1", s3OnAmazon + "chunksize: 5368709120", "", "", ""},
		{"gitlab", s3OnAmazon + "chunksize: 5368709120", "", "config_invalid chunksize", ""},
		{"2.8", s3OnAmazon + "multipartcopymaxconcurrency: 2.5", "", "config_invalid multipartcopymaxconcurrency", ""},
		{"gitlab", s3OnAmazon + "multipartcopymaxconcurrency: 2.5", "", "", ""},
		{all, s3OnAmazon + "multipartcopythresholdsize: 5368709121", "", "config_invalid multipartcopythresholdsize", ""},
		{"2.8", s3OnAmazon + "storageclass: standard_ia", "", "config_invalid storageclass", "REDUCED_REDUNDANCY"},
		{"3.0", s3OnAmazon + "storageclass: express_onezone", "", "config_invalid storageclass", ""},
		{"3.1 gitlab", s3OnAmazon + "storageclass: express_onezone", "", "", ""},
		{all, s3OnAmazon + "objectacl: Private", "", "config_invalid objectacl", ""},
		{"gitlab", s3OnAmazon + "objectacl: private, objectownership: true", "", "config_invalid objectacl", ""},
		{"3.0 gitlab", s3OnAmazon + "loglevel: off", "", "config_invalid loglevel", "quote"},
		{"3.1", s3OnAmazon + "loglevel: off", "", "", ""},
		{"2.8 3.1 gitlab", s3OnAmazon + "v4auth: false", "", "config_invalid v4auth", ""},
		{"2.8 3.1 gitlab", s3OnEndpoint + "v4auth: false", "", "not_verified v4auth", "Signature V2"},
		{"s3_v2", s3OnEndpoint + "v4auth: false", "", "config_ignored v4auth", ""},
		{"2.8", s3OnEndpoint + "forcepathstyle: nonsense", "", "config_ignored forcepathstyle", "path style whenever"},
		{"gitlab", s3OnEndpoint + "forcepathstyle: true", "", "config_ignored forcepathstyle", "rename it to pathstyle"},
		{"3.1", s3OnEndpoint + "pathstyle: true", "", "config_ignored pathstyle", "rename it to forcepathstyle"},
		{all, s3OnAmazon + "sessiontoken: t", "", "config_ignored sessiontoken", "AWS_SESSION_TOKEN"},
		{all, s3OnAmazon + "secretkey: s", "", "config_ignored secretkey", "without accesskey"},
		{"3.1", s3OnAmazon, "REGISTRY_STORAGE_S3_ACCESS_KEY=a", "config_ignored access", "REGISTRY_STORAGE_S3_ACCESSKEY"},
		{"3.1", s3OnEndpoint + "redirectendpoint: 'https://cdn.test/path'", "", "config_invalid redirectendpoint", ""},
		{"3.0", s3OnEndpoint + "redirectendpoint: 'https://cdn.test/path'", "", "config_ignored redirectendpoint", ""},
		{"3.1", "bucket: my.images, region: us-east-1, accelerate: true", "", "config_invalid accelerate", ""},
		{"3.1", "bucket: b, region: r, regionendpoint: 'store.test:9000'", "", "", ""},
		{"s3_v2", "bucket: b, region: r, regionendpoint: 'store.test:9000'", "", "config_invalid regionendpoint", ""},
		{"s3_v2", s3OnAmazon + "checksum_algorithm: adler", "", "config_invalid checksum_algorithm", ""},
		{"s3_v2", s3OnAmazon + "checksum_algorithm: adler, checksum_disabled: true", "", "config_ignored checksum_algorithm", ""},
		{"gitlab", s3OnAmazon + "checksum_disabled: true", "", "config_ignored checksum_disabled", "s3_v2"},
		{"2.8 3.1 gitlab", s3OnAmazon, "AWS_ENDPOINT_URL=http://store.test", "config_ignored AWS_ENDPOINT_URL", "regionendpoint"},
		{"3.1", s3OnAmazon, "AWS_STS_REGIONAL_ENDPOINTS=true", "config_invalid AWS_STS_REGIONAL_ENDPOINTS", "regional"},
		{"2.8", s3OnAmazon, "AWS_STS_REGIONAL_ENDPOINTS=true", "", ""},
		{"2.8", s3OnAmazon, "AWS_CA_BUNDLE=/absent", "config_invalid AWS_CA_BUNDLE", "SSL_CERT_FILE"},
		{"3.1", s3OnAmazon, "AWS_CA_BUNDLE=/absent", "config_invalid AWS_CA_BUNDLE", "no such file"},
		{"2.8", s3OnAmazon, "AWS_WEB_IDENTITY_TOKEN_FILE=/token", "config_ignored AWS_WEB_IDENTITY_TOKEN_FILE", "from the EC2 instance role"},
		{"3.1", s3OnAmazon, "AWS_WEB_IDENTITY_TOKEN_FILE=/token", "credentials_missing AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"},
	} {
		for version := range strings.FieldsSeq(c.versions) {
			// New makes no request, so Amazon's endpoints are safe here.
			got, words := s3Brief(New(t.Context(), Options{Config: s3Config(t, version, c.params, strings.Fields(c.variable)...)}).static)
			if got != c.want || !strings.Contains(words, c.phrase) {
				t.Errorf("%s {%s} %s: got %q, want %q and the words %q in:\n%s", version, c.params, c.variable, got, c.want, c.phrase, words)
			}
		}
	}
}

func TestS3ParametersBecomeOptions(t *testing.T) {
	for _, c := range []struct {
		versions, params, variable string
		get                        func(s3.Options) any
		want                       any
	}{
		{"2.8 gitlab s3_v2", s3OnEndpoint, "", func(o s3.Options) any { return o.PathStyle }, true},
		{"2.8", s3OnEndpoint + "forcepathstyle: false", "", func(o s3.Options) any { return o.PathStyle }, true},
		{"2.8 gitlab", s3OnAmazon, "", func(o s3.Options) any { return o.PathStyle }, false},
		{"3.0 3.1", s3OnEndpoint, "", func(o s3.Options) any { return o.PathStyle }, false},
		{"gitlab", s3OnEndpoint + "pathstyle: false", "", func(o s3.Options) any { return o.PathStyle }, false},
		{"3.1", "regionendpoint: store.test", "", func(o s3.Options) any { return o.Endpoint + " " + o.Region }, "https://store.test <nil>"},
		{"3.1", "regionendpoint: store.test, secure: false", "", func(o s3.Options) any { return o.Endpoint }, "http://store.test"},
		{"3.1", "regionendpoint: 'https://store.test', secure: false", "", func(o s3.Options) any { return o.Endpoint }, "https://store.test"},
		{"s3_v2", s3OnAmazon, "AWS_ENDPOINT_URL=http://store.test", func(o s3.Options) any { return o.Endpoint }, "http://store.test"},
		{"3.1", "bucket: 0123, secretkey: 1.10", "", func(o s3.Options) any { return o.Bucket + " " + o.SecretKey }, "83 1.1"},
		{"2.8", "skipverify: true", "", func(o s3.Options) any { return o.NoProxy }, true},
		{"3.1", "skipverify: true", "", func(o s3.Options) any { return o.NoProxy }, false},
		{"3.1", "", "AWS_USE_FIPS_ENDPOINT=true", func(o s3.Options) any { return o.FIPS }, true},
		{"2.8", "usefipsendpoint: true", "AWS_USE_FIPS_ENDPOINT=true", func(o s3.Options) any { return o.FIPS }, false},
		{"2.8 3.1", "", "", func(o s3.Options) any { return fmt.Sprintln(o.ACL, o.StorageClass, o.CopyThreshold) }, "private STANDARD 33554432\n"},
		{"gitlab", "objectownership: true, storageclass: NONE", "", func(o s3.Options) any { return o.ACL + o.StorageClass }, ""},
		{"3.1", "", "REGISTRY_HEALTH_STORAGEDRIVER_ENABLED=true", func(o s3.Options) any { return o.StatsRoot }, true},
		{"s3_v2", "", "", func(o s3.Options) any { return o.Checksum }, "CRC64NVME"},
	} {
		for version := range strings.FieldsSeq(c.versions) {
			cfg, _ := config.Load(s3Config(t, version, c.params, strings.Fields(c.variable)...))
			in := storeInput{cfg: cfg, params: cfg.Get("storage", cfg.Driver)}
			if got := c.get(readS3Params(in).options(in)); got != c.want {
				t.Errorf("%s {%s} %s: got %v, want %v", version, c.params, c.variable, got, c.want)
			}
		}
	}
}

// s3Fake holds the bucket "images". It answers in gofakes3's place where refusal gives a code.
func s3Fake(t *testing.T, refusal func(*http.Request) (status int, code, message string)) http.Handler {
	backend := s3mem.New()
	if err := backend.CreateBucket("images"); err != nil {
		t.Fatal(err)
	}
	store := gofakes3.New(backend).Server()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, code, message := refusal(r)
		if status == 0 {
			store.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	})
}

func s3Plan(t *testing.T, version, endpoint, params string, variables ...string) *Plan {
	params = fmt.Sprintf("bucket: images, region: us-east-1, accesskey: a, secretkey: s, regionendpoint: '%s', "+
		"multipartcopythresholdsize: 5368709120, %s", endpoint, params)
	return New(t.Context(), Options{Config: s3Config(t, version, params, variables...), Timeout: time.Minute})
}

func TestS3FixesAreTested(t *testing.T) {
	type refusal = func(*http.Request) (int, string, string)
	refuses := func(status int, code, message string, match func(*http.Request) bool) refusal {
		return func(r *http.Request) (int, string, string) {
			if match(r) {
				return status, code, message
			}
			return 0, "", ""
		}
	}
	has := func(header string, values ...string) func(*http.Request) bool {
		return func(r *http.Request) bool {
			got := r.Header.Get(header)
			return got != "" && (values == nil || slices.Contains(values, got))
		}
	}
	const path = "forcepathstyle: true, "
	for _, c := range []struct {
		version, params string
		refusal         refusal
		want, fix       string
	}{
		{"3.1", "", refuses(0, "", "", has("")), "wrong_addressing forcepathstyle", "forcepathstyle: true"},
		{"gitlab", "pathstyle: false", refuses(0, "", "", has("")), "wrong_addressing pathstyle", "pathstyle: true"},
		{"2.8", "", refuses(400, "AuthorizationHeaderMalformed", "expecting 'eu-west-1'", func(r *http.Request) bool {
			return !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/")
		}), "wrong_region region", "region: eu-west-1"},
		{"3.1", path + "storageclass: glacier_ir", refuses(400, "InvalidStorageClass", "", has("X-Amz-Storage-Class", "GLACIER_IR")), "write_option_rejected storageclass", "storageclass: STANDARD"},
		{"3.1", path, refuses(501, "NotImplemented", "", has("X-Amz-Storage-Class")), "write_option_rejected storageclass", "storageclass: NONE"},
		{"3.1", path, refuses(400, "AccessControlListNotSupported", "", has("X-Amz-Acl", "private")), "write_option_rejected objectacl", "objectacl: bucket-owner-full-control"},
		{"gitlab", "", refuses(400, "AccessControlListNotSupported", "", has("X-Amz-Acl")), "write_option_rejected objectownership", "objectownership: true"},
		{"3.1", path + "encrypt: true", refuses(501, "NotImplemented", "no KMS", has("X-Amz-Server-Side-Encryption")), "write_option_rejected encrypt", "encrypt: false"},
		{"3.1", path + "encrypt: true, keyid: k", refuses(400, "KMS.NotFoundException", "", has("X-Amz-Server-Side-Encryption", "aws:kms")), "write_option_rejected keyid", `keyid: ""`},
		{"3.1", path, refuses(403, "AccessDenied", "", func(r *http.Request) bool {
			return has("X-Amz-Acl")(r) && !has("X-Amz-Server-Side-Encryption")(r)
		}), "write_option_rejected encrypt", "encrypt: true"},
		{"s3_v2", "", refuses(400, "InvalidRequest", "unknown checksum", has("X-Amz-Checksum-Crc64nvme")), "write_option_rejected checksum_algorithm", "checksum_algorithm: CRC32"},
		{"3.1", path + "multipartcopythresholdsize: 100", refuses(501, "NotImplemented", "", func(r *http.Request) bool {
			return has("X-Amz-Copy-Source")(r) && r.URL.Query().Has("uploadId")
		}), "operation_unsupported multipartcopythresholdsize", "multipartcopythresholdsize: 5368709120"},
		{"3.1", path, refuses(403, "AccessDenied", "", has("X-Amz-Acl")), "access_denied bucket", ""},
	} {
		server := httptest.NewServer(s3Fake(t, c.refusal))
		defer server.Close()
		got, words := s3Brief(s3Plan(t, c.version, server.URL, c.params).Attempt(t.Context()).Findings)
		tested := strings.Contains(words, "set `"+c.fix+"` (tested: it works)")
		if got != c.want || tested != (c.fix != "") || c.fix == "" && strings.Contains(words, "tested") {
			t.Errorf("%s {%s}: got %q, want %q with the tested fix %q in:\n%s", c.version, c.params, got, c.want, c.fix, words)
		}
	}
}

func TestS3FixesStayOnTheHostAndKeepTLSAndPrivacy(t *testing.T) {
	o := s3.Options{Rules: s3.Rules(dialect.V31.S3.Calls), Bucket: "images", Region: "us-east-1", AccessKey: "a", SecretKey: "s", ACL: "public-read"}
	for _, endpoint := range []string{"", "https://store.test"} {
		o.Endpoint = endpoint
		for _, f := range []health.Finding{
			{Code: health.WrongRegion, Impact: health.ImpactPull}, {Code: health.TLSUntrusted, Impact: health.ImpactPull},
			{Code: health.EndpointUnreachable, Impact: health.ImpactPull}, {Code: health.WriteOptionRejected, Impact: health.ImpactPush},
		} {
			for _, fix := range s3Fixes(o, &dialect.V31.S3, "eu-west-1", f) {
				line := fix.setting + ": " + fix.value
				onHost := endpoint != "" && (line == "region: eu-west-1" || line == "forcepathstyle: true")
				if !onHost && line != "objectacl: private" && line != "objectacl: bucket-owner-full-control" {
					t.Errorf("after %s at %q, %s would be tried", f.Code, endpoint, line)
				}
			}
		}
	}
}

func TestS3TrustsTheCABundleAndFindsImagesAboveTheRoot(t *testing.T) {
	server := httptest.NewTLSServer(s3Fake(t, func(*http.Request) (int, string, string) { return 0, "", "" }))
	defer server.Close()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	old := s3Plan(t, "3.1", server.URL, "forcepathstyle: true", "AWS_CA_BUNDLE="+bundle)
	if err := old.store.driver.Write(t.Context(), "docker/registry/v2/blobs/sha256/aa/"+strings.Repeat("a", 64)+"/data", []byte("x")); err != nil {
		t.Fatal(err)
	}
	moved := s3Plan(t, "3.1", server.URL, "forcepathstyle: true, rootdirectory: /new", "AWS_CA_BUNDLE="+bundle)
	moved.options.ExpectImages = true
	if got, words := s3Brief(moved.Attempt(t.Context()).Findings); got != "images_missing rootdirectory" || !strings.Contains(words, "`rootdirectory: /`") {
		t.Errorf("got %s: %s", got, words)
	}
}

func TestS3IsProbedByListingWherePullsList(t *testing.T) {
	for version, want := range map[string]bool{"2.8": true, "3.1": false} {
		if got := s3Plan(t, version, "http://127.0.0.1:1", "").store.probeByListing; got != want {
			t.Errorf("%s: got %t", version, got)
		}
	}
}
