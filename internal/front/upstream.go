package front

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

// idleConnections is enough that a busy front never dials the registry for each request.
const idleConnections = 256

// replyTimeout bounds the wait for the headers of a reply that takes the registry no work to begin.
var replyTimeout = time.Minute

// transport tells a registry that hangs from one that is busy: a commit or a catalog may rightly take minutes.
type transport struct {
	root           string
	patient, quick *http.Transport
}

func newTransport(o Options, buffers *bufferPool) *transport {
	t := &transport{root: apiRoot(o.Prefix), patient: newPool(o, buffers), quick: newPool(o, buffers)}
	t.quick.ResponseHeaderTimeout = replyTimeout
	return t
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch kind := parseRoute(t.root, r.URL.Path).kind; {
	case reads && (kind == kindBase || kind == kindManifest || kind == kindBlob), kind == kindUpload && r.ContentLength == 0:
		return t.quick.RoundTrip(r)
	}
	return t.patient.RoundTrip(r)
}

func (t *transport) CloseIdleConnections() {
	t.patient.CloseIdleConnections()
	t.quick.CloseIdleConnections()
}

func newPool(o Options, buffers *bufferPool) *http.Transport {
	dialer := &net.Dialer{Timeout: o.DialTimeout}
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &upstreamConn{conn, buffers}, nil
		},
		TLSClientConfig:     o.UpstreamTLS,
		TLSHandshakeTimeout: o.DialTimeout,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     90 * time.Second,
		DisableCompression:  true,
		// Long, so that it is the registry that invites a body or refuses it.
		ExpectContinueTimeout: time.Minute,
		// A manifest and its headers arrive in one read.
		ReadBufferSize: 16 << 10,
	}
}

// upstreamConn sends request bodies through a larger buffer than io.Copy's, for fewer system calls.
type upstreamConn struct {
	net.Conn
	buffers *bufferPool
}

func (c *upstreamConn) ReadFrom(r io.Reader) (int64, error) {
	buffer := c.buffers.Get()
	defer c.buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, buffer)
}

// rewrite makes the registry see the request as if it had come directly, since it builds Location from it.
func rewrite(r *httputil.ProxyRequest, upstream *url.URL) {
	in, out := r.In.Header, r.Out.Header
	r.Out.URL.Scheme, r.Out.URL.Host = upstream.Scheme, upstream.Host
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := in[name]; ok {
			out[name] = values
		}
	}

	// The registry logs the first X-Forwarded-For, else X-Real-Ip: an ingress's word for the client must still win.
	if client, _, err := net.SplitHostPort(r.In.RemoteAddr); err == nil {
		if prior := in["X-Forwarded-For"]; len(prior) > 0 {
			out["X-Forwarded-For"] = []string{strings.Join(prior, ", ") + ", " + client}
		} else if len(in["X-Real-Ip"]) == 0 {
			out["X-Forwarded-For"] = []string{client}
		}
	}

	scheme := "http"
	if r.In.TLS != nil {
		scheme = "https"
	}
	if scheme != upstream.Scheme {
		nameScheme(out, scheme)
	}
}

// nameScheme tells the registry the client's scheme, unless an ingress already has.
func nameScheme(h http.Header, scheme string) {
	if h.Get("X-Forwarded-Proto") == "" {
		h.Set("X-Forwarded-Proto", scheme)
	}
	// Given Forwarded, the registry reads its first element and ignores X-Forwarded-Proto.
	if forwarded := h.Get("Forwarded"); forwarded != "" {
		if first, _, _ := strings.Cut(forwarded, ","); !strings.Contains(strings.ToLower(first), "proto=") {
			h["Forwarded"] = append([]string{"proto=" + scheme + ";" + forwarded}, h["Forwarded"][1:]...)
		}
	}
}
