package front

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// issue writes a self-signed pair for 127.0.0.1 into dir.
func issue(t *testing.T, dir string, serial int64) (certFile, keyFile string) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(nil, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	certFile, keyFile = filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	if err := errors.Join(certErr, keyErr,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	return certFile, keyFile
}

func TestRenewedCertificateIsServedOnceWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		certFile, keyFile := issue(t, t.TempDir(), 1)
		newCert, newKey := issue(t, t.TempDir(), 2)
		r := newRig(t, Options{CertFile: certFile, KeyFile: keyFile})
		for _, step := range []struct {
			from, to string
			want     int64
		}{{newCert, certFile, 1}, {certFile, certFile, 1}, {newKey, keyFile, 2}} {
			if err := os.Rename(step.from, step.to); err != nil {
				t.Fatal(err)
			}
			time.Sleep(rereadInterval)
			if pair, _ := r.server.TLSConfig.GetCertificate(nil); pair.Leaf.SerialNumber.Int64() != step.want {
				t.Errorf("after %s changed: serving %v, want %d", step.to, pair.Leaf.SerialNumber, step.want)
			}
		}
		if log := r.logged(); strings.Count(log, "keeping the certificate") != 1 || strings.Count(log, "renewed") != 1 {
			t.Errorf("want each event logged once, got:\n%s", log)
		}
	})
}

func TestRegistryLearnsTheClientsScheme(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Forwarded-Proto")) })

	certFile, keyFile := issue(t, t.TempDir(), 1)
	r := start(t, Options{CertFile: certFile, KeyFile: keyFile}, echo)
	roots := x509.NewCertPool()
	text, _ := os.ReadFile(certFile)
	roots.AppendCertsFromPEM(text)
	r.url, r.client.Transport = strings.Replace(r.url, "http", "https", 1), &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	if got := r.do(t, http.MethodGet, "/", nil); got.body != "https" {
		t.Errorf("TLS front, plain registry: %+v", got)
	}

	upstream := httptest.NewTLSServer(echo)
	defer upstream.Close()
	if got := startBefore(t, Options{}, upstream.URL).do(t, http.MethodGet, "/", nil); got.status != http.StatusServiceUnavailable {
		t.Errorf("untrusted registry: %+v", got)
	}
	roots.AddCert(upstream.Certificate())
	if got := startBefore(t, Options{UpstreamTLS: &tls.Config{RootCAs: roots}}, upstream.URL).do(t, http.MethodGet, "/", nil); got.body != "http" {
		t.Errorf("plain front, TLS registry: %+v", got)
	}
}
