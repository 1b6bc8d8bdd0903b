package s3

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage"
)

// errEmptyObject is the answer to a range of an object that has no bytes.
var errEmptyObject = errors.New("the object is empty")

// sort turns a failed exchange into a Fault, or into the answer that something is absent.
func (d *Driver) sort(x *exchange, err error) error {
	switch {
	case x.failure != nil:
		return transportFault(x.failure)
	case x.status == 0:
		return newFault(health.ConfigInvalid, "bucket", "no request can be made with these settings: "+x.clean(innermost(err).Error()),
			"correct `bucket`, `region` and `regionendpoint`")
	case x.op == opGet && (x.refusal.Code == "InvalidRange" || x.status == http.StatusRequestedRangeNotSatisfiable):
		return errEmptyObject
	case x.op == opGet && x.refusal.Code == "NoSuchKey",
		x.op == opAbort && (x.refusal.Code == "NoSuchUpload" || x.refusal.Code == "NoSuchKey"):
		return storage.ErrNotExist
	}
	return d.explain(x)
}

func transportFault(err error) *storage.Fault {
	if fault := storehttp.Classify(err); fault != nil {
		return fault
	}
	// The SDK reports a checksum that does not match while the body is read.
	code := health.StorageError
	if strings.Contains(err.Error(), "checksum did not match") {
		code = health.DataCorrupt
	}
	return newFault(code, "", "the store's reply cannot be read: "+storehttp.Clean(innermost(err).Error()),
		"check any cache or proxy in front of the store")
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (d *Driver) explain(x *exchange) *storage.Fault {
	for _, explain := range []func(*exchange) *storage.Fault{d.aboutAddress, d.aboutIdentity, d.aboutState, d.aboutWriteOption, d.aboutRights, d.aboutCall} {
		if fault := explain(x); fault != nil {
			return fault
		}
	}
	contentType := x.header.Get("Content-Type")
	if x.refusal.Code != "" && x.status < http.StatusMultipleChoices {
		return newFault(health.StorageError, "", fmt.Sprintf("%s failed: %s", x.op.name, x.words()), "look for this request in the store's logs")
	}
	if x.refusal.Code != "" {
		return storehttp.Status(x.status, "", x.op.name+": "+x.words())
	}
	fault := storehttp.Status(x.status, contentType, "")
	if x.op.options && !fault.Transient && fault.Code == health.StorageError {
		fault.Message += " to " + x.op.name
	}
	if x.op == opList && fault.Code == health.StorageError && !fault.Transient {
		fault = newFault(health.EndpointNotStorage, "",
			fmt.Sprintf("the endpoint is not an S3 API: it answered a listing with %d and content type %q", x.status, x.clean(contentType)),
			"use the address and port of the S3 API")
	}
	if fault.Code == health.EndpointNotStorage {
		fault.Setting = "regionendpoint"
	}
	return fault
}

// words is the store's own account of a refusal.
func (x *exchange) words() string {
	if x.refusal.Code == "" {
		return fmt.Sprintf("%d %s", x.status, http.StatusText(x.status))
	}
	return x.clean(strings.TrimSuffix(x.refusal.Code+": "+strings.TrimSuffix(x.refusal.Message, "."), ": "))
}

func (x *exchange) clean(text string) string {
	return withoutKeys(text, x.keys)
}

func withoutKeys(text string, keys aws.Credentials) string {
	for _, secret := range []string{keys.SessionToken, keys.SecretAccessKey, keys.AccessKeyID} {
		// Masking anything shorter would garble ordinary words, and so give it away.
		if secret = strings.TrimSpace(secret); len(secret) >= 6 {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return storehttp.Clean(text)
}

func (x *exchange) is(codes ...string) bool {
	return slices.Contains(codes, x.refusal.Code)
}

// mentions looks for lower-case phrases in the refusal.
func (x *exchange) mentions(phrases ...string) bool {
	r := x.refusal
	text := strings.ToLower(strings.Join([]string{r.Code, r.Message, r.ArgumentName, r.Header}, " "))
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

var (
	expectedRegion = regexp.MustCompile(`expecting '([^']+)'`)
	plainName      = regexp.MustCompile(`^[\w-]{1,64}$`)
)

func (d *Driver) aboutAddress(x *exchange) *storage.Fault {
	o := d.options
	region := cmp.Or(x.refusal.Region, x.header.Get("X-Amz-Bucket-Region"))
	if match := expectedRegion.FindStringSubmatch(x.refusal.Message); match != nil {
		region = match[1]
	}
	if !plainName.MatchString(region) || region == o.Region {
		region = ""
	}
	moved := x.is("PermanentRedirect", "TemporaryRedirect", "IllegalLocationConstraintException", "InvalidRegion", "InvalidRegionName") ||
		region != "" && x.status == http.StatusMovedPermanently
	switch {
	case region != "" && (moved || x.is("AuthorizationHeaderMalformed")):
		d.mu.Lock()
		defer d.mu.Unlock()
		d.bucketRegion = region
		fix := fmt.Sprintf("set `region: %s`", region)
		if o.Endpoint != "" && moved {
			fix += ", and `regionendpoint` to that region's"
		}
		return newFault(health.WrongRegion, "region", fmt.Sprintf("bucket %q is in region %q, not %q", o.Bucket, region, o.Region), fix)
	case x.is("TemporaryRedirect"):
		fault := newFault(health.StorageError, "", "the store answered "+x.words(), "wait: a new bucket's name takes a while to reach DNS")
		fault.Transient = true
		return fault
	case moved, x.is("AuthorizationHeaderMalformed") && x.mentions("region"):
		return newFault(health.WrongRegion, "region", fmt.Sprintf("the store refuses region %q for bucket %q: %s", o.Region, o.Bucket, x.words()),
			"set `region`, and any `regionendpoint`, to the bucket's")
	case x.root == bucketList:
		return d.needsPathStyle("the store does not take the bucket's name from the host name: asked for objects, it listed buckets")
	case x.is("SecondLevelDomainForbidden", "PathStyleDomainForbidden", "VirtualHostDomainRequired"):
		if o.Rules.PathStyleSetting == "" {
			return newFault(health.WrongAddressing, "regionendpoint", "the store refuses path style, which this registry uses with any endpoint",
				"move to a registry version that can turn it off")
		}
		return newFault(health.WrongAddressing, o.Rules.PathStyleSetting, "the store refuses path style: "+x.words(),
			fmt.Sprintf("set `%s: false`", o.Rules.PathStyleSetting))
	case x.is("NoSuchKey") && x.op == opList:
		return newFault(health.WrongAddressing, "regionendpoint", "the store took a listing for the read of an object",
			"leave the bucket's name and any path out of `regionendpoint`")
	case x.is("NoSuchBucket"):
		return newFault(health.BucketNotFound, "bucket", fmt.Sprintf("bucket %q does not exist", o.Bucket), "correct the name, or create the bucket")
	case x.is("InvalidBucketName"), x.is("SignatureDoesNotMatch", "XMinioInvalidObjectName") && strings.Contains(o.Bucket, "/") && d.address != nil:
		return newFault(health.BucketNotFound, "bucket", fmt.Sprintf("%q is not a valid name for a bucket", o.Bucket),
			"give the name alone, in lower-case letters, digits and hyphens: a path belongs in `rootdirectory`")
	case x.is("XMinioInvalidObjectName", "XMinioInvalidResourceName", "InvalidObjectName", "KeyTooLongError", "XMinioParentIsObject"):
		return newFault(health.RootInvalid, "rootdirectory", fmt.Sprintf("the store refuses keys under %q: %s", o.Root, x.words()), plainRootFix)
	case x.is("InvalidArgument") && x.mentions("must be made to api port"):
		return newFault(health.EndpointNotStorage, "regionendpoint", "the endpoint is the store's web console, not its S3 API", "use the port of the S3 API")
	}
	return nil
}

const plainRootFix = "use a short `rootdirectory` of letters, digits, hyphens and single slashes"

func (d *Driver) aboutIdentity(x *exchange) *storage.Fault {
	id := d.identity
	switch {
	case x.is("RequestTimeTooSkewed"), x.mentions("signature expired", "signature not yet current"):
		return clockSkew(x.header)
	case x.is("ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"), x.mentions("token") && x.mentions("expired"):
		return id.fault(health.CredentialsExpired, "accesskey", "the credentials from "+id.name+" have expired",
			"replace them, or use a role, whose credentials the registry renews by itself")
	case x.is("SignatureDoesNotMatch"):
		if secret := x.keys.SecretAccessKey; secret != strings.TrimSpace(secret) {
			return id.fault(health.CredentialsRejected, "secretkey", "the secret key from "+id.name+" starts or ends with white space",
				"remove it: a secret made with `echo` ends in a newline")
		}
		return id.fault(health.CredentialsRejected, "secretkey", "the store rejects the signature made with the secret key from "+id.name,
			"correct the secret key; if it is right, a proxy on the way is changing the Host header or the path")
	case x.is("InvalidAccessKeyId", "InvalidClientTokenId", "InvalidSecurity", "Unauthorized", "UnauthorizedAccess", "AccountProblem", "UserSuspended"),
		x.is("InvalidToken", "InvalidTokenId", "AuthorizationHeaderMalformed"):
		fix := "correct the access key, or enable it"
		if strings.HasPrefix(x.keys.AccessKeyID, "ASIA") && x.keys.SessionToken == "" {
			fix = "this is a temporary key without its token: give all three as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
		} else if x.keys.SessionToken != "" {
			fix = "replace the temporary credentials, which the store forgets once they expire"
		}
		return id.fault(health.CredentialsRejected, "accesskey", fmt.Sprintf("the store rejects the credentials from %s: %s", id.name, x.words()), fix)
	}
	return nil
}

func clockSkew(reply http.Header) *storage.Fault {
	message := "this machine's clock is too far from the store's"
	if theirs, err := http.ParseTime(reply.Get("Date")); err == nil {
		// Whole minutes, so that the message stays the same from one probe to the next.
		offset := time.Since(theirs).Round(time.Minute)
		if minutes := int64(offset.Abs().Minutes()); offset > 0 {
			message = fmt.Sprintf("this machine's clock is %d minutes ahead of the store's", minutes)
		} else if offset < 0 {
			message = fmt.Sprintf("this machine's clock is %d minutes behind the store's", minutes)
		}
	}
	return newFault(health.ClockSkew, "", message, "synchronise both clocks, with NTP for one")
}

func (d *Driver) aboutState(x *exchange) *storage.Fault {
	switch {
	case x.is("XMinioAdminBucketQuotaExceeded", "XMinioStorageFull", "QuotaExceeded", "InsufficientCapacity", "InsufficientStorage"),
		x.mentions("storage cap exceeded"):
		return newFault(health.StorageFull, "bucket", fmt.Sprintf("bucket %q takes no more data: %s", d.options.Bucket, x.words()),
			"raise the quota, or free space with the registry's garbage collection")
	case x.is("InternalError", "ServiceUnavailable", "SlowDown", "RequestTimeout", "OperationAborted", "Throttling", "ThrottlingException",
		"RequestLimitExceeded", "TooManyRequests", "KMS.ThrottlingException"):
		fault := newFault(health.StorageError, "", "the store answered "+x.words(), "look at the store's own status and logs")
		fault.Transient = true
		return fault
	case x.is("BadDigest", "XAmzContentSHA256Mismatch", "XAmzContentChecksumMismatch") && !d.options.Rules.SDKv2:
		return newFault(health.DataCorrupt, "", "the store received other bytes than were sent: "+x.words(), "check any proxy in front of the store")
	case x.is("InvalidObjectState"):
		return newFault(health.StorageError, "bucket", "a blob is archived and cannot be read: "+x.words(),
			"restore the bucket's objects, and remove the lifecycle rule that archives them")
	}
	return nil
}

func (d *Driver) aboutWriteOption(x *exchange) *storage.Fault {
	o := d.options
	rejected := func(setting, what, fix string) *storage.Fault {
		return newFault(health.WriteOptionRejected, setting, fmt.Sprintf("the store refuses %s with %s: %s", x.op.name, what, x.words()), fix)
	}
	if o.Rules.SDKv2 && x.status < http.StatusBadGateway && x.mentions("checksum", "crc", "aws-chunked", "trailer", "sha256mismatch", "content-md5") {
		if o.Checksum == "" {
			return rejected("checksum_disabled", "the checksums that this driver insists on", "upgrade the store, or use the `s3` driver")
		}
		return rejected("checksum_algorithm", o.Checksum+" checksums", "set `checksum_disabled: true`, or a `checksum_algorithm` that the store has")
	}
	if !x.op.options || x.is("AccessDenied") || x.status > http.StatusNotImplemented {
		return nil
	}
	encryption := x.mentions("kms", "encrypt")
	switch {
	case x.mentions("storageclass", "storage class", "storage-class"):
		return rejected("storageclass", "storage class "+o.StorageClass, "set `storageclass` to one that the store has, or to NONE")
	case x.mentions("accesscontrollist", "acl") && o.ACL != "":
		return rejected("objectacl", "the ACL "+o.ACL, "set `objectacl` to one that the bucket takes: bucket-owner-full-control if it has ACLs turned off")
	case encryption && o.KeyID != "" && !o.Encrypt:
		return rejected("keyid", "a KMS key but no encryption", "set `encrypt: true`, or remove `keyid`")
	case encryption && o.KeyID != "":
		return rejected("keyid", "this KMS key", "set `keyid` to an enabled key of the store's KMS; if it has none, remove `keyid` and `encrypt`")
	case encryption && o.Encrypt:
		return rejected("encrypt", "server-side encryption", "give the store a KMS, or set `encrypt: false`")
	}
	return nil
}

var deniedAction = regexp.MustCompile(`not authorized to perform: ((?:s3|kms):\w+)`)

func (d *Driver) aboutRights(x *exchange) *storage.Fault {
	if !x.is("AccessDenied", "AllAccessDisabled", "KMS.AccessDeniedException", "kms:NotAuthorized") && (x.status != http.StatusForbidden || x.isPage()) {
		return nil
	}
	o := d.options
	message := fmt.Sprintf("bucket %q denies access to the credentials from %s", o.Bucket, d.identity.name)
	if words := x.words(); x.refusal.Code != "" && !strings.HasSuffix(words, "Access Denied") {
		message += " (" + words + ")"
	}
	fault := newFault(health.AccessDenied, "bucket", message,
		fmt.Sprintf("allow these actions on %s and %s/%s*", o.Bucket, o.Bucket, d.prefix))
	switch match := deniedAction.FindStringSubmatch(x.refusal.Message); {
	case match != nil:
		fault.Rights = []string{match[1]}
	case x.op == opCopy, x.op == opPartCopy:
		// The marker shows that writing is allowed, and a read that is denied has a step of its own.
		fault.Message = strings.Replace(message, "denies access", "denies "+x.op.name, 1)
		fault.Fix = "allow s3:GetObject and s3:PutObject also on requests that carry x-amz-copy-source"
	case x.op.options && o.ACL != "" && o.ACL != "private":
		fault.Rights = []string{x.op.right, "s3:PutObjectAcl"}
	default:
		fault.Rights = []string{x.op.right}
	}
	if len(fault.Rights) > 0 && strings.HasPrefix(fault.Rights[0], "kms:") {
		fault.Fix = "allow these actions on the KMS key"
	}
	return fault
}

func (d *Driver) aboutCall(x *exchange) *storage.Fault {
	lacking := x.is("NotImplemented", "XNotImplemented", "MethodNotAllowed", "UnsupportedOperation", "NotSupported") ||
		x.status == http.StatusNotImplemented || x.status == http.StatusMethodNotAllowed
	copying := x.op == opCopy || x.op == opPartCopy
	switch {
	case copying && x.is("NoSuchKey", "InvalidArgument", "InvalidURI", "InvalidRequest") && d.rootBreaksCopy():
		return newFault(health.RootInvalid, "rootdirectory",
			fmt.Sprintf("the registry does not escape the source of a copy, so the store misreads %q", d.options.Root), plainRootFix)
	case x.op == opPartCopy && (lacking || x.status < http.StatusInternalServerError && x.status != http.StatusTooManyRequests && x.status != http.StatusRequestTimeout):
		return d.unsupported(x.op, x.words())
	case lacking && (x.op != opList || x.refusal.Code != ""):
		return d.unsupported(x.op, x.words())
	}
	return nil
}

func (d *Driver) rootBreaksCopy() bool {
	return strings.ContainsFunc(d.prefix, func(r rune) bool { return r > '~' || strings.ContainsRune(" +%?#", r) }) || d.rootIsUnclean()
}

func (d *Driver) unsupported(op operation, why string) *storage.Fault {
	if op == opPartCopy {
		return newFault(health.OperationUnsupported, "multipartcopythresholdsize",
			fmt.Sprintf("the store cannot copy in parts, so layers above %d bytes cannot be pushed: %s", d.options.CopyThreshold, why),
			fmt.Sprintf("set `multipartcopythresholdsize: %d`", maxCopySize))
	}
	return newFault(health.OperationUnsupported, "regionendpoint", fmt.Sprintf("the store does not support %s, which the registry needs: %s", op.name, why),
		"use a store, or a version of it, that does; if a proxy is on the way, let it pass the call")
}
