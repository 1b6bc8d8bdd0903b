package s3

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
)

const webToken = "a-signed-web-token"

func file(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func stub(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func keysAsJSON(key string) string {
	return fmt.Sprintf(`{"Code":"Success","Version":1,"AccessKeyId":%q,"SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}`, key)
}

// securityTokenService gives the key WEB for the web token, and ASSUMED to the holder of the key FILE.
func securityTokenService(w http.ResponseWriter, r *http.Request) {
	key := "WEB"
	if strings.Contains(r.Header.Get("Authorization"), "Credential=FILE/") {
		key = "ASSUMED"
	} else if r.FormValue("WebIdentityToken") != webToken {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[2]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
		<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, r.FormValue("Action"), key)
}

func metadataService(demandsToken bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			reply(200, "token", "X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")(w, r)
		case demandsToken && r.Header.Get("X-Aws-Ec2-Metadata-Token") != "token":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/node"):
			fmt.Fprint(w, keysAsJSON("INSTANCE"))
		default:
			fmt.Fprint(w, "node")
		}
	}
}

func keyless(rules Rules, endpoint string, variables ...string) Options {
	o := testOptions(endpoint)
	o.Rules, o.AccessKey, o.SecretKey, o.Getenv = rules, "", "", environment(variables...)
	return o
}

func TestCredentialOrder(t *testing.T) {
	sts := stub(t, securityTokenService)
	sources := []struct {
		key, name string
		variables []string
	}{
		{"ENV", "AWS_ACCESS_KEY_ID", []string{"AWS_ACCESS_KEY_ID=ENV", "AWS_SECRET_ACCESS_KEY=s"}},
		{"WEB", "web identity", []string{"AWS_WEB_IDENTITY_TOKEN_FILE=" + file(t, webToken), "AWS_ROLE_ARN=role", "AWS_ENDPOINT_URL_STS=" + sts}},
		{"FILE", `profile "default"`, []string{"AWS_SHARED_CREDENTIALS_FILE=" + file(t, "[default]\naws_access_key_id=FILE\naws_secret_access_key=s")}},
		{"CONFIG", `profile "default"`, []string{"AWS_CONFIG_FILE=" + file(t, "[default]\naws_access_key_id=CONFIG\naws_secret_access_key=s")}},
		{"CONTAINER", "container", []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + stub(t, reply(200, keysAsJSON("CONTAINER")))}},
		{"INSTANCE", "instance role", []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + stub(t, metadataService(false))}},
	}
	// Each column has one source fewer than the one before.
	for rules, want := range map[Rules]string{
		rules28:    "ENV FILE FILE INSTANCE INSTANCE INSTANCE",
		rules3:     "ENV WEB FILE CONTAINER CONTAINER INSTANCE",
		rulesSDKv2: "ENV WEB FILE CONFIG CONTAINER INSTANCE",
	} {
		var got []string
		for first := range sources {
			var variables []string
			for _, source := range sources[first:] {
				variables = append(variables, source.variables...)
			}
			d := mustNew(t, keyless(rules, sts, variables...))
			keys, err := d.identity.retrieve(t.Context())
			if err != nil {
				t.Fatalf("%+v from %s on: %v", rules, sources[first].key, err)
			}
			got = append(got, keys.AccessKeyID)
			for _, source := range sources {
				if source.key == keys.AccessKeyID && !strings.Contains(d.CredentialSource(), source.name) {
					t.Errorf("the key %s is said to come from %s", source.key, d.CredentialSource())
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v: got %s, want %s", rules, got, want)
		}
	}
}

func TestCredentialSources(t *testing.T) {
	sts := stub(t, securityTokenService)
	profiles := "AWS_SHARED_CREDENTIALS_FILE=" + file(t, "[base]\naws_access_key_id=FILE\naws_secret_access_key=s\n"+
		"[role]\nrole_arn=role\nsource_profile=base\n[process]\ncredential_process=cat "+file(t, keysAsJSON("PROCESS"))+"\n")
	guarded := stub(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, keysAsJSON(r.Header.Get("Authorization"))) })
	for want, variables := range map[string][]string{
		"OLD":      {"AWS_ACCESS_KEY=OLD", "AWS_SECRET_KEY=s"},
		"FILE":     {"AWS_ACCESS_KEY_ID=without-a-secret", profiles, "AWS_PROFILE=base"},
		"ASSUMED":  {profiles, "AWS_PROFILE=role", "AWS_SDK_LOAD_CONFIG=1"},
		"PROCESS":  {profiles, "AWS_PROFILE=process"},
		"POD":      {"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + guarded, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + file(t, "POD")},
		"INSTANCE": {profiles, "AWS_PROFILE=role", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + stub(t, metadataService(true))},
	} {
		if keys, err := mustNew(t, keyless(rules3, sts, variables...)).identity.retrieve(t.Context()); keys.AccessKeyID != want {
			t.Errorf("got %q, %v; want %s", keys.AccessKeyID, err, want)
		}
	}
	o := testOptions(sts)
	o.Getenv = environment("AWS_ACCESS_KEY_ID=ENV", "AWS_SECRET_ACCESS_KEY=s", "AWS_SESSION_TOKEN=t")
	if keys, _ := mustNew(t, o).identity.retrieve(t.Context()); keys.AccessKeyID != testKey || keys.SessionToken != "" {
		t.Errorf("the config's keys must win, and take no token: got %+v", keys)
	}
}

