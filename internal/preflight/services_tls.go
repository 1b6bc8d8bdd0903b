package preflight

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

const expiryNotice = 14 * 24 * time.Hour

func certificateDate(t time.Time) string {
	return t.UTC().Format("2006-01-02 15:04 UTC")
}

func tlsService(in serviceInput) ([]health.Check, []health.Finding) {
	section := in.cfg.Get("http", "tls")
	certificate, acme := section.Get("certificate"), section.Get("letsencrypt", "cachefile")
	if certificate.Text() == "" && acme.Text() == "" {
		return nil, plainHTTPFindings(section)
	}

	findings := tlsOptionFindings(section, in.cfg.Dialect.Services)
	if acme.Text() != "" && certificate.Text() != "" {
		return nil, append(findings, acme.Invalid("http.tls.certificate and http.tls.letsencrypt cannot both be set", "remove one of them"))
	}
	return []health.Check{in.startupCheck("tls", (&listenerTLS{section: section}).judge)}, findings
}

// plainHTTPFindings warns of a setting that suggests TLS where there will be none.
func plainHTTPFindings(section config.Value) []health.Finding {
	for _, v := range []config.Value{section.Get("key"), section.Get("clientcas", "0"), section.Get("letsencrypt", "email")} {
		if v.Text() != "" {
			return []health.Finding{v.Ignored(v.Setting()+" has no effect without a certificate: the registry serves plain HTTP",
				"set http.tls.certificate, or http.tls.letsencrypt.cachefile")}
		}
	}
	return nil
}

func tlsOptionFindings(section config.Value, rules dialect.Services) []health.Finding {
	var findings []health.Finding
	minimum := section.Get("minimumtls")
	if !slices.Contains(rules.TLSVersions, cmp.Or(minimum.Text(), "tls1.2")) {
		findings = append(findings, minimum.Invalid(fmt.Sprintf("this registry has no TLS version %q", storehttp.Clean(minimum.Text())),
			"use one of "+strings.Join(rules.TLSVersions, ", ")))
	}
	if mode := section.Get("clientauth"); mode.Text() != "" && len(section.Get("clientcas").Items()) == 0 {
		findings = append(findings, mode.Ignored(mode.Setting()+" has no effect without CAs: no client is asked for a certificate",
			"set http.tls.clientcas"))
	}
	if rules.CiphersUnreadAtTLS13 && minimum.Text() == "tls1.3" {
		return findings
	}
	for _, suite := range section.Get("ciphersuites").Items() {
		if !slices.Contains(rules.CipherSuites, suite.Text()) {
			findings = append(findings, suite.Invalid(fmt.Sprintf("this registry has no cipher suite %q", storehttp.Clean(suite.Text())),
				"remove it, or use its IANA name, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"))
		}
	}
	return findings
}

// listenerTLS judges the certificate that the registry loaded at its start, and serves whatever becomes of the files.
type listenerTLS struct {
	section config.Value
	loaded  bool
	leaf    *x509.Certificate // nil with Let's Encrypt
}

func (l *listenerTLS) judge(context.Context) []health.Finding {
	if !l.loaded {
		_, findings := loadCAFiles(l.section.Get("clientcas"))
		if l.section.Get("certificate").Text() != "" {
			pair, more := loadKeyPair(l.section)
			l.leaf, findings = pair.Leaf, append(more, findings...)
		}
		if len(findings) > 0 {
			return findings
		}
		l.loaded = true
	}
	if l.leaf == nil {
		return []health.Finding{warningAt(l.section.Get("letsencrypt"), health.NotVerified,
			"the registry gets its certificate from Let's Encrypt once it runs, which the gate cannot try", "watch the certificate from outside")}
	}
	v := l.section.Get("certificate")
	findings := l.validity(v)
	if len(findings) == 0 && len(l.leaf.DNSNames)+len(l.leaf.IPAddresses) == 0 {
		findings = append(findings, warningAt(v, health.CertificateInvalid,
			fmt.Sprintf("the certificate in %q has no subject alternative name, so clients that verify it refuse it", v.Text()),
			"reissue it with the registry's name as a subject alternative name"))
	}
	return findings
}

func (l *listenerTLS) validity(v config.Value) []health.Finding {
	f, found := judgeDates(l.leaf, fmt.Sprintf("the certificate in %q", v.Text()), "renew it, then restart the registry, which reads it only at its start")
	if !found {
		return nil
	}
	if now := time.Now(); now.After(l.leaf.NotBefore) && l.renewed(now) {
		// The registry may have been restarted without the gate, so this cannot be a failure.
		return []health.Finding{warningAt(v, health.CertificateExpiring,
			fmt.Sprintf("%q has been renewed, but unless the registry has restarted it serves the old certificate, valid until %s",
				v.Text(), certificateDate(l.leaf.NotAfter)),
			"restart the registry and the gate")}
	}
	f.Setting, f.Source = v.Setting(), v.Source()
	return []health.Finding{f}
}

// judgeDates reports a certificate that clients refuse, or soon will.
func judgeDates(leaf *x509.Certificate, name, renew string) (f health.Finding, found bool) {
	f = health.Finding{Code: health.CertificateInvalid, Impact: health.ImpactPull, Fix: renew}
	switch left, early := time.Until(leaf.NotAfter), time.Until(leaf.NotBefore); {
	case early > 0:
		f.Message, f.Fix = name+" is not valid before "+certificateDate(leaf.NotBefore), "correct the clock of this machine or of the issuer"
		// A certificate issued a moment ago, by a clock slightly ahead, only needs waiting for.
		f.Transient = early < 5*time.Minute
	case left < 0:
		f.Message = name + " expired on " + certificateDate(leaf.NotAfter)
	case left <= expiryNotice:
		f.Code, f.Impact, f.Message = health.CertificateExpiring, health.ImpactNone, name+" expires on "+certificateDate(leaf.NotAfter)
	}
	return f, f.Message != ""
}

// frontService watches the certificate of the gate's own front.
func frontService(in serviceInput) ([]health.Check, []health.Finding) {
	if in.frontCertificate == nil {
		return nil, nil
	}
	return []health.Check{in.startupCheck("front", func(context.Context) []health.Finding {
		f, found := judgeDates(in.frontCertificate(), "the front's certificate", "renew it; the front picks it up by itself")
		if !found {
			return nil
		}
		f.Source = "--front-tls-cert"
		return []health.Finding{f}
	})}, nil
}

func (l *listenerTLS) renewed(now time.Time) bool {
	pair, findings := loadKeyPair(l.section)
	return len(findings) == 0 && pair.Leaf.NotAfter.After(l.leaf.NotAfter) && pair.Leaf.NotAfter.After(now)
}
