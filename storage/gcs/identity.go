package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/compute/metadata"
	sdk "cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"golang.org/x/sync/singleflight"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const (
	scopeCloudPlatform  = "https://www.googleapis.com/auth/cloud-platform"
	defaultMetadataHost = "169.254.169.254"
	// maxTokenRequests is the longest way to a token: a subject token from AWS (four requests), exchange, impersonation.
	maxTokenRequests = 6
)

// credentialsFile is the part of a credentials file that says who it stands for.
type credentialsFile struct {
	Type             string `json:"type"`
	Email            string `json:"client_email"`
	PrivateKey       string `json:"private_key"`
	ImpersonationURL string `json:"service_account_impersonation_url"`
}

// identity gets and keeps the registry's access token.
type identity struct {
	options        Options
	file           credentialsFile
	scopes         []string
	client         *http.Client
	metadataClient *http.Client
	onGCE          func(context.Context) bool

	fetching singleflight.Group
	current  atomic.Pointer[oauth2.Token]
}

func newIdentity(o Options, h storehttp.Options) (*identity, error) {
	h.OnRequest = nil
	id := &identity{options: o, scopes: []string{sdk.ScopeFullControl}, client: storehttp.Client(h)}
	if !o.LegacyAPI {
		id.scopes = append(id.scopes, scopeCloudPlatform)
	}
	h.NoProxy = true
	id.metadataClient = storehttp.Client(h)
	id.onGCE = metadata.NewWithOptions(&metadata.Options{Client: id.metadataClient}).OnGCEWithContext
	// The decoder's own message may quote the file.
	if o.Credentials != nil && json.Unmarshal(o.Credentials, &id.file) != nil {
		return nil, errors.New("the credentials are not a JSON credentials file")
	}
	return id, nil
}

// account is the service account that the credentials file stands for, if it names one.
func (id *identity) account() string {
	if _, rest, ok := strings.Cut(id.file.ImpersonationURL, "/serviceAccounts/"); ok {
		account, _, _ := strings.Cut(rest, ":")
		return account
	}
	return id.file.Email
}

// String names the identity in messages.
func (id *identity) String() string {
	switch {
	case id.options.Credentials == nil:
		return "the metadata server's service account"
	case id.account() != "":
		return storehttp.Clean(id.account())
	default:
		return "the " + storehttp.Clean(id.file.Type) + " identity"
	}
}

func (id *identity) token(ctx context.Context) (*oauth2.Token, error) {
	if token := id.current.Load(); token.Valid() {
		return token, nil
	}
	// Callers share one fetch, so the one that began it must not be able to cancel it.
	result := id.fetching.DoChan("", func() (any, error) {
		ctx := context.WithoutCancel(ctx)
		if id.options.Timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, maxTokenRequests*id.options.Timeout)
			defer cancel()
		}
		fetch := id.tokenFromFile
		if id.options.Credentials == nil {
			fetch = id.tokenFromMetadata
		}
		token, err := fetch(ctx)
		if err == nil && token.AccessToken == "" {
			err = errors.New("the reply holds no access token")
		}
		if err != nil {
			return nil, id.explain(err)
		}
		id.current.Store(token)
		return token, nil
	})
	select {
	case r := <-result:
		token, _ := r.Val.(*oauth2.Token)
		return token, r.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (id *identity) tokenFromFile(ctx context.Context) (*oauth2.Token, error) {
	if id.options.sovereign() && id.file.Type == string(google.ServiceAccount) {
		// Such clouds have no token service: the account signs its own token.
		source, err := google.JWTAccessTokenSourceWithScope(id.options.Credentials, id.scopes...)
		if err != nil {
			return nil, errBadKey
		}
		return source.Token()
	}

	// The library flattens errors to text and ignores contexts, so its transport keeps the one and adds the other.
	var failure error
	sent := false
	client := &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		sent = true
		var resp *http.Response
		resp, failure = exchange(id.client, req.WithContext(ctx))
		return resp, failure
	})}
	credentials, err := google.CredentialsFromJSONWithType(context.WithValue(ctx, oauth2.HTTPClient, client),
		id.options.Credentials, google.CredentialsType(id.file.Type), id.scopes...)
	if err != nil {
		return nil, err
	}
	token, err := credentials.TokenSource.Token()
	switch {
	case err == nil:
		return token, nil
	case !sent && id.file.Type == string(google.ServiceAccount):
		return nil, errBadKey
	default:
		return nil, cmp.Or(failure, err)
	}
}

