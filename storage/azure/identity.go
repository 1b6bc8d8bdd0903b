package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

func (d *driver) signIn(client *service.ClientOptions, tokens *http.Client) (*service.Client, error) {
	o := d.options
	if o.Credentials == SharedKey {
		key, err := service.NewSharedKeyCredential(o.AccountName, o.AccountKey)
		if err != nil {
			return nil, d.fault(health.ConfigInvalid, "accountkey", "accountkey is not base64",
				"give the access key as Azure shows it, not a connection string or a SAS token")
		}
		return service.NewClientWithSharedKeyCredential(o.ServiceURL, key, client)
	}

	options := azcore.ClientOptions{Transport: tokenTransport{tokens}, Retry: policy.RetryOptions{MaxRetries: -1}}
	var source azcore.TokenCredential
	var err error
	if o.Credentials == ClientSecret {
		source, err = azidentity.NewClientSecretCredential(o.TenantID, o.ClientID, o.Secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	} else {
		source, err = azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options})
	}
	if err != nil {
		setting := "credentials.type"
		if strings.Contains(err.Error(), "invalid tenantID") {
			setting = "credentials.tenantid"
		}
		return nil, d.fault(health.ConfigInvalid, setting, "the credentials are refused: "+storehttp.Clean(err.Error()),
			"correct them, and any AZURE_* variable")
	}
	return service.NewClient(o.ServiceURL, identity{d, source}, client)
}

// attempt is the last exchange on the way to a token. The SDK flattens a failure to text.
type attempt struct {
	err    error
	status int
	// description is the service's reason for a refusal.
	description string
}

type attemptKey struct{}

// tokenTransport keeps each exchange in the attempt that the request's context holds.
type tokenTransport struct {
	client *http.Client
}

func (t tokenTransport) Do(req *http.Request) (*http.Response, error) {
	last, ok := req.Context().Value(attemptKey{}).(*attempt)
	if !ok {
		last = &attempt{}
	}
	resp, err := t.client.Do(req)
	if *last = (attempt{err: err}); err != nil || resp.StatusCode/100 == 2 {
		return resp, err
	}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(text))
	var reply struct {
		Description string `json:"error_description"`
		Message     string
	}
	_ = json.Unmarshal(text, &reply)
	description, _, _ := strings.Cut(cmp.Or(reply.Description, reply.Message), "Trace ID")
	last.status, last.description = resp.StatusCode, storehttp.Clean(description)
	return resp, nil
}

// identity is a source of tokens whose errors are faults.
type identity struct {
	driver *driver
	source azcore.TokenCredential
}

func (id identity) GetToken(ctx context.Context, o policy.TokenRequestOptions) (azcore.AccessToken, error) {
	var last attempt
	token, err := id.source.GetToken(context.WithValue(ctx, attemptKey{}, &last), o)
	if err != nil {
		return token, id.driver.explainToken(last, err)
	}
	return token, nil
}

var entraCode = regexp.MustCompile(`AADSTS(\d+)`)

func (d *driver) explainToken(last attempt, err error) *storage.Fault {
	// Default credentials come from variables or the platform, so no one parameter is at fault.
	setting := func(name string) string {
		if d.options.Credentials == ClientSecret {
			return "credentials." + name
		}
		return "credentials.type"
	}
	silence := storehttp.Classify(last.err)
	if _, tried := errors.AsType[*azidentity.AuthenticationFailedError](err); !tried && d.options.Credentials == DefaultCredentials {
		f := d.fault(health.CredentialsMissing, "credentials.type",
			"no default credentials: no AZURE_* variables, workload identity or managed identity",
			"label the pod azure.workload.identity/use: \"true\" and annotate its service account, or use a client secret")
		// A managed identity service that is slow looks like none.
		f.Transient = silence != nil && silence.Code == health.EndpointTimeout
		return f
	}
	if silence != nil {
		f := d.fault(silence.Code, setting("type"), "no token: "+silence.Message,
			"check the network path to the token service, and HTTPS_PROXY if one is needed")
		f.Transient = silence.Transient
		return f
	}

	message := "no token: " + last.description
	switch {
	case last.status == 0:
		message = "no token: " + storehttp.Clean(err.Error())
	case last.description == "":
		message = fmt.Sprintf("no token: the token service answered %d", last.status)
	}
	code := ""
	if match := entraCode.FindStringSubmatch(last.description); match != nil {
		code = match[1]
	}
	switch {
	case last.status >= 500, last.status == http.StatusTooManyRequests, last.status == http.StatusRequestTimeout, last.status == http.StatusGone:
		f := d.fault(health.StorageError, setting("type"), message, "wait for the token service to recover")
		f.Transient = true
		return f
	case code == "7000222":
		return d.fault(health.CredentialsExpired, setting("secret"), "the client secret has expired", "create a new secret for the application")
	case code == "700024":
		return d.fault(health.CredentialsExpired, setting("secret"), "the federated token is not within its time range",
			"check that its file is renewed, and the node's clock")
	case code == "7000215":
		return d.fault(health.CredentialsRejected, setting("secret"), "the token service refuses the client secret", "give the secret's value, not its ID")
	case code == "700016":
		return d.fault(health.CredentialsRejected, setting("clientid"), message, "give the application's client ID, and the tenant that holds it")
	case code == "90002", code == "900023":
		return d.fault(health.CredentialsRejected, setting("tenantid"), message, "give the directory's tenant ID")
	case code == "70021", code == "700211", code == "700213":
		return d.fault(health.CredentialsRejected, setting("type"), message, "add a federated credential for this cluster and service account")
	default:
		return d.fault(health.CredentialsRejected, setting("type"), message, "correct the credentials, and check that the identity is enabled")
	}
}
