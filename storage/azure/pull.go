package azure

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

const (
	redirectSetting = "storage.redirect.disable"
	signedURLLife   = 20 * time.Minute
	// backdating is all that the registry allows for a clock that runs ahead.
	backdating = 10 * time.Second
)

func (d *driver) PullSteps(sample storage.Sample) []storage.Step {
	steps := []storage.Step{{Name: "stat", Run: func(ctx context.Context) error {
		_, err := d.properties(ctx, sample.Key)
		if sample.Head == nil && errors.Is(err, storage.ErrNotExist) {
			return nil
		}
		return err
	}}}
	if d.options.Redirect {
		steps = append(steps, storage.Step{Name: "redirect", Run: func(ctx context.Context) error { return d.redirect(ctx, sample) }})
	}
	return steps
}

func (d *driver) redirect(ctx context.Context, sample storage.Sample) error {
	signed, err := d.sign(ctx, sample.Key, time.Now().UTC())
	if err != nil {
		return d.explain(ctx, delegating, err)
	}
	err = storehttp.Redirect(ctx, d.http, signed, sample)
	if f, ok := errors.AsType[*storage.Fault](err); ok && f.Code == health.RedirectBroken && strings.HasPrefix(signed, "http://") {
		f.Message = "the registry signs its redirects for HTTPS only, and serviceurl is plain HTTP"
	}
	return err
}

// sign makes a shared access signature to read one blob. What is signed depends on the API version, and the SDK can
// sign only for its own.
func (d *driver) sign(ctx context.Context, key string, now time.Time) (string, error) {
	// The registry reads the container and the name back from the URL, and so goes wrong where this does.
	target, err := sas.ParseURL(d.blob(key).URL())
	if err != nil {
		return "", err
	}
	query := url.Values{
		"sv": {d.version()}, "sr": {"b"}, "sp": {"r"}, "spr": {"https"}, "se": {now.Add(signedURLLife).Format(sas.TimeFormat)},
	}
	if !d.options.Legacy {
		query.Set("st", now.Add(-backdating).Format(sas.TimeFormat))
	}

	account, secret := d.options.AccountName, d.options.AccountKey
	fields := "sp st se resource si sip spr sv sr snapshot ses rscc rscd rsce rscl rsct"
	switch {
	case d.options.Legacy:
		fields = "sp st se resource si sip spr sv rscc rscd rsce rscl rsct"
	case d.options.Credentials != SharedKey:
		fields = "sp st se resource skoid sktid skt ske sks skv saoid suoid scid sip spr sv sr snapshot ses rscc rscd rsce rscl rsct"
		account, _, _ = strings.Cut(target.Host, ".")
		if secret, err = d.delegate(ctx, now, query); err != nil {
			return "", err
		}
	}
	lines := strings.Fields(fields)
	for i, field := range lines {
		if lines[i] = query.Get(field); field == "resource" {
			lines[i] = "/blob/" + account + "/" + target.ContainerName + "/" + strings.ReplaceAll(target.BlobName, `\`, "/")
		}
	}
	raw, err := base64.StdEncoding.DecodeString(secret)
	if err != nil {
		return "", errors.New("the signing key is not base64")
	}
	mac := hmac.New(sha256.New, raw)
	mac.Write([]byte(strings.Join(lines, "\n")))
	query.Set("sig", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	target.SAS, target.UnparsedParams = sas.QueryParameters{}, query.Encode()
	return target.String(), nil
}

// delegate fetches a user delegation key, and describes it in query.
func (d *driver) delegate(ctx context.Context, now time.Time, query url.Values) (secret string, err error) {
	var resp *http.Response
	period := service.KeyInfo{Start: new(now.Add(-backdating).Format(sas.TimeFormat)), Expiry: new(now.Add(time.Hour).Format(sas.TimeFormat))}
	if _, err := d.service.GetUserDelegationCredential(policy.WithCaptureResponse(ctx, &resp), period, nil); err != nil {
		return "", err
	}
	text, err := runtime.Payload(resp)
	if err != nil {
		return "", err
	}
	var key struct{ SignedOid, SignedTid, SignedStart, SignedExpiry, SignedService, SignedVersion, Value string }
	if xml.Unmarshal(text, &key) != nil || key.Value == "" {
		return "", errors.New("the store's reply holds no user delegation key")
	}
	query.Set("skoid", key.SignedOid)
	query.Set("sktid", key.SignedTid)
	query.Set("skt", key.SignedStart)
	query.Set("ske", key.SignedExpiry)
	query.Set("sks", key.SignedService)
	query.Set("skv", key.SignedVersion)
	return key.Value, nil
}
