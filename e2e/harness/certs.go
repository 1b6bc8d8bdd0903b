package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// CertOptions describe a certificate. The zero value is good for loopback, for a year.
type CertOptions struct {
	Hosts    []string
	NotAfter time.Time
}

// Cert is a certificate that the test CA signed.
type Cert struct {
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// NewCert issues a certificate and writes it and its key as PEM files.
func NewCert(t T, o CertOptions) Cert {
	t.Helper()
	cert := issue(o)
	return Cert{
		CertFile: File(t, "tls.crt", encodePEM("CERTIFICATE", cert.Certificate[0])),
		KeyFile:  File(t, "tls.key", encodePEM("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(cert.PrivateKey)))),
		TLS:      cert,
	}
}

// CAFile writes the test CA's certificate. A child trusts it when SSL_CERT_FILE names the file.
func CAFile(t T) string {
	t.Helper()
	return File(t, "ca.crt", encodePEM("CERTIFICATE", authority().Certificate[0]))
}

// CAPool holds the test CA alone.
func CAPool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(authority().Leaf)
	return pool
}

var authority = sync.OnceValue(func() tls.Certificate {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "registry-gate test CA"},
		NotAfter: time.Now().AddDate(2, 0, 0),
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true,
	}
	return sign(template, nil)
})

func issue(o CertOptions) tls.Certificate {
	if o.Hosts == nil {
		o.Hosts = []string{"localhost", "127.0.0.1"}
	}
	if o.NotAfter.IsZero() {
		o.NotAfter = time.Now().AddDate(1, 0, 0)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: o.Hosts[0]},
		NotAfter:    o.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range o.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	ca := authority()
	return sign(template, &ca)
}

// sign makes a key and its certificate, self-signed if issuer is nil.
func sign(template *x509.Certificate, issuer *tls.Certificate) tls.Certificate {
	key := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().AddDate(-1, 0, 0)
	der := sure(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: sure(x509.ParseCertificate(der))}
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// sure is for calls that can fail only through a mistake in this package.
func sure[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}
