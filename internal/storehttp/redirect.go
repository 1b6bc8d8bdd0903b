package storehttp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

const (
	redirectSetting = "storage.redirect.disable"
	redirectFix     = "set `storage.redirect.disable: true`, so that the registry streams blobs itself"
)

// Redirect follows a signed URL to sample as a registry's client would: without credentials, and verifying TLS.
func Redirect(ctx context.Context, o Options, signedURL string, sample storage.Sample) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, signedURL, nil)
	if err != nil {
		return broken("the registry would send clients to an invalid URL")
	}
	req.Header.Set("Range", fmt.Sprintf("bytes=0-%d", max(len(sample.Head), 1)-1))

	skipVerify := o.SkipVerify
	o.SkipVerify = false
	fault := follow(o, req, sample)
	var warning *storage.Fault
	if fault != nil && skipVerify && (fault.Code == health.TLSUntrusted || fault.Code == health.TLSMismatch) {
		warning = definite(health.TLSUntrusted, "the registry skips TLS verification, but the clients that it redirects do not: "+fault.Message,
			"give clients the store's CA, or "+redirectFix)
		warning.Setting = "skipverify"
		o.SkipVerify = true
		fault = follow(o, req, sample)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case fault != nil && fault.Transient:
		return fault
	case fault != nil:
		return broken("clients cannot follow the registry's redirects: " + fault.Message)
	case warning == nil && private(req.URL.Hostname()):
		warning = definite(health.RedirectPrivate,
			fmt.Sprintf("pulls are redirected to %s, which clients outside this network cannot reach", req.URL.Host), redirectFix)
		warning.Setting = redirectSetting
	case warning == nil:
		return nil
	}
	warning.Impact = health.ImpactNone
	return warning
}

func follow(o Options, req *http.Request, sample storage.Sample) *storage.Fault {
	client := Client(o)
	client.CheckRedirect = nil
	defer client.CloseIdleConnections()
	failed := func(err error) *storage.Fault {
		if fault := Classify(err); fault != nil {
			return fault
		}
		return definite(health.RedirectBroken, Clean(err.Error()), "")
	}
	resp, err := client.Do(req)
	if err != nil {
		return failed(err)
	}
	defer resp.Body.Close()
	switch {
	case sample.Head == nil && resp.StatusCode == http.StatusNotFound:
		return nil
	case resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent:
		// The body stays out: a refusal may quote the signature.
		return Status(resp.StatusCode, resp.Header.Get("Content-Type"), "")
	}
	got, err := io.ReadAll(io.LimitReader(resp.Body, int64(len(sample.Head))))
	if err != nil {
		return failed(err)
	}
	if sample.Head == nil || !bytes.Equal(got, sample.Head) {
		return definite(health.RedirectBroken, "a signed URL gave something other than the object", "")
	}
	return nil
}

func broken(message string) *storage.Fault {
	fault := definite(health.RedirectBroken, message, redirectFix)
	fault.Setting = redirectSetting
	return fault
}

// private goes by the name alone: a public name that resolves privately here, as behind a VPC endpoint, works outside too.
func private(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsPrivate() || !addr.IsGlobalUnicast() || netip.MustParsePrefix("100.64.0.0/10").Contains(addr)
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	for _, suffix := range []string{".svc", ".local", ".internal", ".localhost", ".lan", ".home.arpa"} {
		if strings.HasSuffix(host, suffix) {
			return true
		}
	}
	return !strings.Contains(host, ".")
}
