package azurite

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

const (
	storeHost = h.AzureAccount + ".blob.core.windows.net"
	loginHost = "login.microsoftonline.com"
	tenant    = "11111111-1111-1111-1111-111111111111"
)

// cloud returns the variables that put Azurite and a token service at Azure's own host names.
func cloud(t *testing.T) []string {
	hosts := h.Hosts(t, map[string]http.Handler{storeHost: h.Forward(secure(t).URL), loginHost: http.HandlerFunc(login)})
	return append(hosts, "AZURE_AUTHORITY_HOST=https://"+loginHost)
}

// login issues tokens whose claims Azurite checks. It does not check their signatures.
func login(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	base := "https://" + loginHost + "/" + tenant
	switch {
	case strings.HasSuffix(r.URL.Path, "/discovery/instance"):
		fmt.Fprintf(w, `{"tenant_discovery_endpoint": "%s/v2.0/.well-known/openid-configuration", "metadata": []}`, base)
	case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
		fmt.Fprintf(w, `{"issuer": "%s/v2.0", "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token"}`, base)
	default:
		now := time.Now().Unix()
		claims := fmt.Sprintf(`{"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/%s/", "tid": "%[1]s", "oid": "%[1]s",
			"iat": %d, "nbf": %[2]d, "exp": %d}`, tenant, now-60, now+3600)
		encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
		fmt.Fprintf(w, `{"token_type": "Bearer", "expires_in": 3600, "access_token": "%s.%s.c2ln"}`, encode(`{"alg":"RS256","typ":"JWT"}`), encode(claims))
	}
}

func config(t *testing.T, container, more string) string {
	return h.Config(t, fmt.Sprintf("storage:\n  azure: {accountname: %s, container: %s, %s}", h.AzureAccount, container, more))
}

func TestGateAtAzuresOwnHosts(t *testing.T) {
	const key = "accountkey: " + h.AzureKey
	for name, tc := range map[string]struct {
		registry, params string
		env              []string
	}{
		"shared key on 2.8": {"distribution:2.8", key, nil},
		"shared key on 3.0": {"distribution:3.0", key + ", credentials: {type: shared_key}", nil},
		"client secret":     {"distribution:3.1", "credentials: {type: client_secret, clientid: id, secret: a-client-secret, tenantid: " + tenant + "}", nil},
		"default credentials": {"distribution:3.1", "credentials: {type: default_credentials}",
			[]string{"AZURE_TENANT_ID=" + tenant, "AZURE_CLIENT_ID=id", "AZURE_CLIENT_SECRET=a-client-secret"}},
	} {
		t.Run(name, func(t *testing.T) {
			container := secure(t).Container(t)
			report := h.Check(t, h.Cmd{Args: []string{"--registry", tc.registry, config(t, container, tc.params)}, Env: append(cloud(t), tc.env...)})
			redirected := false
			for _, step := range report.Steps {
				redirected = redirected || step.Name == "redirect"
			}
			if left := secure(t).Objects(t, container); !report.OK || len(report.Findings) != 0 || !redirected || len(left) != 0 {
				t.Errorf("want a clean pass with a redirect; %q remains after:\n%s", left, report.Stdout)
			}
		})
	}
}

func TestImagesUnderTheLeadingSlash(t *testing.T) {
	container := secure(t).Container(t)
	for key, content := range h.Layout(h.Image(100), "app", "v1") {
		secure(t).Put(t, container, "/"+key, content)
	}
	file := config(t, container, "accountkey: "+h.AzureKey+", credentials: {type: shared_key}")
	if report := h.Check(t, h.Cmd{Args: []string{"--registry", "distribution:2.8", "--expect-images", file}, Env: cloud(t)}); !report.OK {
		t.Errorf("2.8 does not see its images:\n%s", report.Stdout)
	}
	report := h.Check(t, h.Cmd{Args: []string{file}, Env: cloud(t)})
	if f, _ := report.Findings.Find("images_missing"); report.Exit != 1 || !strings.Contains(f.Message, `"/docker/registry/v2"`) {
		t.Errorf("3.1 does not say where the images are:\n%s", report.Stdout)
	}
}
