package gcs

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

const (
	pull = health.ImpactPull
	push = health.ImpactPush
)

func denied(right string) string {
	return apiError(403, "forbidden", testAccount+" does not have "+right+
		" access to the Google Cloud Storage object. Permission '"+right+"' denied on resource (or it may not exist).")
}

func TestStoreReplies(t *testing.T) {
	for _, tc := range []struct {
		name, call string
		status     int
		body       string
		want       verdict
	}{
		{"missing bucket", "list", 404, apiError(404, "notFound", "The specified bucket does not exist."),
			definite(health.BucketNotFound, pull, `bucket "registry" does not exist`)},
		{"bad name", "list", 400, apiError(400, "invalid", "Invalid bucket name: 'gs://registry'"),
			definite(health.BucketNotFound, pull, "without gs://")},
		{"no list", "list", 403, denied("storage.objects.list"), definite(health.AccessDenied, pull, "missing: storage.objects.list")},
		{"no get", "download", 403, "<?xml version='1.0'?><Error><Code>AccessDenied</Code><Message>Access denied.</Message></Error>",
			definite(health.AccessDenied, pull, "missing: storage.objects.get")},
		{"viewer", "multipart", 403, denied("storage.objects.create"), definite(health.AccessDenied, push, "missing: storage.objects.create")},
		{"no delete", "delete", 403, denied("storage.objects.delete"), definite(health.AccessDenied, push, "missing: storage.objects.delete")},
		{"copy names its own right", "rewrite", 403, denied("storage.objects.get"), definite(health.AccessDenied, push, "missing: storage.objects.get")},
		{"a misleading name", "list", 403, apiError(403, "forbidden", "ratelimitexceeded@telescope.example does not have storage.objects.list access"),
			definite(health.AccessDenied, pull, "missing: storage.objects.list")},
		{"read-only scope", "multipart", 403, apiError(403, "insufficientPermissions", "Provided scope(s) are not authorized"),
			definite(health.AccessDenied, push, "cloud-platform")},
		{"bad token", "list", 401, apiError(401, "authError", "Invalid Credentials"), definite(health.CredentialsRejected, pull, testAccount)},
		{"billing", "list", 403, apiError(403, "accountDisabled", "The billing account for the owning project is disabled in state closed"),
			definite(health.AccessDenied, pull, "enable billing")},
		{"requester pays", "list", 400, apiError(400, "required", "Bucket is a requester pays bucket but no user project provided."),
			definite(health.AccessDenied, pull, "Requester Pays")},
		{"perimeter", "list", 403, apiError(403, "vpcServiceControls", "Request is prohibited by organization's policy."),
			definite(health.AccessDenied, pull, "VPC Service Controls")},
		{"retention", "delete", 403, apiError(403, "retentionPolicyNotMet", "Object is subject to bucket's retention policy"),
			definite(health.AccessDenied, push, "retention policy")},
		{"KMS", "multipart", 403, apiError(403, "forbidden", "Permission denied on Cloud KMS key."),
			definite(health.AccessDenied, push, "cryptoKeyEncrypterDecrypter")},
		{"checksum", "multipart", 400, apiError(400, "invalid", `Provided MD5 hash "a" doesn't match calculated MD5 hash "b".`),
			definite(health.DataCorrupt, push, "proxy")},
		{"rate limit as 403", "list", 403, apiError(403, "rateLimitExceeded", "Rate Limit Exceeded"), transient(health.StorageError, pull, "Rate Limit")},
		{"backend error", "rewrite", 503, apiError(503, "backendError", "Backend Error"), transient(health.StorageError, push, "503")},
		{"no rewrite", "rewrite", 501, "", definite(health.OperationUnsupported, push, "501")},
		{"short copy", "rewrite", 200, `{"done": true, "resource": {"size": "1"}}`, definite(health.DataCorrupt, push, "differs")},
		{"no session", "resumable", 200, "", definite(health.OperationUnsupported, push, "session")},
		{"lost session", "chunk", 404, "Not Found", definite(health.StorageError, push, "lost an upload")},
		{"308 without a range", "chunk", 308, "", definite(health.OperationUnsupported, push, "range")},
		{"signature refused", "signed", 403, "<Error><Code>SignatureDoesNotMatch</Code></Error>", definite(health.RedirectBroken, pull, "redirect.disable")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCloud(t)
			c.options.Redirect = true
			c.refuse(tc.call, tc.status, tc.body)
			tc.want.Check(t, c.driver(), secrets...)
			if n := c.count(tc.call); n != 1 && tc.call != "download" && tc.call != "delete" {
				t.Errorf("%s was called %d times, want once", tc.call, n)
			}
			if left := c.contents(); len(left) != 0 && tc.call != "delete" {
				t.Errorf("%q remains", left)
			}
		})
	}
}

func TestReplacingThePlaceholder(t *testing.T) {
	for name, tc := range map[string]struct {
		status int
		body   string
		want   verdict
	}{
		"takes the right to delete": {403, apiError(403, "forbidden", "Access denied."),
			definite(health.AccessDenied, push, "missing: storage.objects.delete")},
		"may meet the limit on one name": {429, apiError(429, "rateLimitExceeded",
			"The object exceeded the rate limit for object mutation operations (create, update, and delete)."), verdict{}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			var writes atomic.Int32
			c.intercept = func(call string, w http.ResponseWriter, r *http.Request) bool {
				again := call == "multipart" && strings.HasSuffix(r.URL.Query().Get("name"), "/placeholder") && writes.Add(1) == 2
				if again {
					reply(w, tc.status, tc.body)
				}
				return again
			}
			tc.want.Check(t, c.driver(), secrets...)
			if writes.Load() != 2 {
				t.Errorf("the placeholder was written %d times, want 2", writes.Load())
			}
		})
	}
}

func TestReadTellsAMissingBucketFromAMissingObject(t *testing.T) {
	c := newCloud(t)
	c.refuse("download", 404, "<Error><Code>NoSuchBucket</Code><Message>The specified bucket does not exist.</Message></Error>")
	_, err := c.driver().Read(t.Context(), "key", 1)
	if f, ok := errors.AsType[*storage.Fault](err); !ok || f.Code != health.BucketNotFound {
		t.Errorf("got %v, want bucket_not_found", err)
	}
}

func TestBrokenDownloadIsNotResumed(t *testing.T) {
	c := newCloud(t)
	c.intercept = func(call string, w http.ResponseWriter, _ *http.Request) bool {
		if call == "download" {
			w.Header().Set("Content-Length", "10")
			reply(w, http.StatusOK, "half")
		}
		return call == "download"
	}
	_, err := c.driver().Read(t.Context(), "key", 10)
	if f, ok := errors.AsType[*storage.Fault](err); !ok || !f.Transient || c.count("download") != 1 {
		t.Errorf("got %v after %d requests, want a transient fault after 1", err, c.count("download"))
	}
}
