package differential

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var s3Parameters = []testCase{
	{name: plain, want: works},
	{name: "default copy threshold, 33 MiB layer", want: works, only: h.V31, arrange: largeLayer},
	{name: "driver named `s3aws`", want: works, arrange: func(r *rig) { r.driver = "s3aws" }},
	{name: "missing bucket", want: noPull("bucket_not_found"), set: params{"bucket": "regsitry"}},
	{name: "no `bucket`", want: fatal, set: params{"bucket": absent}},
	{name: "wrong region", want: noPull("wrong_region"), set: params{"region": "us-west-2"}},
	{name: "no `region`, with an endpoint", want: noPull("wrong_region"), on28: fatal, set: params{"region": absent}},
	{name: "unknown region, no endpoint", want: fatal, set: params{"region": "xx-future-1", "regionendpoint": absent}},
	{name: "slashes around `rootdirectory`", want: works, set: params{"rootdirectory": "/a/b/"}, flags: expectImages, arrange: storedUnder("a/b/")},
	{name: "`rootdirectory` with a space and a plus", want: works, set: params{"rootdirectory": "/my images+1"}, flags: expectImages, arrange: storedUnder("my images+1/")},
	{name: "`rootdirectory` changed, images expected", want: noPull("images_missing"), set: params{"rootdirectory": "/new"}, flags: expectImages},
	{name: "`rootdirectory` changed", want: noPull("").except(imagesNotExpected), set: params{"rootdirectory": "/new"}},
	{name: "corrupt blobs", want: noPull("data_corrupt"), arrange: corrupt},
	{name: "quoted numbers and booleans", want: works, set: params{"chunksize": `"5242880"`, "secure": `"false"`, "v4auth": `"true"`}},
	{name: "`secure: 1`", want: fatal, set: params{"secure": "1"}},
	{name: "`encrypt: \"yes\"`", want: fatal, set: params{"encrypt": `"yes"`}},
	{name: "`chunksize` below 5 MiB", want: fatal, set: params{"chunksize": "1048576"}},
	{name: "`chunksize: 10MB`", want: fatal, set: params{"chunksize": "10MB"}},
	{name: "`multipartcopymaxconcurrency: 0`", want: fatal, set: params{"multipartcopymaxconcurrency": "0"}},
	{name: "`objectacl` in upper case", want: fatal, set: params{"objectacl": "PRIVATE"}},
	{name: "unknown `storageclass`", want: fatal, set: params{"storageclass": "COLD"}},
	{name: "`storageclass` in lower case", want: works, set: params{"storageclass": "reduced_redundancy"}},
	{name: "storage class that the store refuses", want: noPush("write_option_rejected"), on28: fatal, set: params{"storageclass": "STANDARD_IA"}},
	{name: "`encrypt` on a store without KMS", want: noPush("write_option_rejected"), set: params{"encrypt": "true"}},
	{name: "KMS key that the store lacks", want: noPush("write_option_rejected"), set: params{"encrypt": "true", "keyid": "alias/registry"}},
	{name: "misspelt parameter", want: warns("config_ignored"), set: params{"chunk_size": "1"}},
	{name: "Signature V2 without an endpoint", want: fatal, set: params{"v4auth": "false", "regionendpoint": absent}},
	{name: "Signature V2 on a store that refuses it", want: noPull("not_verified").except(notVerified), set: params{"v4auth": "false"},
		arrange: inject(func(r *http.Request) bool { return strings.HasPrefix(r.Header.Get("Authorization"), "AWS ") },
			h.S3Error(400, "InvalidRequest", "Please use AWS4-HMAC-SHA256."))},
}

