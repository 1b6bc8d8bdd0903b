package differential

import (
	"net/http"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var azureCases = []testCase{
	{name: plain, want: works},
	{name: "missing container", want: noPull("bucket_not_found"), set: params{"container": "regsitry"}},
	{name: "no `container`", want: fatal, set: params{"container": absent}},
	{name: "numeric `container`", want: fatal, set: params{"container": "2024"}},
	{name: "no `accountname`", want: fatal, set: params{"accountname": absent}},
	{name: "no `credentials.type`, as on 2.8", want: fatal, set: params{"credentials": absent}},
	{name: "unknown `credentials.type`", want: fatal, set: params{"credentials": "{type: sas}"}},
	{name: "`credentials` built from a variable", want: works, set: params{"credentials": absent}, env: []string{"REGISTRY_STORAGE_AZURE_CREDENTIALS_TYPE=shared_key"}},
	{name: "parameter names in mixed case", want: works, set: params{"accountname": absent, "AccountName": h.AzureAccount}},
	{name: "quoted `skipverify`", want: fatal, set: params{"skipverify": `"true"`}},
	{name: "`retry_delay` without a unit", want: fatal, set: params{"retry_delay": `"100"`}},
	{name: "`connectionstring`, which is never used", want: warns("config_ignored"), set: params{"connectionstring": "AccountName=other"}},
	{name: "slashes around `rootdirectory`", want: works, set: params{"rootdirectory": "/a/b/"}, flags: expectImages, arrange: storedUnder("a/b/")},
	{name: "`rootdirectory` changed, images expected", want: noPull("images_missing"), set: params{"rootdirectory": "/new"}, flags: expectImages},
	{name: "images under 2.8's leading slash", want: noPull("images_missing"), arrange: storedUnder("/")},
	{name: "images both with and without the leading slash", want: works, arrange: func(r *rig) {
		for key, content := range r.objects {
			r.put("/"+key, content)
		}
	}},
	{name: "corrupt blobs", want: noPull("data_corrupt"), arrange: corrupt},

	{name: "wrong key", want: noPull("credentials_rejected"), set: params{"accountkey": "bm90IHRoZSBrZXk="}},
	{name: "key that is not base64", want: fatal, set: params{"accountkey": "not-base64!"}},
	{name: "reader role", want: noPush("access_denied"), arrange: inject(h.Writes, azureDenied)},
	{name: "reader role in read-only mode", want: noPush("").except(readOnlyMode), storage: readOnly, arrange: inject(h.Writes, azureDenied)},
	{name: "no right to delete", want: noPush("access_denied"), arrange: inject(h.Method("DELETE"), azureDenied)},
	{name: "no right to list", want: noPull("access_denied"), arrange: inject(azureCall("list"), azureDenied)},
	{name: "no right to container properties", want: works, arrange: inject(func(r *http.Request) bool {
		return r.URL.Query().Get("restype") == "container" && !r.URL.Query().Has("comp")
	}, azureDenied)},
	{name: "account without append blobs", want: noPush("operation_unsupported"), arrange: inject(
		func(r *http.Request) bool { return r.Header.Get("X-Ms-Blob-Type") == "AppendBlob" },
		h.AzureError(400, "BlobTypeNotSupported", "The specified blob type is not supported by this account."))},
	{name: "copy refused", want: noPush("access_denied"),
		arrange: inject(func(r *http.Request) bool { return r.Header.Get("X-Ms-Copy-Source") != "" }, azureDenied)},

	{name: "connection refused", want: noPull("endpoint_unreachable").forNow(), arrange: down},
	{name: "endpoint that never answers", want: noPull("endpoint_timeout").forNow(), arrange: hangs},
	{name: "server busy", want: noPull("storage_error").forNow(), arrange: inject(h.All, h.AzureError(503, "ServerBusy", "The server is busy."))},
	{name: "web page as the endpoint", want: noPull("endpoint_not_storage"), arrange: inject(h.All, page(404))},
	{name: "unknown CA", want: noPull("tls_untrusted"), arrange: func(r *rig) {
		azureOverTLS(r)
		r.patience = 4 * time.Second // the driver retries even this
	}},
	{name: "private CA with `skipverify`", want: works, set: params{"skipverify": "true"}, arrange: azureOverTLS},
	{name: "HTTPS-only signed URLs on an HTTP endpoint", want: noPull("redirect_broken"), arrange: func(r *rig) { r.redirects = true }},
}

var azureDenied = h.AzureError(403, "AuthorizationPermissionMismatch", "This request is not authorized to perform this operation using this permission.")

func azureCall(comp string) h.Match {
	return func(r *http.Request) bool { return r.URL.Query().Get("comp") == comp }
}

func azureOverTLS(r *rig) {
	r.params["serviceurl"] = behindTLS(r, h.CertOptions{}).URL + "/" + h.AzureAccount
}
