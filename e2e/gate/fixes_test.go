package gate

import (
	"net/http"
	"regexp"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestTestedFixRepairsTheRealRegistry(t *testing.T) {
	t.Parallel()
	printed := regexp.MustCompile("`(\\w+): (\\S+)` \\(tested")
	for setting, spoil := range map[string]func(*store){
		"region": func(s *store) { s.set("region", "us-west-2") },
		"forcepathstyle": func(s *store) {
			// The bucket's host name fails to resolve, which alone would be worth waiting for.
			s.unset("forcepathstyle").set("regionendpoint", "http://localhost"+s.proxy.Addr[len("127.0.0.1"):])
			s.sandbox, s.env = &h.Sandbox{}, []string{"NO_PROXY=*", "no_proxy=*"}
			s.storage = "storage:\n  redirect: {disable: true}" + s.storage[len("storage:"):]
		},
		"encrypt":      func(s *store) { s.set("encrypt", "true") },
		"storageclass": func(s *store) { s.set("storageclass", "STANDARD_IA") },
		"objectacl": func(s *store) {
			s.set("objectacl", "public-read").proxy.Inject(func(r *http.Request) bool { return r.Header.Get("X-Amz-Acl") == "public-read" },
				h.S3Error(400, "AccessControlListNotSupported", "The bucket does not allow ACLs"))
		},
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			s := onS3(t)
			verify := s.unchanged()
			spoil(s)
			report := s.check()
			wantExit(t, report.Result, 1)
			verify()
			fix := printed.FindStringSubmatch(report.Findings[0].Fix)
			if fix == nil || fix[1] != setting {
				t.Fatalf("no tested fix of %s in %+v", setting, report.Findings)
			}
			wantPass(t, s.set(fix[1], fix[2]).check())
			h.Must(t, h.Push(t.Context(), h.StartRegistry(t, h.V31, s.cmd()).Addr+"/app:v1", image))
		})
	}
}

func TestExpectImages(t *testing.T) {
	each(t, all, func(t *testing.T, s *store) {
		wantFailure(t, s.check("--expect-images"), "images_missing", "pull", 1)
		wantPass(t, s.seed("").check("--expect-images"))
	})
}

func TestImagesMissingSaysWhereTheyAre(t *testing.T) {
	each(t, remote, func(t *testing.T, s *store) {
		s.seed("").set("rootdirectory", "/new")
		wantPass(t, s.check())
		wantText(t, wantFailure(t, s.check("--expect-images"), "images_missing", "pull", 1).Message, "the images are")
	})
}

func TestRunningGateSaysWhetherToExpectImages(t *testing.T) {
	t.Parallel()
	old, next := onS3(t), onS3(t)
	running := old.serve("--interval", "50ms").WaitReady()
	warned := func() bool {
		report := next.check("--running", running.URL)
		wantPass(t, report)
		_, found := report.Findings.Find("not_verified")
		return found
	}
	if warned() {
		t.Error("a warning although the gate in service knows that it holds no image")
	}

	old.seed("")
	running.Await("HoldsImages", func() bool { return running.Status().Condition("HoldsImages").Status == "True" })
	wantFailure(t, next.check("--running", running.URL), "images_missing", "pull", 1)
	wantPass(t, old.check("--running", running.URL))

	running.Stop()
	if !warned() {
		t.Error("no warning although the gate in service is gone")
	}
}

// Registry 2.8 stored its Azure blobs under a leading slash, where 3.x never looks.
func TestAzureImagesUnderTheOldPrefixNeedNoFlag(t *testing.T) {
	t.Parallel()
	f := wantFailure(t, onAzure(t).seed("/").check(), "images_missing", "pull", 1)
	wantText(t, f.Message+" "+f.Fix, "slash")
}
