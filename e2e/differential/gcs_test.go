package differential

import (
	"net/http"
	"os"
	"strings"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var gcsCases = []testCase{
	{name: plain, want: works},
	{name: "missing bucket", want: noPull("bucket_not_found"), set: params{"bucket": "regsitry"}},
	{name: "no `bucket`", want: fatal, set: params{"bucket": absent}},
	{name: "slashes around `rootdirectory`", want: works, set: params{"rootdirectory": "/a/b/"}, flags: expectImages, arrange: storedUnder("a/b/")},
	{name: "`rootdirectory` changed, images expected", want: noPull("images_missing"), set: params{"rootdirectory": "/new"}, flags: expectImages},
	{name: "null `rootdirectory`, images expected", want: noPull("images_missing"), set: params{"rootdirectory": ""}, flags: expectImages},
	{name: "corrupt blobs", want: noPull("data_corrupt"), arrange: corrupt},
	{name: "quoted `chunksize`", want: works, set: params{"chunksize": `"262144"`}, arrange: func(r *rig) { r.layerSize = 600 << 10 }},
	{name: "`chunksize` not a multiple of 256 KiB", want: fatal, set: params{"chunksize": "300000"}},
	{name: "`maxconcurrency: 1`", want: works, set: params{"maxconcurrency": "1"}},
	{name: "`maxconcurrency: many`", want: fatal, set: params{"maxconcurrency": "many"}},
	{name: "misspelt parameter", want: warns("config_ignored"), set: params{"chunk_size": "1"}},

	{name: "missing key file", want: noStart("credentials_missing"), set: params{"keyfile": "missing/key.json"}},
	{name: "empty `keyfile`", want: fatal, set: params{"keyfile": `""`}},
	{name: "key file that is not JSON", want: fatal, arrange: keyFile("not a key")},
	{name: "key file of a user's login", want: fatal, arrange: keyFile(`{"type":"authorized_user","client_id":"a","client_secret":"b","refresh_token":"c"}`)},
	{name: "key inline as `credentials`", want: works, set: params{"keyfile": absent}, arrange: func(r *rig) {
		key, err := os.ReadFile(gcs(r.t).KeyFile)
		h.Must(r.t, err)
		r.params["credentials"] = string(key)
	}},
	{name: "`credentials` built from variables", want: fatal, set: params{"keyfile": absent}, env: []string{"REGISTRY_STORAGE_GCS_CREDENTIALS_TYPE=service_account"}},
	{name: "key in `GOOGLE_APPLICATION_CREDENTIALS`", want: works, set: params{"keyfile": absent},
		arrange: func(r *rig) { r.setenv("GOOGLE_APPLICATION_CREDENTIALS", gcs(r.t).KeyFile) }},
	{name: "`GOOGLE_APPLICATION_CREDENTIALS` names no file", want: noStart("credentials_missing"), set: params{"keyfile": absent},
		env: []string{"GOOGLE_APPLICATION_CREDENTIALS=missing/key.json"}},
	{name: "workload identity", want: works, arrange: workloadIdentity(h.Reply(200, "application/json", `{"keyId":"1","signedBlob":"c2lnbmVk"}`))},
	{name: "workload identity that may not sign", want: noPull("access_denied"), arrange: workloadIdentity(signingDenied)},
	{name: "workload identity that may not sign, redirects off", want: works, storage: "redirect: {disable: true}", arrange: workloadIdentity(signingDenied)},
	{name: "revoked key", want: noPull("credentials_rejected"), arrange: func(r *rig) {
		keyFile(h.GCSKey(h.Stub(r.t, h.Reply(400, "application/json", `{"error":"invalid_grant","error_description":"Invalid JWT Signature."}`))))(r)
		// The SDK can also sign its own token, which the emulator would not check.
		r.proxy.Inject(h.All, h.GCSError(401, "authError", "Invalid Credentials"))
	}},

	{name: "no role on the bucket", want: noPull("access_denied"), arrange: inject(h.All, forbidden("list"))},
	{name: "viewer role", want: noPush("access_denied"), arrange: inject(h.Writes, forbidden("create"))},
	{name: "viewer role in read-only mode", want: noPush("").except(readOnlyMode), storage: readOnly, arrange: inject(h.Writes, forbidden("create"))},
	{name: "no `storage.objects.delete`", want: noPush("access_denied"), arrange: inject(h.Method("DELETE"), forbidden("delete"))},
	{name: "no `storage.objects.list`", want: noPull("access_denied"), arrange: inject(func(r *http.Request) bool {
		return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/o")
	}, forbidden("list"))},
	{name: "no right to bucket metadata", want: works, arrange: func(r *rig) {
		r.proxy.Inject(func(req *http.Request) bool { return strings.HasSuffix(req.URL.Path, "/b/"+r.bucket) },
			h.GCSError(403, "forbidden", "Permission 'storage.buckets.get' denied on resource."))
	}},
	{name: "retention policy", want: noPush("access_denied"), arrange: inject(h.Method("DELETE"),
		h.GCSError(403, "retentionPolicyNotMet", "The object is subject to the bucket's retention policy and cannot be deleted."))},
	{name: "resumable uploads refused", want: noPush("access_denied"),
		arrange: inject(func(r *http.Request) bool { return r.URL.Query().Get("uploadType") == "resumable" }, forbidden("create"))},
	{name: "rewrite refused", want: noPush("access_denied"),
		arrange: inject(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/rewriteTo/") }, forbidden("create"))},

	{name: "connection refused", want: noPull("endpoint_unreachable").forNow(), arrange: down},
	{name: "endpoint that never answers", want: noPull("endpoint_timeout").forNow(), arrange: hangs},
	{name: "service unavailable", want: noPull("storage_error").forNow(), arrange: inject(h.All, h.GCSError(503, "backendError", "Backend Error"))},
	{name: "captive portal", want: noPull("endpoint_not_storage"), arrange: inject(h.All, page(200))},
	{name: "signed URLs refused", want: noPull("redirect_broken"), arrange: inject(func(r *http.Request) bool {
		return r.URL.Query().Has("Signature") || r.URL.Query().Has("X-Goog-Signature")
	}, h.S3Error(403, "SignatureDoesNotMatch", "Access denied."))},
	{name: "`STORAGE_EMULATOR_HOST`", want: works, storage: "redirect: {disable: true}", arrange: func(r *rig) { r.setenv("STORAGE_EMULATOR_HOST", r.proxy.URL) }},
}

var signingDenied = h.GCSError(403, "forbidden", "Permission 'iam.serviceAccounts.signBlob' denied on resource (or it may not exist).")

// workloadIdentity replaces the key with a metadata server on loopback, and answers requests for signatures with sign.
func workloadIdentity(sign http.HandlerFunc) func(*rig) {
	return func(r *rig) {
		const account = "/computeMetadata/v1/instance/service-accounts/default/"
		metadata := http.NewServeMux()
		metadata.Handle(account+"token", h.Reply(200, "application/json", `{"access_token":"`+h.GCSToken+`","token_type":"Bearer","expires_in":3600}`))
		metadata.Handle(account+"email", h.Reply(200, "text/plain", "registry@e2e.iam.gserviceaccount.com"))
		r.setenv("GCE_METADATA_HOST", strings.TrimPrefix(h.Stub(r.t, metadata), "http://"))
		r.params["keyfile"], r.hosts["iamcredentials.googleapis.com"] = absent, sign
	}
}

func keyFile(content string) func(*rig) {
	return func(r *rig) { r.params["keyfile"] = h.File(r.t, "key.json", content) }
}

func forbidden(verb string) http.HandlerFunc {
	return h.GCSError(403, "forbidden", "Permission 'storage.objects."+verb+"' denied on resource (or it may not exist).")
}