func (id *identity) tokenFromMetadata(ctx context.Context) (*oauth2.Token, error) {
	body, err := id.askMetadata(ctx, "token?scopes="+url.QueryEscape(strings.Join(id.scopes, ",")))
	if err != nil {
		return nil, err
	}
	var token oauth2.Token
	if json.Unmarshal(body, &token) != nil {
		return nil, errors.New("the metadata server's reply is not a token")
	}
	token.Expiry = time.Now().Add(time.Duration(token.ExpiresIn) * time.Second)
	return &token, nil
}

// askMetadata reads a fact about the default service account. The library's client would retry for seconds.
func (id *identity) askMetadata(ctx context.Context, fact string) ([]byte, error) {
	// A server that has given a token before is down, not absent.
	if id.options.MetadataHost == "" && id.current.Load() == nil && !id.onGCE(ctx) {
		return nil, errNoMetadata
	}
	target := "http://" + cmp.Or(id.options.MetadataHost, defaultMetadataHost) +
		"/computeMetadata/v1/instance/service-accounts/default/" + fact
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Metadata-Flavor", "Google")
	resp, err := exchange(id.metadataClient, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(io.LimitReader(resp.Body, maxReply))
}

var (
	errNoMetadata = errors.New("no metadata server")
	errBadKey     = errors.New("private_key is not an RSA key in PEM form")
)

// explain sorts a failure to get a token.
func (id *identity) explain(err error) *storage.Fault {
	setting := id.options.CredentialsSetting
	r, refused := errors.AsType[*refusal](err)
	switch {
	case errors.Is(err, errNoMetadata):
		return fault(health.CredentialsMissing, "keyfile",
			"no credentials: no keyfile, no credentials, no GOOGLE_APPLICATION_CREDENTIALS and no metadata server",
			"set keyfile to a service account's JSON key, or give the pod a workload identity")
	case errors.Is(err, errBadKey):
		return fault(health.CredentialsRejected, setting, fmt.Sprintf("the key of %s is unusable: %v", id, err),
			"use the key as it was downloaded, with its line breaks")
	case !refused:
		if f := storehttp.Classify(err); f != nil {
			f.Message, f.Setting = fmt.Sprintf("no token for %s: %s", id, f.Message), setting
			f.Fix = "check the network path to the token service, and HTTPS_PROXY if one is needed"
			return f
		}
		return fault(health.CredentialsRejected, setting, fmt.Sprintf("no token for %s: %s", id, storehttp.Clean(err.Error())),
			"correct the credentials, and mount any file that they name")
	}

	message := fmt.Sprintf("no token for %s: %s", id, r.words())
	switch {
	case r.status >= 500 || r.status == http.StatusTooManyRequests || r.status == http.StatusRequestTimeout:
		f := fault(health.StorageError, setting, fmt.Sprintf("%s (HTTP %d)", message, r.status), "wait for the token service to recover")
		f.Transient = true
		return f
	case r.status == http.StatusNotFound && id.options.Credentials == nil:
		return fault(health.CredentialsMissing, "keyfile", "the metadata server has no service account for this workload: "+r.words(),
			"attach a service account to the machine or the pod, or set keyfile")
	case r.says("reasonable timeframe", "in the future", "used too early"):
		return fault(health.ClockSkew, "", "the token service refuses this machine's time"+offset(r.header), "set the node's clock")
	case r.says("expired", "is stale", "invalid_rapt"):
		return fault(health.CredentialsExpired, setting, message, "renew the credentials")
	case r.status == http.StatusForbidden && r.says("getaccesstoken"):
		f := fault(health.AccessDenied, setting, "the workload may not act as "+id.String(),
			"grant it roles/iam.workloadIdentityUser on that service account")
		f.Rights = []string{"iam.serviceAccounts.getAccessToken"}
		return f
	default:
		return fault(health.CredentialsRejected, setting, fmt.Sprintf("%s (HTTP %d)", message, r.status),
			"check that the account and its key exist and are enabled")
	}
}

// offset says how far the local clock is from a reply's.
func offset(reply http.Header) string {
	theirs, err := http.ParseTime(reply.Get("Date"))
	if err != nil {
		return ""
	}
	ahead := time.Since(theirs).Round(time.Second)
	if ahead < 0 {
		return fmt.Sprintf(", which is %v behind", -ahead)
	}
	return fmt.Sprintf(", which is %v ahead", ahead)
}
