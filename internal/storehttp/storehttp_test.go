package storehttp

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

func serve(t *testing.T, secure bool, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if secure {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// raw answers each request with text and hangs up.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, text)
		conn.Close()
	}
}

func TestClassify(t *testing.T) {
	closed := serve(t, false, say(""))
	closed.Close()
	plain, secure := serve(t, false, say("")), serve(t, true, say(""))
	trusted := x509.NewCertPool()
	trusted.AddCert(secure.Certificate())
	short := Options{Timeout: 50 * time.Millisecond}

	for _, tc := range []struct {
		name, url string
		options   Options
		code      health.Code
		transient bool
	}{
		{"refused", closed.URL, Options{}, health.EndpointUnreachable, true},
		{"hung up", serve(t, false, raw("")).URL, Options{}, health.EndpointUnreachable, true},
		{"cut short", serve(t, false, raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx")).URL, Options{}, health.EndpointUnreachable, true},
		{"silent", serve(t, false, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).URL, short, health.EndpointTimeout, true},
		{"silent in the body", serve(t, false, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}).URL, short, health.EndpointTimeout, true},
		{"another protocol", serve(t, false, raw("-ERR unknown command\r\n")).URL, Options{}, health.EndpointNotStorage, false},
		{"https to a plain port", strings.Replace(plain.URL, "http:", "https:", 1), Options{}, health.TLSMismatch, false},
		{"http to a TLS port", strings.Replace(secure.URL, "https:", "http:", 1), Options{}, health.TLSMismatch, false},
		{"unknown CA", secure.URL, Options{}, health.TLSUntrusted, false},
		{"another name", strings.Replace(secure.URL, "127.0.0.1", "localhost", 1), Options{RootCAs: trusted}, health.TLSMismatch, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			resp, err := Client(tc.options).Get(tc.url + "/key?X-Amz-Signature=hush")
			if err == nil {
				_, err = io.ReadAll(resp.Body)
				resp.Body.Close()
			}
			got := Classify(err)
			if got == nil || got.Code != tc.code || got.Transient != tc.transient || got.Fix == "" || strings.Contains(got.Message, "hush") {
				t.Errorf("%v gave %+v; want %s, transient %v", err, got, tc.code, tc.transient)
			}
		})
	}

	if got := Classify(&net.OpError{Op: "dial", Err: &net.DNSError{Name: "minio", Err: "no such host", IsNotFound: true}}); got.Code != health.EndpointUnreachable || !got.Transient {
		t.Errorf("a DNS failure gave %+v", got)
	}
	for _, err := range []error{nil, context.Canceled, errors.New("the SDK's own")} {
		if got := Classify(err); got != nil {
			t.Errorf("%v gave %+v", err, got)
		}
	}
}

func TestAnEndlessErrorBodyIsCut(t *testing.T) {
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
		for r.Context().Err() == nil {
			_, _ = w.Write(make([]byte, 4096))
		}
	})
	status, body, err := Get(t.Context(), Options{}, s.URL, 1<<30)
	if err != nil || status != http.StatusBadGateway || len(body) != maxErrorBody {
		t.Errorf("got %d, %d bytes, %v", status, len(body), err)
	}
}

func TestStatus(t *testing.T) {
	for _, tc := range []struct {
		status      int
		contentType string
		code        health.Code
		transient   bool
	}{
		{200, "text/html", health.EndpointNotStorage, false},
		{302, "", health.EndpointNotStorage, false},
		{404, "text/html; charset=utf-8", health.EndpointNotStorage, false},
		{403, "", health.AccessDenied, false},
		{429, "text/html", health.StorageError, true},
		{501, "", health.OperationUnsupported, false},
		{502, "text/html", health.StorageError, true},
		{507, "", health.StorageFull, false},
	} {
		if got := Status(tc.status, tc.contentType, ""); got.Code != tc.code || got.Transient != tc.transient {
			t.Errorf("%d %s gave %+v; want %s, transient %v", tc.status, tc.contentType, got.Finding, tc.code, tc.transient)
		}
	}
}

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://me:pw@store/b/k?sig=hush&se=1": EOF`: `Get "https://store/b/k": EOF`,
		"PUT /b/k?sig=hush failed":                         "PUT /b/k failed",
		"two\r\nlines \x1b[31m\xff":                        "two lines [31m?",
		"http://me:p/w@store/b":                            "http://store/b",
		"http://store:80/a@b":                              "http://store:80/a@b",
		"is it there? no":                                  "is it there? no",
		strings.Repeat("é", 400):                           strings.Repeat("é", 300) + "…",
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestRedirect(t *testing.T) {
	blob, absent := storage.Sample{Head: []byte("blob")}, storage.Sample{}
	for _, tc := range []struct {
		name    string
		server  *httptest.Server
		options Options
		sample  storage.Sample
		code    health.Code
		impact  health.Impact
	}{
		{"works, on loopback", serve(t, false, say("blob and more")), Options{}, blob, health.RedirectPrivate, health.ImpactNone},
		{"absent, as it should be", serve(t, false, http.NotFound), Options{}, absent, health.RedirectPrivate, health.ImpactNone},
		{"absent", serve(t, false, http.NotFound), Options{}, blob, health.RedirectBroken, ""},
		{"other bytes", serve(t, false, say("page")), Options{}, blob, health.RedirectBroken, ""},
		{"refused", serve(t, false, raw("HTTP/1.1 403 No\r\n\r\nsig=hush")), Options{}, blob, health.RedirectBroken, ""},
		{"only the registry skips verification", serve(t, true, say("blob")), Options{SkipVerify: true}, blob, health.TLSUntrusted, health.ImpactNone},
		{"a warning hides no failure", serve(t, true, say("page")), Options{SkipVerify: true}, blob, health.RedirectBroken, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			err := Redirect(t.Context(), tc.options, tc.server.URL+"/k?sig=hush", tc.sample)
			got, ok := errors.AsType[*storage.Fault](err)
			if !ok || got.Code != tc.code || got.Impact != tc.impact || strings.Contains(got.Message, "hush") {
				t.Errorf("got %v, want %s with impact %q", err, tc.code, tc.impact)
			}
		})
	}
}

func TestPrivate(t *testing.T) {
	for host, want := range map[string]bool{
		"minio": true, "minio.storage.svc": true, "minio.storage.svc.cluster.local.": true, "10.1.2.3": true, "::1": true, "100.64.0.9": true,
		"bucket.s3.eu-west-1.amazonaws.com": false, "storage.googleapis.com": false, "203.0.113.7": false,
	} {
		if private(host) != want {
			t.Errorf("private(%q) is not %v", host, want)
		}
	}
}