var s3Access = []testCase{
	{name: "wrong secret", want: noPull("credentials_rejected"), set: params{"secretkey": "not-the-secret"}},
	{name: "secret ending in a newline", want: noPull("credentials_rejected"),
		arrange: func(r *rig) { r.params["secretkey"] = fmt.Sprintf("%q", r.params["secretkey"]+"\n") }},
	{name: "unknown access key", want: noPull("credentials_rejected"), set: params{"accesskey": "nobody"}},
	{name: "no credentials", want: noPull("credentials_missing"), arrange: func(r *rig) { takeKeys(r) }},
	{name: "access key in a misspelt variable", want: noPull("credentials_missing"), arrange: func(r *rig) {
		r.setenv("REGISTRY_STORAGE_S3_ACCESS_KEY", r.params["accesskey"])
		r.params["accesskey"] = absent
	}},
	{name: "keys in `AWS_` variables", want: works, arrange: func(r *rig) {
		keys := takeKeys(r)
		r.env = append(r.env, "AWS_ACCESS_KEY_ID="+keys.Access, "AWS_SECRET_ACCESS_KEY="+keys.Secret)
	}},
	{name: "wrong keys in `AWS_` variables, right ones in the file", want: works, env: []string{"AWS_ACCESS_KEY_ID=nobody", "AWS_SECRET_ACCESS_KEY=nothing"}},
	{name: "keys in a shared credentials file", want: works, arrange: func(r *rig) {
		keys := takeKeys(r)
		r.setenv("AWS_PROFILE", "registry")
		r.setenv("AWS_SHARED_CREDENTIALS_FILE", h.File(r.t, "credentials",
			fmt.Sprintf("[registry]\naws_access_key_id = %s\naws_secret_access_key = %s\n", keys.Access, keys.Secret)))
	}},
	// Debian links 2.8 against a later SDK than upstream does, which knows more sources of credentials.
	{name: "container credentials", want: works, only: h.V31, arrange: func(r *rig) {
		keys := takeKeys(r)
		r.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", h.Stub(r.t, h.Reply(200, "application/json",
			fmt.Sprintf(`{"AccessKeyId":%q,"SecretAccessKey":%q}`, keys.Access, keys.Secret))))
	}},
	{name: "web identity", want: works, only: h.V31, arrange: webIdentity},
	{name: "`sessiontoken`, which is never read", want: warns("config_ignored"), set: params{"sessiontoken": "stale-session-token"}},
	{name: "expired temporary keys", want: noPull("credentials_expired"), arrange: inject(h.All, h.S3Error(400, "ExpiredToken", "The provided token has expired."))},
	{name: "clock 20 minutes off", want: noPull("clock_skew"), arrange: inject(h.All, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(20*time.Minute).UTC().Format(http.TimeFormat))
		h.S3Error(403, "RequestTimeTooSkewed", "The difference between the request time and the current time is too large.")(w, r)
	})},
	{name: "policy limited to the prefix", want: works, set: params{"rootdirectory": "/team"}, flags: expectImages, arrange: func(r *rig) {
		r.prefix = "team/"
		policy(r, h.LeastPrivilege(r.bucket, "team")...)
	}},
	{name: "policy limited to another prefix", want: noPull("access_denied"), set: params{"rootdirectory": "/team"}, arrange: func(r *rig) {
		r.prefix = "team/"
		policy(r, h.LeastPrivilege(r.bucket, "other")...)
	}},
	{name: "read-only policy", want: noPush("access_denied"), arrange: readOnlyPolicy},
	{name: "read-only policy in read-only mode", want: noPush("").except(readOnlyMode), storage: readOnly, arrange: readOnlyPolicy},
	{name: "no `s3:ListBucket`", want: noPull("access_denied"), arrange: denied("s3:ListBucket")},
	{name: "no `s3:GetObject`", want: noPull("access_denied"), arrange: denied("s3:GetObject")},
	{name: "no `s3:DeleteObject`", want: noPush("access_denied"), on28: warns("access_denied"), arrange: denied("s3:DeleteObject")},
	{name: "no `s3:ListBucketMultipartUploads`", want: noPush("access_denied"), arrange: denied("s3:ListBucketMultipartUploads")},
	{name: "no `s3:ListMultipartUploadParts`", want: noPush("access_denied"), arrange: denied("s3:ListMultipartUploadParts")},
	{name: "no `s3:AbortMultipartUpload`", want: warns("access_denied"), arrange: denied("s3:AbortMultipartUpload")},
	{name: "bucket over its quota", want: noPush("storage_full"), arrange: func(r *rig) {
		r.seed()
		minio(r.t).SetQuota(r.t, r.bucket, 1)
	}},
}

