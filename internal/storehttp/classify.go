package storehttp

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// Classify sorts a failure to get a reply at all. It returns nil for any other error, and for a cancelled request.
func Classify(err error) *storage.Fault {
	if err == nil || errors.Is(err, context.Canceled) {
		return nil
	}
	host := hostOf(err)
	if fault := classifyTLS(err, host); fault != nil {
		return fault
	}
	request, sent := errors.AsType[*requestError](err)
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return transient(health.EndpointUnreachable, fmt.Sprintf("cannot resolve %s: %s", dns.Name, Clean(dns.Err)),
			"correct the host name, or the DNS that should know it")
	}
	const checkPath = "check the address and port, that the service is up, and any firewall, network policy or proxy on the way"
	if sent && request.timeout > 0 {
		return transient(health.EndpointTimeout, fmt.Sprintf("%s did not answer within %s", host, request.timeout), checkPath)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return transient(health.EndpointTimeout, host+" did not answer in time", checkPath)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		if op.Op == "proxyconnect" {
			host = "the proxy for " + host
		}
		// The innermost error leaves out the local port, which would make each message differ from the last.
		return transient(health.EndpointUnreachable, fmt.Sprintf("cannot reach %s: %s", host, Clean(innermost(op).Error())), checkPath)
	}
	switch {
	case !sent:
		return nil
	case strings.Contains(request.err.Error(), "malformed HTTP"):
		return definite(health.EndpointNotStorage, host+" does not speak HTTP", "correct the port")
	case strings.Contains(request.err.Error(), "invalid header field"):
		return definite(health.ConfigInvalid, "a setting holds a character that HTTP cannot send, such as a line break",
			"remove it; a secret made with `echo` ends in one")
	case strings.Contains(request.err.Error(), "unsupported protocol scheme"), strings.Contains(request.err.Error(), "no Host in request"):
		return definite(health.EndpointUnreachable, "the endpoint is not an http:// or https:// URL", "correct the endpoint")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return transient(health.EndpointUnreachable, host+" closed the connection without an answer", checkPath)
	}
	return transient(health.EndpointUnreachable, fmt.Sprintf("cannot reach %s: %s", host, Clean(request.err.Error())), checkPath)
}

func classifyTLS(err error, host string) *storage.Fault {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return definite(health.TLSMismatch, host+" speaks plain HTTP, not HTTPS",
			"use the port that serves HTTPS, or start the endpoint with http:// if plain HTTP is intended")
	case errors.Is(err, errPlainToTLS), strings.Contains(err.Error(), `malformed HTTP response "\x15\x03`):
		return definite(health.TLSMismatch, host+" speaks HTTPS, not plain HTTP", "start the endpoint with https://")
	}
	if name, ok := errors.AsType[x509.HostnameError](err); ok {
		return definite(health.TLSMismatch, fmt.Sprintf("the certificate of %s is for another name: %s", host, Clean(name.Error())),
			"use a name that the certificate covers, or reissue it")
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return definite(health.TLSUntrusted, fmt.Sprintf("the certificate of %s is valid only from %s to %s", host,
			invalid.Cert.NotBefore.UTC().Format("2006-01-02"), invalid.Cert.NotAfter.UTC().Format("2006-01-02")),
			"renew that certificate, or correct this machine's clock")
	}
	if verify, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return definite(health.TLSUntrusted, fmt.Sprintf("the certificate of %s is not trusted: %s", host, Clean(verify.Err.Error())),
			"give the registry and the gate its CA, through SSL_CERT_FILE or SSL_CERT_DIR")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return definite(health.TLSMismatch, fmt.Sprintf("%s refused the TLS handshake: %s", host, Clean(op.Err.Error())),
			"check the host name, and the TLS versions and client certificates that the server demands")
	}
	return nil
}

func hostOf(err error) string {
	if request, ok := errors.AsType[*requestError](err); ok {
		return request.host
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if u, err := url.Parse(failed.URL); err == nil && u.Host != "" {
			return u.Host
		}
	}
	return "the endpoint"
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// Status sorts a reply that carries no error code known to the driver. detail is the store's own words, if any.
func Status(status int, contentType, detail string) *storage.Fault {
	reply := strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
	page := strings.HasPrefix(strings.ToLower(contentType), "text/html")
	if detail = Clean(detail); detail != "" && !page {
		reply += ": " + detail
	}
	switch {
	case status == http.StatusInsufficientStorage:
		return definite(health.StorageFull, "the store is full: "+reply, "free some space, or raise the quota")
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests,
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return transient(health.StorageError, "the store answered "+reply, "look at the store's own status and logs")
	case page, status < http.StatusBadRequest:
		return definite(health.EndpointNotStorage,
			fmt.Sprintf("the endpoint is not the store's API: it answered %s with content type %q", reply, Clean(contentType)),
			"use the address and port of the storage API, not of a console, login page or proxy")
	case status == http.StatusNotImplemented, status == http.StatusMethodNotAllowed:
		return definite(health.OperationUnsupported, "the store lacks a call that the registry makes: "+reply,
			"use a store, or a version of it, that has the call")
	case status == http.StatusUnauthorized:
		return definite(health.CredentialsRejected, "the store answered "+reply, "correct the credentials")
	case status == http.StatusForbidden:
		return definite(health.AccessDenied, "the store answered "+reply, "grant the registry's identity access")
	}
	return definite(health.StorageError, "the store answered "+reply, "look for this request in the store's logs")
}

var (
	urlQuery    = regexp.MustCompile(`(://[^\s?"']*|\s/[^\s?"']*)\?[^\s"']+`)
	urlUserinfo = regexp.MustCompile(`://([^\s/:]*:\d*[^\s/\d]\S*|[^\s/]*)@`)
)

// Clean makes a dependency's words safe to show: one bounded line, without a URL's query or password.
func Clean(text string) string {
	const limit = 300
	text = urlUserinfo.ReplaceAllString(urlQuery.ReplaceAllString(text, "$1"), "://")
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsPrint(r)
	}), " ")
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit]) + "…"
	}
	return text
}

func definite(code health.Code, message, fix string) *storage.Fault {
	return &storage.Fault{Finding: health.Finding{Code: code, Message: message, Fix: fix}}
}

func transient(code health.Code, message, fix string) *storage.Fault {
	fault := definite(code, message, fix)
	fault.Transient = true
	return fault
}
