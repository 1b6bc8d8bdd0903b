package gcs

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
)

func oauthError(code, description string) string {
	return `{"error": "` + code + `", "error_description": "` + description + `"}`
}

// federated is an external_account file, which acts as a service account or as itself.
func (c *cloud) federated(impersonate bool) []byte {
	subject := filepath.Join(c.t.TempDir(), "token")
	if err := os.WriteFile(subject, []byte("subject"), 0o600); err != nil {
		c.t.Fatal(err)
	}
	fields := map[string]any{
		"type": "external_account", "audience": "pool", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url": c.tokens.URL + "/token", "credential_source": map[string]string{"file": subject},
	}
	if impersonate {
		fields["service_account_impersonation_url"] = c.tokens.URL + "/v1/projects/-/serviceAccounts/" + testAccount + ":generateAccessToken"
	}
	return c.file(fields)
}

func TestIdentities(t *testing.T) {
	key := func(c *cloud) []byte { return c.serviceAccount(testKey()) }
	brokenKey := func(c *cloud) []byte { return c.serviceAccount(strings.ReplaceAll(testKey(), "\n", " ")) }
	metadata := func(*cloud) []byte { return nil }
	federated := func(c *cloud) []byte { return c.federated(false) }
	impersonating := func(c *cloud) []byte { return c.federated(true) }
	iamError := func(message, reason string) string {
		return `{"error": {"code": 403, "message": "` + message + `", "status": "PERMISSION_DENIED", "details": [{"reason": "` + reason + `"}]}}`
	}
	for _, tc := range []struct {
		name        string
		credentials func(*cloud) []byte
		call        string
		status      int
		body        string
		signings    int
		want        verdict
	}{
		{name: "key", credentials: key},
		{name: "metadata", credentials: metadata, signings: 1},
		{name: "impersonation", credentials: impersonating, signings: 1},
		{name: "key without line breaks", credentials: brokenKey, want: definite(health.CredentialsRejected, pull, "line breaks")},
		{"deleted key", key, "token", 400, oauthError("invalid_grant", "Invalid JWT Signature."), 0,
			definite(health.CredentialsRejected, pull, "Invalid JWT Signature")},
		{"deleted account", key, "token", 400, oauthError("invalid_grant", "Invalid grant: account not found"), 0,
			definite(health.CredentialsRejected, pull, testAccount)},
		{"token service down", key, "token", 503, "", 0, transient(health.StorageError, pull, "503")},
		{"no token in the reply", key, "token", 200, "{}", 0, definite(health.CredentialsRejected, pull, "no access token")},
		{"stale subject token", federated, "token", 400, oauthError("invalid_grant", "ID Token issued at 1700000000 is stale to sign-in."), 0,
			definite(health.CredentialsExpired, pull, "stale")},
		{"unbound workload", impersonating, "generateAccessToken", 403,
			iamError("Permission 'iam.serviceAccounts.getAccessToken' denied on resource (or it may not exist).", "IAM_PERMISSION_DENIED"), 0,
			definite(health.AccessDenied, pull, "missing: iam.serviceAccounts.getAccessToken")},
		{"machine without an account", metadata, "token", 404, "Not Found", 0, definite(health.CredentialsMissing, pull, "attach a service account")},
		{"metadata server starting", metadata, "token", 500, "Unable to sync", 0, transient(health.StorageError, pull, "500")},
		{"no signer", federated, "email", 404, "Not Found", 0, definite(health.RedirectBroken, pull, "cannot sign")},
		{"may not sign", metadata, "signBlob", 403,
			iamError("Permission 'iam.serviceAccounts.signBlob' denied on resource (or it may not exist).", "IAM_PERMISSION_DENIED"), 1,
			definite(health.AccessDenied, pull, "missing: iam.serviceAccounts.signBlob")},
		{"IAM API off", metadata, "signBlob", 403, iamError("IAM Service Account Credentials API has not been used", "SERVICE_DISABLED"), 1,
			definite(health.RedirectBroken, pull, "enable iamcredentials")},
		{"IAM down", metadata, "signBlob", 503, "", 1, transient(health.StorageError, pull, "503")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCloud(t)
			c.options.Credentials, c.options.Redirect = tc.credentials(c), true
			c.refuse(tc.call, tc.status, tc.body)
			tc.want.Check(t, c.driver(), secrets...)
			if tokens, signings := c.count("token"), c.count("signBlob"); tokens > 1 || signings != tc.signings {
				t.Errorf("%d token requests and %d to sign, want at most 1 and %d", tokens, signings, tc.signings)
			}
		})
	}
}

func TestClockSkewNamesTheOffset(t *testing.T) {
	c := newCloud(t)
	c.intercept = func(_ string, w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Date", time.Now().Add(-20*time.Minute).UTC().Format(http.TimeFormat))
		reply(w, 400, oauthError("invalid_grant",
			"Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable timeframe. Check your iat and exp values in the JWT claim."))
		return true
	}
	definite(health.ClockSkew, pull, "which is 20m").Check(t, c.driver(), secrets...)
}

func TestSilentTokenServiceIsTransient(t *testing.T) {
	for name, fromFile := range map[string]bool{"key": true, "metadata": false} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			if !fromFile {
				c.options.Credentials = nil
			}
			release := make(chan struct{})
			c.intercept = func(string, http.ResponseWriter, *http.Request) bool { <-release; return true }
			c.options.Timeout = 200 * time.Millisecond
			transient(health.EndpointTimeout, pull, "no token").Check(t, c.driver(), secrets...)

			close(release)
			c.tokens.Close()
			c.options.Timeout = time.Minute
			transient(health.EndpointUnreachable, pull, "no token").Check(t, c.driver(), secrets...)
		})
	}
}

func TestNoCredentialsAnywhere(t *testing.T) {
	c := newCloud(t)
	c.options.Credentials, c.options.MetadataHost = nil, ""
	d := c.driver()
	d.identity.onGCE = func(context.Context) bool { return false }
	d.identity.metadataClient = &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
		t.Error("a metadata server that is not there was asked")
		return nil, http.ErrNotSupported
	})}
	definite(health.CredentialsMissing, pull, "set keyfile").Check(t, d, secrets...)
}

func TestSovereignAccountSignsItsOwnToken(t *testing.T) {
	c := newCloud(t)
	c.options.Universe = "cloud.example"
	token, err := c.driver().identity.token(t.Context())
	if err != nil || strings.Count(token.AccessToken, ".") != 2 || c.count("token") != 0 {
		t.Errorf("got %v after %d token requests, want a JWT after none", err, c.count("token"))
	}
}

func TestExpiredTokenIsReplaced(t *testing.T) {
	c := newCloud(t)
	c.options.Credentials = nil
	c.refuse("token", 200, `{"access_token": "`+testToken+`", "expires_in": 1}`)
	d := c.driver()
	for range 2 {
		if _, err := d.List(t.Context(), "dir", 1); err != nil {
			t.Fatal(err)
		}
	}
	if n := c.count("token"); n != 2 {
		t.Errorf("%d token requests, want 2", n)
	}
}
