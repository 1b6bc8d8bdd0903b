package gcs

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/registrygate/registry-gate/internal/storehttp"
)

const maxReply = 64 << 10

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// refusal is a reply other than success. Transports return it as an error, so that no library retries or rewords it.
type refusal struct {
	status int
	header http.Header
	// google is set when the body has one of Google's error formats, and reason and message come from it.
	google          bool
	reason, message string
}

func (r *refusal) Error() string { return fmt.Sprintf("HTTP %d", r.status) }

// says reports whether the reason or the message holds one of the lower-case phrases.
func (r *refusal) says(phrases ...string) bool {
	text := strings.ToLower(r.reason + " " + r.message)
	for _, p := range phrases {
		if strings.Contains(text, p) {
			return true
		}
	}
	return false
}

// words is the reply as it may be shown to users.
func (r *refusal) words() string {
	return storehttp.Clean(cmp.Or(r.message, r.reason, http.StatusText(r.status)))
}

// newRefusal consumes a reply. It goes by the body alone, since the upload service labels its JSON as HTML.
func newRefusal(resp *http.Response) *refusal {
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	r := &refusal{status: resp.StatusCode, header: resp.Header}

	var api struct {
		Error struct {
			Code            int
			Message, Status string
			Errors, Details []struct{ Reason string }
		}
	}
	var oauth struct {
		Error       string
		Description string `json:"error_description"`
	}
	var media struct {
		XMLName                xml.Name `xml:"Error"`
		Code, Message, Details string
	}
	switch {
	case json.Unmarshal(body, &api) == nil && api.Error.Code != 0:
		r.google, r.reason, r.message = true, api.Error.Status, api.Error.Message
		for _, e := range append(api.Error.Errors, api.Error.Details...) {
			r.reason += " " + e.Reason
		}
	case json.Unmarshal(body, &oauth) == nil && oauth.Error != "":
		r.google, r.reason, r.message = true, oauth.Error, oauth.Description
	case xml.Unmarshal(body, &media) == nil && media.Code != "":
		r.google, r.reason, r.message = true, media.Code, cmp.Or(media.Details, media.Message)
	case !bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		r.message = string(body)
	}
	return r
}

// exchange sends a request and returns a successful reply, or a refusal.
func exchange(client *http.Client, req *http.Request) (*http.Response, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	// An upload session answers 308 to ask for more.
	if resp.StatusCode/100 == 2 || (resp.StatusCode == http.StatusPermanentRedirect && req.Method == http.MethodPut) {
		return resp, nil
	}
	return nil, newRefusal(resp)
}

// send makes a request as the registry's identity.
func (d *driver) send(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if d.options.UserAgent != "" {
		req.Header.Set("User-Agent", d.options.UserAgent)
	}
	if d.options.Emulator == "" {
		token, err := d.identity.token(req.Context())
		if err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, err
		}
		token.SetAuthHeader(req)
	}
	return exchange(d.client, req)
}

// sendJSON is send for calls that answer with a JSON object. Anything else is not the store speaking.
func (d *driver) sendJSON(req *http.Request) (*http.Response, error) {
	resp, err := d.send(req)
	if err != nil || resp.StatusCode == http.StatusNoContent {
		return resp, err
	}
	body := bufio.NewReader(resp.Body)
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
	start, err := body.Peek(16)
	if err != nil && !errors.Is(err, io.EOF) {
		resp.Body.Close()
		return nil, err
	}
	start = bytes.TrimSpace(start)
	// Emulators answer a delete with 200 and nothing, or null.
	if bytes.HasPrefix(start, []byte("{")) || (req.Method == http.MethodDelete && !bytes.HasPrefix(start, []byte("<"))) {
		return resp, nil
	}
	return nil, newRefusal(resp)
}

// request makes a call that the SDK lacks.
func (d *driver) request(ctx context.Context, method, target string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	return d.send(req)
}

// post is request for a JSON call.
func (d *driver) post(ctx context.Context, target string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := d.sendJSON(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(out)
}
