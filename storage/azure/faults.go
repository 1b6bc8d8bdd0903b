package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

// allowedSkew is how far the date on a request may be from the store's.
const allowedSkew = 15 * time.Minute

// call is what a fault needs to know of the request that failed.
type call struct {
	// right is the data action that it needs, below Microsoft.Storage/storageAccounts/blobServices.
	right string
	// onBlob is set when "not found" is an answer and no fault.
	onBlob bool
}

var (
	listing    = call{right: "containers/blobs/read"}
	reading    = call{right: "containers/blobs/read", onBlob: true}
	writing    = call{right: "containers/blobs/write"}
	deleting   = call{right: "containers/blobs/delete", onBlob: true}
	delegating = call{right: "generateUserDelegationKey/action"}
)

func (d *driver) fault(code health.Code, setting, message, fix string) *storage.Fault {
	return &storage.Fault{Finding: health.Finding{
		Code: code, Setting: cmp.Or(d.options.Settings[setting], setting), Message: message, Fix: fix,
	}}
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
		return f
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		return d.explainRefusal(c, r)
	}
	if f := storehttp.Classify(err); f != nil {
		return f
	}
	return d.fault(health.StorageError, "", storehttp.Clean(err.Error()), "check what answers at the store's address")
}

func (d *driver) explainRefusal(c call, r *refusal) error {
	name, contentType := d.options.Container, r.header.Get("Content-Type")
	switch r.code {
	case "":
		// Old API versions give no code in reply to HEAD.
		if r.status == http.StatusNotFound && c.onBlob && !strings.Contains(contentType, "html") {
			return storage.ErrNotExist
		}
	case "BlobNotFound", "ResourceNotFound":
		if c.onBlob {
			return storage.ErrNotExist
		}
		if c == listing {
			return d.fault(health.BucketNotFound, "container", fmt.Sprintf("the store knows no such account, or no container %q in it", name),
				"correct accountname, container or the path in serviceurl")
		}
	case "ContainerNotFound", "ContainerBeingDeleted":
		return d.fault(health.BucketNotFound, "container", fmt.Sprintf("container %q does not exist", name), "correct the name, or create the container")
	case "InvalidResourceName", "OutOfRangeInput":
		if c == listing {
			return d.fault(health.BucketNotFound, "container", fmt.Sprintf("%q is not a valid container name", name),
				"use 3 to 63 lower-case letters, digits and single hyphens; a prefix belongs in rootdirectory")
		}
	case "InvalidUri":
		return d.fault(health.WrongAddressing, "serviceurl", "the store knows nothing at this path: "+r.words(),
			"give the account's address, without the container")
	case "AccountRequiresHttps":
		return d.fault(health.TLSMismatch, "serviceurl", "the account takes only HTTPS", "use https://")
	case "DirectoryIsNotEmpty":
		return d.fault(health.OperationUnsupported, "accountname",
			"the account has a hierarchical namespace, where the registry cannot delete an upload's directory",
			"use an account without Data Lake Storage")
	case "FeatureNotSupportedForAccount", "BlobTypeNotSupported", "FeatureNotYetSupportedForHierarchicalNamespaceAccounts":
		return d.fault(health.OperationUnsupported, "accountname", "the account lacks a call that the registry makes: "+r.words(),
			"use a general-purpose v2 account, which has append blobs")
	case "BlobImmutableDueToPolicy", "BlobImmutableDueToLegalHold":
		return d.fault(health.AccessDenied, "container", fmt.Sprintf("container %q is immutable, and a push must change and delete blobs", name),
			"remove its immutability policy or legal hold")
	case "InsufficientAccountPermissions":
		return d.fault(health.StorageReadOnly, "serviceurl", "the account refuses writes here: "+r.words(),
			"use the primary endpoint of an account that is enabled")
	case "AccountIsDisabled", "ContainerDisabled":
		return d.fault(health.AccessDenied, "accountname", r.words(), "enable the account, or its subscription")
	case "CannotVerifyCopySource":
		if r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
			return d.fault(health.AccessDenied, "container", "the store may not read the source of a copy: "+r.words(),
				"check the account's firewall and its permitted scope for copies")
		}
	case "Md5Mismatch", "Crc64Mismatch":
		return d.fault(health.DataCorrupt, "", r.words(), "check any proxy between the registry and the store")
	}
	if f := d.explainDenial(c, r); f != nil {
		return f
	}
	if r.code != "" {
		contentType = "application/xml"
	}
	return storehttp.Status(r.status, contentType, r.words())
}

// explainDenial sorts refusals of who the registry is, and of what it may do.
func (d *driver) explainDenial(c call, r *refusal) *storage.Fault {
	// Azure gives AuthorizationFailure for its firewall, and Azurite for a wrong key. Only the words differ.
	firewall := r.code == "AuthorizationFailure" && strings.Contains(r.message, "not authorized to perform")
	switch {
	case firewall, r.code == "AuthorizationSourceIPMismatch":
		return d.fault(health.AccessDenied, "accountname", "the account's network rules refuse this machine",
			"allow its network in the account's firewall, or use a private endpoint")
	case r.code == "KeyBasedAuthenticationNotPermitted":
		return d.fault(health.CredentialsRejected, "accountkey", "the account does not allow shared keys",
			"allow shared key access, or sign in with a client secret or default credentials")
	case r.code == "AuthenticationFailed", r.code == "AuthorizationFailure", r.code == "InvalidAuthenticationInfo",
		r.code == "NoAuthenticationInformation":
		return d.explainIdentity(r)
	case strings.HasPrefix(r.code, "KeyVault"):
		return d.fault(health.AccessDenied, "accountname", "the account cannot use its encryption key: "+r.words(),
			"restore the key, and the account's access to its vault")
	case r.status != http.StatusForbidden || r.code == "":
		return nil
	}
	f := d.fault(health.AccessDenied, "container", fmt.Sprintf("the registry's identity is denied access to container %q", d.options.Container),
		"give it the role Storage Blob Data Contributor there, or Storage Blob Data Reader for a read-only registry")
	if c == delegating {
		f = d.fault(health.AccessDenied, redirectSetting, "the registry's identity cannot sign URLs, so every pull of a layer fails",
			"give it the role Storage Blob Delegator on the account, or set storage.redirect.disable: true")
	}
	f.Rights = []string{"Microsoft.Storage/storageAccounts/blobServices/" + c.right}
	return f
}

func (d *driver) explainIdentity(r *refusal) *storage.Fault {
	if d.options.Credentials != SharedKey {
		if strings.Contains(r.detail, "expired") || strings.Contains(r.detail, "Lifetime validation failed") {
			return d.fault(health.CredentialsExpired, "credentials.type", "the store finds the token expired", "check the node's clock")
		}
		return d.fault(health.CredentialsRejected, "credentials.type", "the store refuses the token: "+r.words(),
			"use an identity in the tenant that owns the account")
	}
	if theirs, err := http.ParseTime(r.header.Get("Date")); err == nil && time.Since(theirs).Abs() > allowedSkew {
		direction := "ahead of"
		if theirs.After(time.Now()) {
			direction = "behind"
		}
		return d.fault(health.ClockSkew, "", fmt.Sprintf("this machine's clock is %v %s the store's",
			time.Since(theirs).Abs().Round(time.Minute), direction), "set the node's clock")
	}
	return d.fault(health.CredentialsRejected, "accountkey", fmt.Sprintf("the store refuses the key of account %q", d.options.AccountName),
		"give one of the account's two current access keys")
}
