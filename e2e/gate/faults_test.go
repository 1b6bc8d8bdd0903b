package gate

import (
	"fmt"
	"os"
	"slices"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

const user = 10000

var faults = []struct {
	name, driver, code, impact string
	exit                       int
	setting                    string
	mentions                   []string
	arrange                    func(*store)
}{
	{"missing bucket", "s3", "bucket_not_found", "pull", 1, "bucket", []string{"regsitry"}, func(s *store) { s.set("bucket", "regsitry") }},
	{"wrong secret", "s3", "credentials_rejected", "pull", 1, "secretkey", nil, func(s *store) { s.set("secretkey", "not-the-secret") }},
	{"secret ending in a newline", "s3", "credentials_rejected", "pull", 1, "secretkey", nil,
		func(s *store) { s.set("secretkey", fmt.Sprintf("%q", minio(s.t).Root.Secret+"\n")) }},
	{"unknown access key", "s3", "credentials_rejected", "pull", 1, "accesskey", nil, func(s *store) { s.set("accesskey", "nobody") }},
	{"no listing", "s3", "access_denied", "pull", 1, "", []string{"s3:ListBucket"}, without("s3:ListBucket")},
	{"wrong region", "s3", "wrong_region", "pull", 1, "region", []string{"eu-west-1"}, func(s *store) { s.set("region", "us-west-2") }},
	{"connection refused", "s3", "endpoint_unreachable", "pull", 3, "regionendpoint", nil, func(s *store) { s.proxy.Down() }},
	{"HTTPS to a plain port", "s3", "tls_mismatch", "pull", 1, "", nil, func(s *store) { s.set("regionendpoint", "https://"+s.proxy.Addr) }},
	{"unknown CA", "s3", "tls_untrusted", "pull", 1, "", nil,
		func(s *store) {
			s.set("regionendpoint", h.NewTLSProxy(s.t, s.proxy.URL, h.NewCert(s.t, h.CertOptions{})).URL)
		}},
	{"read-only policy", "s3", "access_denied", "push", 1, "", []string{"s3:PutObject"},
		func(s *store) { s.as(h.Allow(s.bucket, "s3:GetObject", "s3:ListBucket")) }},
	{"no multipart listing", "s3", "access_denied", "push", 1, "", []string{"s3:ListBucketMultipartUploads", "s3:ListMultipartUploadParts"},
		without("s3:ListBucketMultipartUploads", "s3:ListMultipartUploadParts")},
	{"storage class refused", "s3", "write_option_rejected", "push", 1, "storageclass", nil, func(s *store) { s.set("storageclass", "STANDARD_IA") }},
	{"encrypt without KMS", "s3", "write_option_rejected", "push", 1, "encrypt", nil, func(s *store) { s.set("encrypt", "true") }},
	{"quota", "s3", "storage_full", "push", 1, "", nil, func(s *store) { minio(s.t).SetQuota(s.t, s.bucket, 1) }},
	{"never answers", "s3", "endpoint_timeout", "pull", 3, "regionendpoint", nil, func(s *store) { s.proxy.Inject(h.All, h.Hang) }},
	{"root changed", "s3", "images_missing", "pull", 1, "rootdirectory", nil, func(s *store) { s.set("rootdirectory", "/new") }},
	{"missing bucket", "gcs", "bucket_not_found", "pull", 1, "bucket", []string{"regsitry"}, func(s *store) { s.set("bucket", "regsitry") }},
	{"missing container", "azure", "bucket_not_found", "pull", 1, "container", []string{"regsitry"}, func(s *store) { s.set("container", "regsitry") }},
	{"wrong key", "azure", "credentials_rejected", "pull", 1, "accountkey", nil, func(s *store) { s.set("accountkey", "bm90IHRoZSBrZXk=") }},
	{"not writable", "filesystem", "access_denied", "push", 1, "rootdirectory", []string{"10000", "755", "fsGroup"},
		func(s *store) { s.sandbox = &h.Sandbox{UID: user} }},
	{"read-only mount", "filesystem", "storage_read_only", "push", 1, "rootdirectory", nil, mounted("mount --bind -o ro $root $root")},
	{"full", "filesystem", "storage_full", "push", 1, "rootdirectory", nil, mounted(
		"cd $root; mount -t tmpfs -o size=256k none $root; cp -a docker $root; chown -R 10000 $root; cat /dev/zero >$root/filler 2>/dev/null || cd /")},
	{"root is a file", "filesystem", "root_invalid", "pull", 1, "rootdirectory", nil, func(s *store) { s.set("rootdirectory", h.File(s.t, "data", "")) }},
}

func without(actions ...string) func(*store) {
	return func(s *store) { s.as(h.Allow(s.bucket, "s3:*"), h.Deny(s.bucket, actions...)) }
}

func mounted(script string) func(*store) {
	return func(s *store) {
		s.sandbox = &h.Sandbox{UID: user, Setup: fmt.Sprintf("root=%s; chown -R %d $root; %s", s.bucket, user, script)}
	}
}

func TestFaultNamesItsCauseAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, fault := range faults {
		t.Run(fault.driver+"/"+fault.name, func(t *testing.T) {
			t.Parallel()
			s := stores[fault.driver](t).seed("")
			defer s.unchanged()()
			fault.arrange(s)
			args := []string{"--expect-images"}
			if fault.exit == 3 {
				args = append(args, "--timeout", "2s", "--startup-timeout", "1s")
			}
			f := wantFailure(t, s.check(args...), fault.code, fault.impact, fault.exit)
			if f.Check != "storagedriver_"+fault.driver || f.Setting == "" || f.Fix == "" {
				t.Errorf("the finding lacks its check, setting or fix: %+v", f)
			}
			if want := "storage." + fault.driver + "." + fault.setting; fault.setting != "" && f.Setting != want {
				t.Errorf("the finding blames %s, want %s", f.Setting, want)
			}
			wantText(t, f.Source, "config.yml:")
			wantText(t, f.Message+" "+f.Fix, fault.mentions...)
			if fault.code != "storage_full" {
				wantExit(t, s.serve(args...).Wait(), fault.exit)
			}
		})
	}
}

