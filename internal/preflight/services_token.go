package preflight

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

// tokenAuth judges the keys of auth.token, and returns a check of the files that they name, if they name any.
func tokenAuth(token config.Value, rules dialect.Services) (func(context.Context) []health.Finding, []health.Finding) {
	known := []string{"realm", "issuer", "service", "rootcertbundle", "autoredirect"}
	findings := requireStrings(token, "realm", "issuer", "service")
	redirect := token.Get("autoredirect")
	if kind := redirect.Kind(); kind != config.Absent && kind != config.Bool {
		findings = append(findings, redirect.Invalid(
			fmt.Sprintf("%s must be a boolean, not %s", redirect.Setting(), kind), "write true or false, without quotes"))
	}

	keys := &tokenKeys{bundle: token.Get("rootcertbundle"), anyKey: rules.TokenAnyKey}
	fix := "set it to the file with the token service's certificate"
	if rules.TokenJWKS {
		known = append(known, "jwks", "signingalgorithms", "autoredirectpath")
		keys.jwks = token.Get("jwks")
		fix += ", or set auth.token.jwks"
		if redirect.Bool() && token.Get("autoredirectpath").Kind() != config.Absent {
			findings = append(findings, requireStrings(token, "autoredirectpath")...)
		}
		findings = append(findings, signingAlgorithmFindings(token.Get("signingalgorithms"))...)
	}
	findings = append(findings, token.Unknown(known...)...)
	if !namesFile(keys.bundle) && !namesFile(keys.jwks) {
		return nil, append(findings, keys.bundle.Invalid(keys.bundle.Setting()+" must name a file: the registry has no key to verify tokens", fix))
	}
	return keys.judge, findings
}

func namesFile(v config.Value) bool {
	return v.Kind() == config.String && v.Text() != ""
}

func signingAlgorithmFindings(list config.Value) []health.Finding {
	if kind := list.Kind(); kind != config.Absent && kind != config.List {
		return []health.Finding{list.Invalid(fmt.Sprintf("%s must be a list, not %s", list.Setting(), kind), "write it as [RS256], or remove it")}
	}
	var findings []health.Finding
	for _, item := range list.Items() {
		if !slices.Contains(dialect.SigningAlgorithms, item.Text()) {
			findings = append(findings, item.Invalid(fmt.Sprintf("unknown signing algorithm %q", storehttp.Clean(item.Text())),
				"use one of "+strings.Join(dialect.SigningAlgorithms, ", ")))
		}
	}
	return findings
}

// tokenKeys reads its files once, as the registry does.
type tokenKeys struct {
	bundle, jwks config.Value
	anyKey       bool

	loaded       bool
	certificates []*x509.Certificate
}

func (k *tokenKeys) judge(context.Context) []health.Finding {
	if !k.loaded {
		if findings := k.load(); len(findings) > 0 {
			return findings
		}
		k.loaded = true
	}
	if len(k.certificates) == 0 {
		return nil
	}
	// A bundle keeps old certificates through a rotation, so only the longest-lived counts.
	last := slices.MaxFunc(k.certificates, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	const fix = "renew the token service's certificate, put it in the bundle and restart the registry"
	switch left := time.Until(last); {
	case left < 0:
		return []health.Finding{warningAt(k.bundle, health.AuthFileInvalid, fmt.Sprintf(
			"the newest certificate in %q expired on %s: tokens that carry a certificate chain are refused, those with a key ID still work",
			k.bundle.Text(), certificateDate(last)), fix)}
	case left <= expiryNotice:
		return []health.Finding{warningAt(k.bundle, health.CertificateExpiring,
			fmt.Sprintf("the newest certificate in %q expires on %s", k.bundle.Text(), certificateDate(last)), fix)}
	}
	return nil
}

func (k *tokenKeys) load() []health.Finding {
	var findings []health.Finding
	var set jose.JSONWebKeySet
	if namesFile(k.bundle) {
		findings = k.loadBundle()
	}
	if namesFile(k.jwks) {
		if data, err := readServiceFile(k.jwks.Text()); err != nil {
			findings = append(findings, unreadableFile(k.jwks, health.AuthFileInvalid, err))
		} else if json.Unmarshal(data, &set) != nil {
			// The parser's error may quote a private key.
			findings = append(findings, failureAt(k.jwks, health.AuthFileInvalid,
				fmt.Sprintf("%q is not a valid JSON Web Key Set", k.jwks.Text()), `give it the form {"keys": [...]}, with complete keys`))
		}
	}
	if len(findings) > 0 || len(k.certificates)+len(set.Keys) > 0 {
		return findings
	}
	if namesFile(k.bundle) {
		return []health.Finding{failureAt(k.bundle, health.AuthFileInvalid, fmt.Sprintf("%q holds no PEM certificate", k.bundle.Text()),
			"put the token service's certificate in it; a bare key or a DER file does not count")}
	}
	return []health.Finding{failureAt(k.jwks, health.AuthFileInvalid, fmt.Sprintf("%q holds no key", k.jwks.Text()),
		`list the token service's public keys under "keys"`)}
}

func (k *tokenKeys) loadBundle() []health.Finding {
	data, err := readServiceFile(k.bundle.Text())
	if err != nil {
		return []health.Finding{unreadableFile(k.bundle, health.AuthFileInvalid, err)}
	}
	k.certificates = nil
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		var problem string
		switch {
		case err != nil:
			problem = "cannot be parsed: " + storehttp.Clean(err.Error())
		case !k.anyKey && certificate.PublicKeyAlgorithm != x509.RSA && certificate.PublicKeyAlgorithm != x509.ECDSA:
			problem = fmt.Sprintf("has a key of type %s, and this registry knows only RSA and ECDSA", certificate.PublicKeyAlgorithm)
		default:
			k.certificates = append(k.certificates, certificate)
			continue
		}
		return []health.Finding{failureAt(k.bundle, health.AuthFileInvalid,
			fmt.Sprintf("certificate %d in %q %s", len(k.certificates)+1, k.bundle.Text(), problem), "replace or remove that certificate")}
	}
	return nil
}