var s3Endpoints = []testCase{
	{name: "connection refused", want: noPull("endpoint_unreachable").forNow(), arrange: down},
	{name: "connection reset", want: noPull("endpoint_unreachable").forNow(), arrange: inject(h.All, h.Reset)},
	{name: "host that does not resolve", want: noPull("endpoint_unreachable").forNow(), set: params{"regionendpoint": "http://minio.test:9000"}, arrange: unresolvable},
	{name: "endpoint that never answers", want: noPull("endpoint_timeout").forNow(), arrange: hangs},
	{name: "throttled", want: noPull("storage_error").forNow(), arrange: inject(h.All, h.S3Error(503, "SlowDown", "Please reduce your request rate."))},
	{name: "slow store", want: works, arrange: func(r *rig) { r.proxy.Delay(20 * time.Millisecond) }},
	{name: "web console as the endpoint", want: noPull("endpoint_not_storage"), arrange: inject(h.All, page(200))},
	{name: "ingress that knows no such host", want: noPull("endpoint_not_storage"), arrange: inject(h.All, page(404))},
	{name: "endpoint without a scheme, `secure: false`", want: works, set: params{"secure": "false"}, arrange: schemeless},
	{name: "HTTPS to a plain port", want: noPull("tls_mismatch"), arrange: schemeless},
	{name: "HTTP to a TLS port", want: noPull("tls_mismatch"), arrange: func(r *rig) {
		r.params["regionendpoint"] = "http://" + behindTLS(r, h.CertOptions{}).Addr
	}},
	{name: "unknown CA", want: noPull("tls_untrusted"), arrange: overTLS(h.CertOptions{})},
	{name: "private CA in `SSL_CERT_FILE`", want: works, arrange: each(overTLS(h.CertOptions{}), trustCA("SSL_CERT_FILE"))},
	{name: "private CA in `AWS_CA_BUNDLE`", want: works, only: h.V31, arrange: each(overTLS(h.CertOptions{}), trustCA("AWS_CA_BUNDLE"))},
	{name: "private CA with `skipverify`", want: warns("tls_untrusted"), set: params{"skipverify": "true"}, arrange: overTLS(h.CertOptions{})},
	{name: "expired store certificate", want: noPull("tls_untrusted"),
		arrange: each(overTLS(h.CertOptions{NotAfter: time.Now().Add(-time.Hour)}), trustCA("SSL_CERT_FILE"))},
	{name: "store certificate for another name", want: noPull("tls_mismatch"),
		arrange: each(overTLS(h.CertOptions{Hosts: []string{"other.test"}}), trustCA("SSL_CERT_FILE"))},
	{name: "no `forcepathstyle`, endpoint by address", want: noPull("wrong_addressing"), on28: works, set: params{"forcepathstyle": absent}, arrange: unresolvable},
	{name: "no `forcepathstyle`, wildcard DNS", want: noPull("wrong_addressing"), on28: works,
		set: params{"forcepathstyle": absent, "regionendpoint": "http://minio.test"}, arrange: reachableAs("minio.test")},
	{name: "`forcepathstyle: false`", want: noPull("wrong_addressing"), on28: warns("config_ignored"), set: params{"forcepathstyle": "false"}},
	{name: "bucket in the host name", want: works, set: params{"forcepathstyle": absent, "regionendpoint": "https://" + s3Domain}, arrange: reachableAs(s3Domain)},
	{name: "AWS's own endpoint", want: works, set: params{"forcepathstyle": absent, "regionendpoint": absent}, arrange: reachableAs(awsDomain)},
	{name: "`AWS_ENDPOINT_URL`, which is never read", want: noPull("endpoint_unreachable").forNow(), set: params{"regionendpoint": absent},
		arrange: func(r *rig) {
			r.isolate()
			r.setenv("AWS_ENDPOINT_URL", r.proxy.URL)
		}},
	{name: "redirects to a private address", want: warns("redirect_private")},
	{name: "store that refuses signed URLs", want: noPull("redirect_broken"), arrange: refuseSignedURLs},
	{name: "store that refuses signed URLs, redirects off", want: works, storage: "redirect: {disable: true}", arrange: refuseSignedURLs},
}

var s3Calls = []testCase{
	{name: "no part copy", want: noPush("operation_unsupported"), only: h.V31, arrange: each(lacks("UploadPartCopy"), largeLayer)},
	{name: "no part copy, low threshold", want: noPush("operation_unsupported"), arrange: lacks("UploadPartCopy")},
	{name: "no part copy, threshold at its maximum", want: works, set: params{"multipartcopythresholdsize": "5368709120"}, arrange: lacks("UploadPartCopy")},
	{name: "no object copy", want: noPush("operation_unsupported"), arrange: lacks("CopyObject")},
	{name: "no object copy, threshold 0", want: works, set: params{"multipartcopythresholdsize": "0"}, arrange: lacks("CopyObject")},
	{name: "no batch delete", want: noPush("operation_unsupported"), arrange: lacks("DeleteObjects")},
	{name: "no listing of uploads", want: noPush("operation_unsupported"), arrange: lacks("ListMultipartUploads")},
	{name: "no multipart uploads", want: noPush("operation_unsupported"), arrange: lacks("CreateMultipartUpload")},
	{name: "no HeadBucket or single delete", want: works, arrange: lacks("HeadBucket", "DeleteObject")},
	{name: "batch delete refused with a 403", want: noPush("access_denied"), arrange: inject(h.S3Call("DeleteObjects"), h.S3Error(403, "AccessDenied", "Access Denied"))},
	{name: "listing of uploads always empty", want: noPush("operation_unsupported"), arrange: inject(h.S3Call("ListMultipartUploads"),
		h.Reply(200, "application/xml", "<ListMultipartUploadsResult><IsTruncated>false</IsTruncated></ListMultipartUploadsResult>"))},
	{name: "writes answered with a 500", want: noPush("storage_error").forNow(),
		arrange: inject(h.Writes, h.S3Error(500, "InternalError", "We encountered an internal error."))},
	{name: "ACL that the bucket refuses", want: noPush("write_option_rejected"), set: params{"objectacl": "public-read"}, arrange: ownerEnforced},
	{name: "ACL that the bucket accepts", want: works, set: params{"objectacl": "bucket-owner-full-control"}, arrange: ownerEnforced},
	{name: "store without storage classes", want: noPush("write_option_rejected"), arrange: refuseHeader("X-Amz-Storage-Class", "InvalidStorageClass")},
	{name: "store without storage classes, `storageclass: NONE`", want: works, set: params{"storageclass": "NONE"},
		arrange: refuseHeader("X-Amz-Storage-Class", "InvalidStorageClass")},
	{name: "store that rejects checksum headers", want: works, arrange: each(refuseHeader("X-Amz-Checksum-", "InvalidArgument"),
		refuseHeader("X-Amz-Sdk-Checksum-", "InvalidArgument"), refuseHeader("X-Amz-Trailer", "InvalidArgument"))},
	{name: "bucket policy that demands encryption", want: noPush("access_denied"), arrange: inject(func(r *http.Request) bool {
		return h.S3Call("PutObject", "CreateMultipartUpload", "CopyObject")(r) && r.Header.Get("X-Amz-Server-Side-Encryption") == ""
	}, h.S3Error(403, "AccessDenied", "Access Denied"))},
}

