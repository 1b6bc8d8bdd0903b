package gcs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"time"

	sdk "cloud.google.com/go/storage"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const (
	signedURLLife   = 20 * time.Minute
	redirectSetting = "storage.redirect.disable"
	orNoRedirects   = ", or set storage.redirect.disable: true"
)

func (d *driver) PullSteps(sample storage.Sample) []storage.Step {
	steps := []storage.Step{
		{Name: "stat", Run: func(ctx context.Context) error {
			_, err := d.bucket.Object(d.name(sample.Key)).Attrs(ctx)
			err = d.explain(ctx, reading, err)
			if sample.Head == nil && errors.Is(err, storage.ErrNotExist) {
				return nil
			}
			return err
		}},
		{Name: "list directory", Run: func(ctx context.Context) error {
			_, err := d.list(ctx, path.Dir(sample.Key), "/", 1)
			return err
		}},
	}
	if d.options.Redirect {
		steps = append(steps, storage.Step{Name: "redirect", Run: func(ctx context.Context) error {
			signed, err := d.sign(ctx, sample.Key)
			if err != nil {
				return d.explain(ctx, reading, err)
			}
			return storehttp.Redirect(ctx, d.http, signed, sample)
		}})
	}
	return steps
}

func (d *driver) sign(ctx context.Context, key string) (string, error) {
	o := &sdk.SignedURLOptions{
		GoogleAccessID: d.identity.account(), Hostname: d.endpoints.media.Host,
		Method: http.MethodGet, Expires: time.Now().Add(signedURLLife),
	}
	if private := d.identity.file.PrivateKey; private != "" {
		o.PrivateKey = []byte(private)
		signed, err := sdk.SignedURL(d.options.Bucket, d.name(key), o)
		if err != nil {
			return "", fault(health.RedirectBroken, d.options.CredentialsSetting,
				"cannot sign a URL: client_email or private_key is unusable", "use the key as it was downloaded"+orNoRedirects)
		}
		return signed, nil
	}

	if o.GoogleAccessID == "" {
		var err error
		if o.GoogleAccessID, err = d.metadataAccount(ctx); err != nil {
			return "", err
		}
	}
	o.SignBytes = func(payload []byte) ([]byte, error) { return d.signWithIAM(ctx, o.GoogleAccessID, payload) }
	return sdk.SignedURL(d.options.Bucket, d.name(key), o)
}

// metadataAccount is the SDK's last resort for a signer, also when a credentials file names none.
func (d *driver) metadataAccount(ctx context.Context) (string, error) {
	account, err := d.identity.askMetadata(ctx, "email")
	if err == nil && len(account) > 0 {
		return string(account), nil
	}
	if err != nil && d.options.Credentials == nil {
		return "", d.identity.explain(err)
	}
	return "", fault(health.RedirectBroken, redirectSetting,
		fmt.Sprintf("%s cannot sign the URLs that pulls are redirected to", d.identity), "use a service account"+orNoRedirects)
}

func (d *driver) signWithIAM(ctx context.Context, account string, payload []byte) ([]byte, error) {
	target := d.endpoints.iam.String() + "/v1/projects/-/serviceAccounts/" + url.PathEscape(account) + ":signBlob"
	var reply struct{ SignedBlob []byte }
	err := d.post(ctx, target, map[string][]byte{"payload": payload}, &reply)
	r, refused := errors.AsType[*refusal](err)
	if !refused || r.status >= 500 || r.status == http.StatusTooManyRequests {
		return reply.SignedBlob, err
	}

	message := fmt.Sprintf("IAM does not sign URLs for %s, so every pull of a layer fails", storehttp.Clean(account))
	switch {
	case r.says("service_disabled", "accessnotconfigured"):
		return nil, fault(health.RedirectBroken, redirectSetting, message+": its API is off",
			"enable iamcredentials.googleapis.com in the project"+orNoRedirects)
	case r.says("authentication scopes", "scope_insufficient"):
		return nil, fault(health.RedirectBroken, redirectSetting, message+": the token's scopes are too narrow",
			"give the node the cloud-platform scope"+orNoRedirects)
	case r.status == http.StatusForbidden:
		f := fault(health.AccessDenied, redirectSetting, message,
			"grant the account roles/iam.serviceAccountTokenCreator on itself"+orNoRedirects)
		f.Rights = []string{"iam.serviceAccounts.signBlob"}
		return nil, f
	default:
		return nil, fault(health.RedirectBroken, redirectSetting, message+": "+r.words(),
			"let the workload act as a service account"+orNoRedirects)
	}
}
