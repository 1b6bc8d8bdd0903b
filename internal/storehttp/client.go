// Package storehttp is the HTTP client that the cloud drivers share, and the sorting of failures that no SDK explains.
package storehttp

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// maxErrorBody is how much of a dependency's error reply is read.
const maxErrorBody = 64 << 10

// Options says how to reach a store.
type Options struct {
	// Timeout bounds each request, its body included. Zero means no bound.
	Timeout    time.Duration
	SkipVerify bool
	// NoProxy ignores HTTP_PROXY and its relatives.
	NoProxy bool
	// RootCAs replaces the system's, if not nil.
	RootCAs *x509.CertPool
	// OnRequest, if not nil, is called for each request sent.
	OnRequest func()
}

// Client returns a client that bounds each request and each error body, and follows no redirect.
func Client(o Options) *http.Client {
	base := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: o.Timeout, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: o.SkipVerify, RootCAs: o.RootCAs},
		TLSHandshakeTimeout: o.Timeout,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     90 * time.Second,
	}
	if !o.NoProxy {
		base.Proxy = http.ProxyFromEnvironment
	}
	return &http.Client{
		Transport:     &transport{base: base, options: o},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// transport speaks HTTP/1.1 only: a stalled HTTP/2 connection would outlive the request that timed out on it, and
// keep a recovered store looking down.
type transport struct {
	base    *http.Transport
	options Options
}

var errPlainToTLS = errors.New("plain HTTP sent to a TLS port")

// requestError keeps the host of a failed request, without the URL, which may be signed.
type requestError struct {
	host string
	// timeout is the bound that was reached, if one was.
	timeout time.Duration
	err     error
}

func (e *requestError) Error() string { return e.host + ": " + e.err.Error() }
func (e *requestError) Unwrap() error { return e.err }

var errTimeout = errors.New("request timed out")

func (t *transport) CloseIdleConnections() { t.base.CloseIdleConnections() }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.options.OnRequest != nil {
		t.options.OnRequest()
	}
	ctx, cancel := t.bound(req.Context())
	explain := func(err error) error {
		if errors.Is(context.Cause(ctx), errTimeout) {
			return &requestError{host: req.URL.Host, timeout: t.options.Timeout, err: errTimeout}
		}
		return &requestError{host: req.URL.Host, err: err}
	}
	resp, err := t.base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		defer cancel()
		return nil, explain(err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		resp.Body = &boundBody{ReadCloser: resp.Body, cancel: cancel, explain: explain}
		return resp, nil
	}
	defer cancel()
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	if req.URL.Scheme == "http" && saysUseTLS(text) {
		return nil, explain(errPlainToTLS)
	}
	if err != nil {
		return nil, explain(err)
	}
	resp.Body = io.NopCloser(bytes.NewReader(text))
	return resp, nil
}

func (t *transport) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if t.options.Timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, t.options.Timeout, errTimeout)
}

// saysUseTLS knows the replies of Go's server, nginx and Apache.
func saysUseTLS(body []byte) bool {
	for _, phrase := range []string{"HTTP request to an HTTPS server", "plain HTTP request was sent to HTTPS port", "speaking plain HTTP to an SSL-enabled"} {
		if bytes.Contains(body, []byte(phrase)) {
			return true
		}
	}
	return false
}

type boundBody struct {
	io.ReadCloser
	cancel  context.CancelFunc
	explain func(error) error
}

func (b *boundBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *boundBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