func largeLayer(r *rig) {
	r.params["multipartcopythresholdsize"], r.layerSize = absent, 33<<20
}

// takeKeys removes the keys from the config.
func takeKeys(r *rig) h.Keys {
	r.params["accesskey"], r.params["secretkey"] = absent, absent
	return minio(r.t).Root
}

// webIdentity answers the token exchange at the store's endpoint, where the registry's SDK sends it.
func webIdentity(r *rig) {
	keys := takeKeys(r)
	r.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/registry")
	r.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", h.File(r.t, "token", "projected-service-account-token"))
	r.secrets = append(r.secrets, "projected-service-account-token")
	r.proxy.Inject(func(req *http.Request) bool { return req.Method == http.MethodPost && req.URL.Path == "/" },
		h.Reply(200, "text/xml", fmt.Sprintf(`<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>`+
			`<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken></SessionToken><Expiration>%s</Expiration>`+
			`</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
			keys.Access, keys.Secret, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))))
}

func policy(r *rig, statements ...h.Statement) {
	keys := minio(r.t).User(r.t, statements...)
	r.params["accesskey"], r.params["secretkey"] = keys.Access, keys.Secret
	r.secrets = append(r.secrets, keys.Secret)
}

func readOnlyPolicy(r *rig) { policy(r, h.Allow(r.bucket, "s3:GetObject", "s3:ListBucket")) }

func denied(action string) func(*rig) {
	return func(r *rig) { policy(r, h.Allow(r.bucket, "s3:*"), h.Deny(r.bucket, action)) }
}

func schemeless(r *rig) { r.params["regionendpoint"] = r.proxy.Addr }

func behindTLS(r *rig, o h.CertOptions) *h.Proxy {
	return h.NewTLSProxy(r.t, r.proxy.URL, h.NewCert(r.t, o))
}

func overTLS(o h.CertOptions) func(*rig) {
	return func(r *rig) { r.params["regionendpoint"] = behindTLS(r, o).URL }
}

func trustCA(variable string) func(*rig) {
	return func(r *rig) { r.setenv(variable, h.CAFile(r.t)) }
}

// reachableAs serves the store under domain and under the bucket's name in it.
func reachableAs(domain string) func(*rig) {
	return func(r *rig) {
		r.hosts = map[string]http.Handler{domain: r.proxy, r.bucket + "." + domain: r.proxy}
	}
}

var refuseSignedURLs = inject(func(r *http.Request) bool { return r.URL.Query().Has("X-Amz-Signature") },
	h.S3Error(403, "AccessDenied", "Query-string authentication is not allowed."))

func lacks(calls ...string) func(*rig) {
	return inject(h.S3Call(calls...), h.S3Error(501, "NotImplemented", "This operation is not implemented."))
}

var ownerEnforced = inject(func(r *http.Request) bool {
	acl := r.Header.Get("X-Amz-Acl")
	return acl != "" && acl != "private" && acl != "bucket-owner-full-control"
}, h.S3Error(400, "AccessControlListNotSupported", "The bucket does not allow ACLs"))

func refuseHeader(prefix, code string) func(*rig) {
	return inject(func(r *http.Request) bool {
		for name := range r.Header {
			if strings.HasPrefix(name, prefix) {
				return true
			}
		}
		return false
	}, h.S3Error(400, code, "The request has a header that is not supported."))
}