// The store refuses each key inside an HTTP 200. A push survives that on 2.8 alone.
func TestDeniedDelete(t *testing.T) {
	t.Parallel()
	s := onS3(t)
	without("s3:DeleteObject")(s)
	wantText(t, wantFailure(t, s.check(), "access_denied", "push", 1).Message, "s3:DeleteObject")

	report := s.check("--registry", string(h.V28))
	wantPass(t, report)
	if _, warned := report.Findings.Find("access_denied"); !warned {
		t.Errorf("no warning in %+v", report.Findings)
	}
}

func TestRequirePullReportsPushFailuresButPasses(t *testing.T) {
	t.Parallel()
	s := onS3(t).seed("")
	s.as(h.Allow(s.bucket, "s3:GetObject", "s3:ListBucket"))
	wantFailure(t, s.check("--require", "pull"), "access_denied", "push", 0)
}

func TestHealthyStorePassesAndIsLeftAsItWas(t *testing.T) {
	each(t, all, func(t *testing.T, s *store) {
		for _, args := range [][]string{nil, {"--expect-images"}} {
			verify := s.unchanged()
			report := s.check(args...)
			wantPass(t, report)
			verify()
			if len(report.Steps) < 5 {
				t.Errorf("a whole rehearsal had only the steps %+v", report.Steps)
			}
			t.Logf("check %s took %v", args, report.Took)
			s.seed("")
		}
	})
}

func TestRootThatDoesNotExistYetIsNotCreated(t *testing.T) {
	t.Parallel()
	s := onFilesystem(t)
	defer s.unchanged()()
	h.NeedRoot(t)
	h.Must(t, os.Chown(s.bucket, user, user))
	s.sandbox = &h.Sandbox{UID: user}
	wantPass(t, s.set("rootdirectory", s.bucket+"/not/yet").check())
}

func TestLeastPrivilegeIsEnough(t *testing.T) {
	t.Parallel()
	s := onS3(t).set("rootdirectory", "/team")
	s.as(h.LeastPrivilege(s.bucket, "team")...)
	for _, args := range [][]string{nil, {"--expect-images"}} {
		verify := s.unchanged()
		report := s.check(args...)
		wantPass(t, report)
		if f, warned := report.Findings.Find("access_denied"); warned {
			t.Errorf("got %+v", f)
		}
		verify()
		s.seed("team/")
	}
}

func TestReadOnlyModeWritesNothing(t *testing.T) {
	each(t, remote, func(t *testing.T, s *store) {
		s.seed("").storage += "\n  maintenance: {readonly: {enabled: true}}"
		g := s.serve("--push-interval", "1ms").WaitReady()
		wantStatus(t, g, "/ready/push", 503)
		if requests := s.proxy.Requests(); slices.ContainsFunc(requests, func(r string) bool { return r[:3] != "GET" && r[:4] != "HEAD" }) {
			t.Errorf("the gate made the requests %q", requests)
		}
	})
}