func TestCredentialFaults(t *testing.T) {
	gone := httptest.NewServer(http.NotFoundHandler())
	gone.Close()
	web := []string{"AWS_WEB_IDENTITY_TOKEN_FILE=" + file(t, webToken), "AWS_ROLE_ARN=role"}
	stsRefuses := func(status int, code string) string {
		return stub(t, reply(status, "<ErrorResponse><Error><Code>"+code+"</Code><Message>"+webToken+"</Message></Error></ErrorResponse>"))
	}
	instance := func(url string) []string { return []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + url} }
	container := func(url string) []string { return []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + url} }
	for _, c := range []struct {
		name         string
		rules        Rules
		endpoint     string
		variables    []string
		want, phrase string
	}{
		{"none at all", rules3, gone.URL, nil, "credentials_missing pull accesskey", "AWS_EC2_METADATA_DISABLED"},
		{"no metadata service", rules3, gone.URL, instance(gone.URL), "credentials_missing pull accesskey transient", "instance role"},
		{"no instance role", rules3, gone.URL, instance(stub(t, http.NotFound)), "credentials_missing pull accesskey", "404"},
		{"IMDSv2 on 2.8", rules28, gone.URL, instance(stub(t, metadataService(true))), "credentials_missing pull accesskey", "only IMDSv1"},
		{"container service down", rules3, gone.URL, container(gone.URL), "credentials_missing pull transient", "AWS_CONTAINER_CREDENTIALS_FULL_URI"},
		{"container service overloaded", rules3, gone.URL, container(stub(t, reply(503, ""))), "credentials_missing pull transient", "503"},
		{"container service refuses", rules3, gone.URL, container(stub(t, reply(403, ""))), "credentials_rejected pull", "403"},
		{"container service gives a page", rules3, gone.URL, container(stub(t, reply(200, "<html>"))), "credentials_missing pull", "holds none"},
		{"container service at a refused address", rules3, gone.URL, container("http://"), "credentials_missing pull", "refuses the address"},
		{"STS down", rules3, gone.URL, web, "credentials_missing pull transient", "web identity"},
		{"STS cannot reach the issuer", rules3, stsRefuses(400, "IDPCommunicationError"), web, "credentials_missing pull transient", "IDPCommunicationError"},
		{"STS refuses", rules3, stsRefuses(403, "AccessDenied"), web, "credentials_rejected pull", "to `regionendpoint` too"},
		{"web token expired", rules3, stsRefuses(400, "ExpiredTokenException"), web, "credentials_expired pull", "renew"},
		{"web token not mounted", rules3, gone.URL, append(slices.Clone(web), "AWS_WEB_IDENTITY_TOKEN_FILE=/absent"), "credentials_missing pull", "/absent"},
		{"process prints a secret", rules3, gone.URL, []string{"AWS_SHARED_CREDENTIALS_FILE=" + file(t, "[default]\ncredential_process=echo "+testSecret)},
			"credentials_missing pull", "credential_process"},
	} {
		t.Run(c.name, func(t *testing.T) {
			findings := rehearse(t, keyless(c.rules, c.endpoint, c.variables...)).Findings
			wantOnly(t, findings, c.want, c.phrase)
			if strings.Contains(findings[0].Message, webToken) {
				t.Errorf("%q shows the token", findings[0].Message)
			}
		})
	}
}

func TestACredentialServiceThatHangsIsTransient(t *testing.T) {
	hangs := stub(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	o := keyless(rules3, newFakeStore(t).url, "AWS_CONTAINER_CREDENTIALS_FULL_URI="+hangs)
	o.Timeout = 50 * time.Millisecond
	wantOnly(t, rehearse(t, o).Findings, "credentials_missing pull transient", "did not answer")
}

func TestIdentitiesThatNewRefuses(t *testing.T) {
	profile := func(text string) []string {
		return []string{"AWS_SDK_LOAD_CONFIG=true", "AWS_CONFIG_FILE=" + file(t, text)}
	}
	for _, c := range []struct {
		variables []string
		want      health.Code
	}{
		{[]string{"AWS_WEB_IDENTITY_TOKEN_FILE=/token"}, health.CredentialsMissing},
		{profile("[default]\nrole_arn=role\nsource_profile=absent"), health.CredentialsMissing},
		{profile("[default]\nsso_start_url=u\nsso_region=r\nsso_account_id=1\nsso_role_name=n"), health.NotVerified},
	} {
		_, err := New(keyless(rules3, "http://127.0.0.1:1", c.variables...))
		if got := findingOf(t, err).Code; got != c.want {
			t.Errorf("%q: got %s, want %s", c.variables, got, c.want)
		}
	}
}

func TestTemporaryCredentialsAreKeptButFailuresAreNot(t *testing.T) {
	var asked atomic.Int32
	service := stub(t, func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, keysAsJSON("CONTAINER"))
	})
	f := newFakeStore(t)
	d := mustNew(t, keyless(rules3, f.url, "AWS_CONTAINER_CREDENTIALS_FULL_URI="+service))
	if _, err := d.List(t.Context(), "dir", 1); brief(findingOf(t, err)) != "credentials_missing transient" {
		t.Errorf("while the service is down, got %v", err)
	}
	for range 3 {
		if _, err := d.List(t.Context(), "dir", 1); err != nil {
			t.Fatal(err)
		}
	}
	if token := f.seen()[0].Header.Get("X-Amz-Security-Token"); asked.Load() != 2 || token != "t" {
		t.Errorf("the service was asked %d times, and the store got the token %q", asked.Load(), token)
	}
}
