package azure

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/registrygate/registry-gate/internal/storehttp"
)

const maxReply = 64 << 10

// apiVersion asks for the registry's version of the API. A private cloud or an emulator may lack the SDK's newer one.
type apiVersion string

func (v apiVersion) Do(req *policy.Request) (*http.Response, error) {
	// The SDK sets the header under this key, which is not the canonical one.
	req.Raw().Header["x-ms-version"] = []string{string(v)}
	return req.Next()
}

// transport returns any reply but the store's own success as an error. The SDK's errors print whole replies, which may
// quote a signature.
type transport struct {
	client *http.Client
}

func (t transport) Do(req *http.Request) (*http.Response, error) {
	resp, err := t.client.Do(req)
	if err != nil {
		return nil, err
	}
	contentType := resp.Header.Get("Content-Type")
	page := strings.Contains(contentType, "html") && resp.Header.Get("x-ms-request-id") == ""
	notListing := req.URL.Query().Get("comp") == "list" && !strings.Contains(contentType, "xml")
	if resp.StatusCode/100 == 2 && !page && !notListing {
		return resp, nil
	}
	return nil, newRefusal(resp)
}

// refusal is a reply other than success.
type refusal struct {
	status int
	header http.Header
	// code is the store's name for the error. It is empty if something else answered.
	code, message string
	// detail explains a failed authentication. It quotes the signature, and is never shown.
	detail string
}

func newRefusal(resp *http.Response) *refusal {
	defer resp.Body.Close()
	var reply struct {
		XMLName                                  xml.Name `xml:"Error"`
		Code, Message, AuthenticationErrorDetail string
	}
	_ = xml.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&reply)
	message, _, _ := strings.Cut(reply.Message, "RequestId:")
	// A reply to HEAD has no body, but Azure repeats the message in the status line.
	phrase := strings.TrimSpace(strings.TrimPrefix(resp.Status, strconv.Itoa(resp.StatusCode)))
	if phrase == http.StatusText(resp.StatusCode) {
		phrase = ""
	}
	return &refusal{
		status: resp.StatusCode, header: resp.Header, detail: reply.AuthenticationErrorDetail,
		code:    storehttp.Clean(cmp.Or(resp.Header.Get("x-ms-error-code"), reply.Code)),
		message: storehttp.Clean(cmp.Or(message, phrase)),
	}
}

func (r *refusal) Error() string { return fmt.Sprintf("HTTP %d %s", r.status, r.code) }

// words is the reply as it may be shown to users.
func (r *refusal) words() string {
	return strings.Trim(r.code+": "+r.message, ": ")
}
