package azure

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
)

const (
	badSignature = "Server failed to authenticate the request. Make sure the value of Authorization header is formed correctly including the signature."
	noPermission = "This request is not authorized to perform this operation using this permission."
)

func TestStoreReplies(t *testing.T) {
	for _, tc := range []struct {
		call          string
		status        int
		code, message string
		want          verdict
	}{
		{"list", 403, "AuthenticationFailed", badSignature, definite(health.CredentialsRejected, pull, "accountkey:")},
		{"list", 403, "AuthorizationFailure", badSignature, definite(health.CredentialsRejected, pull, "accountkey:")},
		{"list", 403, "AuthorizationFailure", "This request is not authorized to perform this operation.", definite(health.AccessDenied, pull, "firewall")},
		{"list", 403, "KeyBasedAuthenticationNotPermitted", "", definite(health.CredentialsRejected, pull, "shared key access")},
		{"list", 403, "AccountIsDisabled", "The specified account is disabled.", definite(health.AccessDenied, pull, "subscription")},
		{"list", 403, "KeyVaultEncryptionKeyNotFound", "", definite(health.AccessDenied, pull, "vault")},
		{"list", 400, "InvalidResourceName", "", definite(health.BucketNotFound, pull, "lower-case")},
		{"list", 404, "ResourceNotFound", "", definite(health.BucketNotFound, pull, "no such account")},
		{"list", 400, "InvalidUri", "", definite(health.WrongAddressing, pull, "without the container")},
		{"list", 400, "AccountRequiresHttps", "", definite(health.TLSMismatch, pull, "https://")},
		{"list", 503, "ServerBusy", "Ingress is over the account limit.", transient(health.StorageError, pull, "ServerBusy")},
		{"list", 500, "OperationTimedOut", "", transient(health.StorageError, pull, "500")},
		{"list", 403, "AuthorizationPermissionMismatch", noPermission, definite(health.AccessDenied, pull, "containers/blobs/read")},
		{"BlockBlob", 403, "AuthorizationPermissionMismatch", noPermission, definite(health.AccessDenied, push, "containers/blobs/write")},
		{"DELETE", 403, "AuthorizationPermissionMismatch", noPermission, definite(health.AccessDenied, push, "containers/blobs/delete")},
		{"BlockBlob", 403, "InsufficientAccountPermissions", "Write operations are not allowed.", definite(health.StorageReadOnly, push, "primary")},
		{"DELETE", 409, "BlobImmutableDueToPolicy", "", definite(health.AccessDenied, push, "immutability policy")},
		{"AppendBlob", 400, "BlobTypeNotSupported", "", definite(health.OperationUnsupported, push, "append blobs")},
		{"appendblock", 412, "AppendPositionConditionNotMet", "", definite(health.StorageError, push, "AppendPositionConditionNotMet")},
		{"copy", 403, "CannotVerifyCopySource", "", definite(health.AccessDenied, push, "source of a copy")},
		{"copy", 501, "NotImplemented", "", definite(health.OperationUnsupported, push, "501")},
		{"signed", 403, "AuthenticationFailed", badSignature, definite(health.RedirectBroken, pull, "redirect.disable")},
	} {
		t.Run(tc.call+" "+tc.code, func(t *testing.T) {
			c := newCloud(t)
			c.refuseAll(tc.call, tc.status, tc.code, tc.message)
			tc.want.Check(t, c.driver(), secrets...)
			if n, left := c.count(tc.call), c.names(); tc.call != "DELETE" && (n != 1 || len(left) != 0) {
				t.Errorf("%s was called %d times and %q remains, want once and nothing", tc.call, n, left)
			}
		})
	}
}

func TestOddReplies(t *testing.T) {
	for name, tc := range map[string]struct {
		intercept func(a *account, call string, w http.ResponseWriter, r *http.Request) bool
		want      verdict
	}{
		"clock skew": {func(_ *account, _ string, w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Date", time.Now().Add(20*time.Minute).UTC().Format(http.TimeFormat))
			refuse(w, 403, "AuthenticationFailed", badSignature)
			return true
		}, definite(health.ClockSkew, pull, "20m0s behind")},

		"some other XML service": {func(_ *account, _ string, w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Content-Type", "application/xml")
			_, _ = w.Write([]byte("<ListBucketResult></ListBucketResult>"))
			return true
		}, definite(health.EndpointNotStorage, pull, "application/xml")},

		"no code in reply to HEAD": {func(a *account, call string, w http.ResponseWriter, r *http.Request) bool {
			_, name := locate(r.URL)
			absent := call == http.MethodHead && a.blobs[name] == nil
			if absent {
				w.WriteHeader(http.StatusNotFound)
			}
			return absent
		}, verdict{}},

		"hierarchical namespace": {func(a *account, call string, w http.ResponseWriter, r *http.Request) bool {
			_, name := locate(r.URL)
			full := call == http.MethodDelete && a.blobs[name+"/marker"] != nil
			if full {
				refuse(w, 409, "DirectoryIsNotEmpty", "This operation is not permitted on a non-empty directory.")
			}
			return full
		}, definite(health.OperationUnsupported, push, "Data Lake")},

		"failed copy": {func(_ *account, call string, w http.ResponseWriter, _ *http.Request) bool {
			if call == "copy" {
				w.Header().Set("x-ms-copy-status", "failed")
				w.WriteHeader(http.StatusAccepted)
			}
			return call == "copy"
		}, definite(health.StorageError, push, "failed")},

		"damaged copy": {func(a *account, call string, _ http.ResponseWriter, r *http.Request) bool {
			if _, name := locate(r.URL); call == http.MethodGet && strings.HasSuffix(name, "/moved") {
				a.blobs[name].data = []byte("other")
			}
			return false
		}, definite(health.DataCorrupt, push, "differs")},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			c.intercept = func(call string, w http.ResponseWriter, r *http.Request) bool {
				return tc.intercept(c.account, call, w, r)
			}
			tc.want.Check(t, c.driver(), secrets...)
			if left := c.names(); len(left) != 0 {
				t.Errorf("%q remains", left)
			}
		})
	}
}
