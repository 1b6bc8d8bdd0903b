package preflight

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/registrygate/registry-gate/internal/dialect"
)

const (
	azureTestAccount = "accountname: account, accountkey: hiddenKY, container: registry"
	azureTestShared  = azureTestAccount + ", credentials: {type: shared_key}"
)

func TestAzureParameters(t *testing.T) {
	v28, v30, v31, gitLab := dialect.V28, dialect.V30, dialect.V31, dialect.GitLab
	const keyless = "accountname: account, container: registry"
	for _, tc := range []struct {
		dialect        *dialect.Dialect
		driver, params string
		usable         bool
		want           string
	}{
		{v31, "azure", azureTestShared + ", realm: ~, skipverify: true, max_retries: 2.0, retry_delay: 1s, rootdirectory: ~", true, ""},
		{v31, "azure", "AccountName: a, ACCOUNTKEY: hiddenKY, Container: c, Credentials: {Type: shared_key}", true, ""},
		{v31, "azure", azureTestShared + ", Container: other", true, "config_ignored none Container"},
		{v31, "azure", azureTestAccount, true, "config_invalid pull credentials.type"},
		{v31, "azure", keyless, false, "config_invalid pull credentials.type"},
		{v31, "azure", azureTestAccount + ", credentials: {type: SHARED_KEY}", true, "config_invalid pull credentials.type"},
		{v31, "azure", azureTestAccount + ", credentials: shared_key", true, "config_invalid pull credentials,config_invalid pull credentials.type"},
		{v31, "azure", keyless + ", credentials: {type: shared_key}", false, "credentials_missing pull accountkey"},
		{v31, "azure", keyless + ", accountkey: hidden!, credentials: {type: shared_key}", false, "config_invalid pull accountkey"},
		{v31, "azure", "accountkey: hiddenKY, credentials: {type: shared_key}", false, "config_invalid pull container,config_invalid pull accountname"},
		{v31, "azure", "accountname: a, accountkey: hiddenKY, container: 123, credentials: {type: shared_key}", true, "config_invalid pull container"},
		{v31, "azure", azureTestShared + `, skipverify: "true"`, true, "config_invalid pull skipverify"},
		{v31, "azure", azureTestShared + `, max_retries: "3"`, true, "config_invalid pull max_retries"},
		{v31, "azure", azureTestShared + ", retry_delay: 100", true, "config_invalid pull retry_delay"},
		{v31, "azure", azureTestShared + ", retry_delay: soon", true, "config_invalid pull retry_delay"},
		{v31, "azure", azureTestShared + `, realm: ""`, false, "config_invalid pull realm"},
		{v31, "azure", azureTestShared + ", serviceurl: localhost", false, "config_invalid pull serviceurl"},
		{v31, "azure", azureTestShared + ", connectionstring: hidden", true, "config_ignored none connectionstring"},
		{v31, "azure", azureTestShared + ", legacyrootprefix: true", true, "config_ignored none legacyrootprefix"},
		{v31, "azure", keyless + ", credentials: {type: client_secret, tenantid: t, clientid: c, secret: hidden}", true, ""},
		{v31, "azure", keyless + ", credentials: {tenantid: t, clientid: c, secret: hidden}", true, "config_invalid pull credentials.type"},
		{v31, "azure", keyless + ", credentials: {type: client_secret, tenant_id: t, clientid: c, secret: hidden}", false,
			"config_ignored none credentials.tenant_id,config_invalid pull credentials.tenantid"},
		{v31, "azure", keyless + ", credentials: {type: default_credentials}", true, ""},
		{v30, "azure", keyless + ", credentials: {type: default_credentials}", false, "credentials_missing pull credentials.type"},
		{v30, "azure", azureTestAccount + ", credentials: {type: default_credentials}", true, "config_ignored none credentials.type"},

		{v28, "azure", "accountname: account, accountkey: hiddenKY, container: 123", true, ""},
		{v28, "azure", keyless, false, "config_invalid pull accountkey"},
		{v28, "azure", "accountname: My-Account, accountkey: hiddenKY, container: c", false, "config_invalid pull accountname"},
		{v28, "azure", "AccountName: account, accountkey: hiddenKY, container: c", false, "config_ignored none AccountName,config_invalid pull accountname"},
		{v28, "azure", azureTestAccount + ", realm: ~", true, "config_invalid pull realm"},
		{v28, "azure", azureTestShared + ", serviceurl: x, rootdirectory: r", true,
			"config_ignored none credentials,config_ignored none rootdirectory,config_ignored none serviceurl"},

		{gitLab, "azure_v2", azureTestAccount + ", max_retries: 3, api_pool_max_interval: 1s, debug_log: false", true, ""},
		{gitLab, "azure_v2", azureTestAccount + ", api_pool_max_interval: 1", true, "config_invalid pull api_pool_max_interval"},
		{gitLab, "azure_v2", "container: c, serviceurl: 'https://localhost', credentials_type: client_secret, tenant_id: t, client_id: c, secret: hidden", true, ""},
		{gitLab, "azure_v2", keyless + ", credentials_type: client_secret, tenant_id: t, client_id: c", false, "config_invalid pull secret"},
		{gitLab, "azure_v2", azureTestAccount + ", credentials_type: key", true, "config_invalid pull credentials_type"},
		{gitLab, "azure", azureTestAccount + ", credentials_type: client_secret", true, "config_ignored none credentials_type"},
		{gitLab, "azure", azureTestAccount + ", legacyrootprefix: false, trimlegacyrootprefix: false", true, "config_invalid pull trimlegacyrootprefix"},
		{gitLab, "azure", azureTestAccount + ", legacyrootprefix: maybe", true, "config_invalid pull legacyrootprefix"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			t.Log(tc.dialect.Name, tc.params)
			s, findings := openAzure(t.Context(), cloudInput(t, cloudConfig(t, tc.dialect, tc.driver, tc.params)))
			wantCloudFindings(t, findings, tc.driver, strings.FieldsFunc(tc.want, func(r rune) bool { return r == ',' })...)
			if (s != nil) != tc.usable {
				t.Errorf("there is a store: %t, want %t", s != nil, tc.usable)
			}
		})
	}
}

