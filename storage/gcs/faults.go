package gcs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

// call is what a fault needs to know of the request that failed.
type call struct {
	// right is the permission to name when a denial names none.
	right string
	// onObject is set when a 404 is about the object. Otherwise it is about the bucket.
	onObject bool
}

var (
	listing   = call{right: "storage.objects.list"}
	reading   = call{right: "storage.objects.get", onObject: true}
	writing   = call{right: "storage.objects.create"}
	replacing = call{right: "storage.objects.delete"}
	deleting  = call{right: "storage.objects.delete", onObject: true}
	// continuing is a write that builds on an earlier one.
	continuing = call{right: "storage.objects.create", onObject: true}
)

var permission = regexp.MustCompile(`\b(storage\.objects|serviceusage\.services)\.[a-zA-Z]+`)

func fault(code health.Code, setting, message, fix string) *storage.Fault {
	return &storage.Fault{Finding: health.Finding{Code: code, Setting: setting, Message: message, Fix: fix}}
}

// explain turns the result of a call into one of the errors that a driver may return.
func (d *driver) explain(ctx context.Context, c call, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if f, ok := errors.AsType[*storage.Fault](err); ok {
		// Callers that waited for one token share its fault.
		own := *f
		return &own
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		return d.explainRefusal(c, r)
	}
	if f := storehttp.Classify(err); f != nil {
		return f
	}
	return fault(health.StorageError, "", storehttp.Clean(err.Error()), "check what answers at the store's address")
}

func (d *driver) explainRefusal(c call, r *refusal) error {
	bucket := d.options.Bucket
	contentType := r.header.Get("Content-Type")
	unknown := storehttp.Status(r.status, contentType, r.words())
	if r.status == http.StatusNotFound && c.onObject && !r.says("nosuchbucket", "specified bucket does not exist") &&
		(r.google || !strings.Contains(contentType, "html")) {
		return storage.ErrNotExist
	}
	if !r.google {
		return unknown
	}

	switch {
	case r.status == http.StatusNotFound:
		return fault(health.BucketNotFound, "bucket", fmt.Sprintf("bucket %q does not exist", bucket),
			"correct the name, or create the bucket")
	case r.status >= 500 || r.status == http.StatusTooManyRequests || r.status == http.StatusRequestTimeout:
		return storehttp.Status(r.status, "application/json", r.words())
	case r.status == http.StatusForbidden && permission.MatchString(r.message):
		// This goes before any guess by words, since the message holds names that users chose.
		return d.denied(permission.FindString(r.message))
	case r.says("ratelimitexceeded"):
		return storehttp.Status(http.StatusTooManyRequests, "application/json", r.words())
	case r.says("invalid bucket name", "invalidbucketname"):
		return fault(health.BucketNotFound, "bucket", fmt.Sprintf("%q is not a valid bucket name", bucket),
			"give the bare name, without gs:// or a path; a prefix belongs in rootdirectory")
	case r.status == http.StatusUnauthorized:
		return fault(health.CredentialsRejected, d.options.CredentialsSetting,
			fmt.Sprintf("the store refuses the token of %s: %s", d.identity, r.words()),
			"check that the account exists and is enabled")
	case r.says("requester pays", "userprojectmissing"):
		return fault(health.AccessDenied, "bucket", fmt.Sprintf("bucket %q has Requester Pays on, which the registry cannot use", bucket),
			"turn Requester Pays off")
	case r.says("cloud kms", "restrictnoncmekservices"):
		return fault(health.AccessDenied, "bucket", fmt.Sprintf("the encryption key of bucket %q cannot be used: %s", bucket, r.words()),
			"give the bucket an enabled default key, and its service agent roles/cloudkms.cryptoKeyEncrypterDecrypter on it")
	case r.says("retentionpolicynotmet", "retention policy", "objectunderactivehold", "-based hold", "temporary hold"):
		return fault(health.AccessDenied, "bucket",
			fmt.Sprintf("bucket %q retains its objects, and a push must replace and delete some", bucket),
			"remove the bucket's retention policy or default hold")
	case r.says("accountdisabled", "billing account"):
		return fault(health.AccessDenied, "bucket", r.words(), "enable billing for the bucket's project")
	case r.says("vpcservicecontrols", "organization's policy", "ip filtering"):
		return fault(health.AccessDenied, "bucket", fmt.Sprintf("a network perimeter keeps this workload from bucket %q", bucket),
			"allow the workload in the VPC Service Controls perimeter or the bucket's IP filter")
	case r.says("insufficientpermissions", "scope(s)", "authentication scopes"):
		return fault(health.AccessDenied, d.options.CredentialsSetting, "the token's access scopes do not allow the call",
			"give the node the cloud-platform or devstorage.read_write scope, or use a workload identity")
	case r.says("quotaexceeded", "quota exceeded"):
		return fault(health.StorageFull, "bucket", r.words(), "raise the project's quota")
	case r.status == http.StatusForbidden:
		return d.denied(c.right)
	case r.says("md5 hash"):
		return fault(health.DataCorrupt, "", "the store received other bytes than were sent: "+r.words(),
			"check any proxy between the registry and the store")
	default:
		return storehttp.Status(r.status, "application/json", r.words())
	}
}

func (d *driver) denied(right string) *storage.Fault {
	f := fault(health.AccessDenied, "bucket", fmt.Sprintf("%s is denied access to bucket %q", d.identity, d.options.Bucket),
		"grant it roles/storage.objectUser on the bucket, or roles/storage.objectViewer for a read-only registry")
	f.Rights = []string{right}
	return f
}
