package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/registrygate/registry-gate/health"
)

const (
	testSecret = "the-client-secret"
	testToken  = "eyJ.secret-token"
)

// entra is a token service on loopback. Its tenant is adfs, the one kind that the SDK does not look up at Microsoft.
type entra struct {
	*httptest.Server
	status   int
	body     string
	requests atomic.Int32
}

func (c *cloud) withEntra() *entra {
	e := &entra{status: 200, body: `{"access_token": "` + testToken + `", "token_type": "Bearer", "expires_in": 3600}`}
	e.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "openid-configuration") {
			fmt.Fprintf(w, `{"issuer": "%s/adfs", "authorization_endpoint": "%[1]s/adfs/authorize", "token_endpoint": "%[1]s/adfs/token"}`, e.URL)
			return
		}
		e.requests.Add(1)
		w.WriteHeader(e.status)
		fmt.Fprint(w, e.body)
	}))
	c.t.Cleanup(e.Close)
	c.t.Setenv("AZURE_AUTHORITY_HOST", e.URL)
	c.tokens = e.Client()
	o := &c.options
	o.Credentials, o.TenantID, o.ClientID, o.Secret, o.AccountKey = ClientSecret, "adfs", "client", testSecret, ""
	return e
}

// withDefault selects one source of the default chain, so that no test comes to managed identity.
func (c *cloud) withDefault(source string, variables map[string]string) {
	c.options.Credentials = DefaultCredentials
	c.t.Setenv("AZURE_TOKEN_CREDENTIALS", source)
	for _, name := range []string{"AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE"} {
		c.t.Setenv(name, variables[name])
	}
}

func (c *cloud) withWorkloadIdentity() {
	file := filepath.Join(c.t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("assertion"), 0o600); err != nil {
		c.t.Fatal(err)
	}
	c.withDefault("WorkloadIdentityCredential", map[string]string{
		"AZURE_TENANT_ID": "adfs", "AZURE_CLIENT_ID": "client", "AZURE_FEDERATED_TOKEN_FILE": file,
	})
}

func TestTokenCredentials(t *testing.T) {
	for name, choose := range map[string]func(*cloud){
		"client secret":     func(*cloud) {},
		"workload identity": (*cloud).withWorkloadIdentity,
		"variables": func(c *cloud) {
			c.withDefault("EnvironmentCredential", map[string]string{
				"AZURE_TENANT_ID": "adfs", "AZURE_CLIENT_ID": "client", "AZURE_CLIENT_SECRET": testSecret,
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			e := c.withEntra()
			choose(c)
			c.intercept = func(call string, _ http.ResponseWriter, r *http.Request) bool {
				if signed := call == "signed"; signed == (r.Header.Get("Authorization") == "Bearer "+testToken) || signed != r.URL.Query().Has("skoid") {
					t.Errorf("%s has the wrong credentials: %s %v", call, r.URL, r.Header)
				}
				return false
			}
			verdict{}.Check(t, c.driver())
			if e.requests.Load() != 1 || c.count("userdelegationkey") != 1 || c.count("signed") != 1 {
				t.Errorf("%d token requests and the calls %q; want one token, one key and one signed read", e.requests.Load(), c.calls)
			}
		})
	}
}

func TestTokenServiceReplies(t *testing.T) {
	for _, tc := range []struct {
		status      int
		description string
		federated   bool
		want        verdict
	}{
		{401, "AADSTS7000215: Invalid client secret provided.", false, definite(health.CredentialsRejected, pull, "credentials.secret:")},
		{401, "AADSTS7000222: The provided client secret keys for app 'client' are expired.", false, definite(health.CredentialsExpired, pull, "credentials.secret:")},
		{400, "AADSTS700016: Application with identifier 'client' was not found.", false, definite(health.CredentialsRejected, pull, "credentials.clientid:")},
		{400, "AADSTS90002: Tenant 'adfs' not found.", false, definite(health.CredentialsRejected, pull, "credentials.tenantid:")},
		{400, "AADSTS7000112: Application 'client' is disabled.", false, definite(health.CredentialsRejected, pull, "is disabled")},
		{503, "AADSTS90033: A transient error has occurred.", false, transient(health.StorageError, pull, "AADSTS90033")},
		{401, "AADSTS700213: No matching federated identity record found.", true, definite(health.CredentialsRejected, pull, "add a federated credential")},
		{401, "AADSTS700024: Client assertion is not within its valid time range.", true, definite(health.CredentialsExpired, pull, "credentials.type:")},
	} {
		t.Run(tc.description, func(t *testing.T) {
			c := newCloud(t)
			e := c.withEntra()
			if tc.federated {
				c.withWorkloadIdentity()
			}
			e.status, e.body = tc.status, `{"error": "invalid_client", "error_description": "`+tc.description+` Trace ID: 1 Timestamp: now"}`
			tc.want.Check(t, c.driver(), secrets...)
			if e.requests.Load() != 1 || len(c.calls) != 0 {
				t.Errorf("%d token requests and the calls %q, want one and none", e.requests.Load(), c.calls)
			}
		})
	}
}

func TestSilentTokenServiceIsTransient(t *testing.T) {
	c := newCloud(t)
	c.withEntra().Close()
	transient(health.EndpointUnreachable, pull, "no token").Check(t, c.driver(), secrets...)
}

func TestStoreRefusesTheToken(t *testing.T) {
	c := newCloud(t)
	c.withEntra()
	c.refuseAll("list", 401, "InvalidAuthenticationInfo", "Server failed to authenticate the request.")
	definite(health.CredentialsRejected, pull, "tenant").Check(t, c.driver(), secrets...)

	c.refuseAll("userdelegationkey", 403, "AuthorizationPermissionMismatch", noPermission)
	definite(health.AccessDenied, pull, "generateUserDelegationKey/action").Check(t, c.driver(), secrets...)
	c.options.Redirect = false
	verdict{}.Check(t, c.driver())
}

func TestNoDefaultCredentials(t *testing.T) {
	c := newCloud(t)
	c.withEntra()
	c.withDefault("EnvironmentCredential", nil)
	d := c.driver()
	definite(health.CredentialsMissing, pull, "workload identity").Check(t, d)

	slow := d.(*driver).explainToken(attempt{err: context.DeadlineExceeded}, errors.New("no source is available"))
	if slow.Code != health.CredentialsMissing || !slow.Transient {
		t.Errorf("after a time-out: got %+v, want a transient credentials_missing", slow)
	}
}
