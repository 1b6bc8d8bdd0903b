package preflight

import (
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage/s3"
)

const maxCABundle = 16 << 20

func (p *s3Params) aboutVariable(name string, code health.Code, message, fix string) {
	impact := health.ImpactPull
	if code == health.ConfigIgnored {
		impact = health.ImpactNone
	}
	p.findings = append(p.findings, health.Finding{Check: configCheck, Code: code, Impact: impact, Source: name, Message: message, Fix: fix})
}

func (p *s3Params) variableIsOn(name string) bool {
	return p.rules.Variables[name] != nil && strings.EqualFold(p.cfg.Getenv(name), "true")
}

// checkVariables judges the AWS SDK's own variables, which the registry's SDK reads behind the config's back.
func (p *s3Params) checkVariables() {
	for _, name := range slices.Sorted(maps.Keys(p.rules.Variables)) {
		value, allowed := p.cfg.Getenv(name), p.rules.Variables[name]
		if value != "" && !slices.ContainsFunc(allowed, func(a string) bool { return strings.EqualFold(a, value) }) {
			p.aboutVariable(name, health.ConfigInvalid, name+" has a value that stops the registry", "set it to "+strings.Join(allowed, " or "))
		}
	}
	if p.rules.Calls.SDKv2 {
		return
	}
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} {
		if p.cfg.Getenv(name) != "" && p.text("regionendpoint") == "" {
			p.aboutVariable(name, health.ConfigIgnored, "the registry ignores "+name+", and goes to Amazon", "set `regionendpoint`")
		}
	}
	if name := "AWS_SDK_GO_CLIENT_TLS_CERT"; p.cfg.Getenv(name) != "" && !p.rules.Calls.OldCredentials {
		p.unverifiable("", name, "the registry shows the store a client certificate", "check the store by other means")
	}
}

func (p *s3Params) caBundle() *x509.CertPool {
	const name = "AWS_CA_BUNDLE"
	file := p.cfg.Getenv(name)
	if file == "" {
		return nil
	}
	if p.rules.CABundleFatal {
		p.aboutVariable(name, health.ConfigInvalid, fmt.Sprintf("%s does not start with %s set", p.cfg.Dialect.Name, name),
			"give the CA through SSL_CERT_FILE instead")
	}
	pool, err := readCABundle(file)
	if err != nil && !p.rules.CABundleFatal {
		p.aboutVariable(name, health.ConfigInvalid, fmt.Sprintf("%s stops the registry: %v", name, err),
			"mount a PEM file of certificates there, or remove the variable")
	}
	if p.rules.Calls.SDKv2 {
		// This driver replaces the client to which the SDK gave the bundle.
		p.aboutVariable(name, health.ConfigIgnored, "s3_v2 does not apply "+name+" to the store", "give the CA through SSL_CERT_FILE instead")
		return nil
	}
	return pool
}

func readCABundle(name string) (*x509.CertPool, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxCABundle))
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%q holds no certificate", name)
	}
	return pool, nil
}

// warnOfUnusedIdentity says so when the platform offers a role that this registry cannot take.
func (p *s3Params) warnOfUnusedIdentity(o s3.Options, used string) {
	if !o.Rules.OldCredentials || o.AccessKey != "" && o.SecretKey != "" {
		return
	}
	for _, name := range []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"} {
		if p.cfg.Getenv(name) != "" {
			p.aboutVariable(name, health.ConfigIgnored,
				fmt.Sprintf("%s cannot use %s, and takes its credentials from %s", p.cfg.Dialect.Name, name, used),
				"give it keys, or move to Distribution 3"+p.patched("use it"))
		}
	}
}