func TestAzureVersionsDiffer(t *testing.T) {
	const everything = azureTestShared + ", serviceurl: 'https://localhost', realm: cloud.example, rootdirectory: r"
	for _, tc := range []struct {
		dialect              *dialect.Dialect
		driver, params, want string
	}{
		{dialect.V28, "azure", everything, "https://account.blob.cloud.example [/] other [r] legacy creates polls=10"},
		{dialect.V30, "azure", everything, "https://localhost [r] other [/] appends polls=4"},
		{dialect.V31, "azure", azureTestShared + ", max_retries: -1", "https://account.blob.core.windows.net [] other [/] polls=0"},
		{dialect.GitLab, "azure", everything, "https://account.blob.cloud.example [r] other [/r] legacy creates polls=10"},
		{dialect.GitLab, "azure_v2", everything + ", legacyrootprefix: true", "https://localhost [/r] other [r] polls=10"},
		{dialect.GitLab, "azure_v2", everything + `, trimlegacyrootprefix: "false"`, "https://localhost [/r] other [r] polls=10"},
		{dialect.GitLab, "azure_v2", everything + ", legacyrootprefix: false, trimlegacyrootprefix: true", "https://localhost [r] other [/r] polls=10"},
	} {
		in := cloudInput(t, cloudConfig(t, tc.dialect, tc.driver, tc.params))
		p := readAzureParams(in)
		o := p.options(in)
		other, _ := p.otherPrefix(o)
		when := func(on bool, word string) string { return map[bool]string{true: word}[on] }
		got := fmt.Sprintf("%s [%s] other [%s] %spolls=%d", o.ServiceURL, when(o.LeadingSlash, "/")+o.Root, when(other.LeadingSlash, "/")+other.Root,
			when(o.Legacy, "legacy ")+when(o.AppendSmallWrites, "appends ")+when(o.CreatesContainer, "creates "), o.CopyPolls)
		if got != tc.want {
			t.Errorf("%s %s with %q:\n got %s\nwant %s", tc.dialect.Name, tc.driver, tc.params, got, tc.want)
		}
	}
}

func TestAzureConfigOf28On31ReportsTheTypeAndTheHiddenImages(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/xml")
		switch query := r.URL.Query(); {
		case query.Get("prefix") == "/docker/registry/v2/blobs/":
			fmt.Fprint(w, "<EnumerationResults><Blobs><Blob><Name>/docker/registry/v2/blobs/sha256/ab/ab/data</Name>"+
				"<Properties><Content-Length>1</Content-Length></Properties></Blob></Blobs></EnumerationResults>")
		case query.Has("prefix"):
			fmt.Fprint(w, "<EnumerationResults><Blobs/></EnumerationResults>")
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	findings := verifyCloud(t, cloudConfig(t, dialect.V31, "azure", azureTestAccount+", serviceurl: '"+server.URL+"'",
		"REGISTRY_STORAGE_REDIRECT_DISABLE=true", `REGISTRY_STORAGE_MAINTENANCE={"readonly": {"enabled": true}}`))
	wantCloudFindings(t, findings, "azure", "config_invalid pull credentials.type", "images_missing pull container")
}
