package preflight

import (
	"context"
	"fmt"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

func authService(in serviceInput) ([]health.Check, []health.Finding) {
	auth := in.cfg.Get("auth")
	schemes := auth.Keys()
	if len(schemes) == 0 {
		return nil, nil
	}
	if len(schemes) > 1 {
		for i, name := range schemes {
			schemes[i] = fmt.Sprintf("%s (%s)", auth.Get(name).Setting(), auth.Get(name).Source())
		}
		return nil, []health.Finding{auth.Invalid(
			"the registry picks one of these at random each time it starts: "+strings.Join(schemes, ", "),
			"keep one; REGISTRY_AUTH=<scheme> discards the file's auth section")}
	}

	scheme := auth.Get(schemes[0])
	var run func(context.Context) []health.Finding
	var findings []health.Finding
	switch name := schemes[0]; {
	case name == "" || strings.EqualFold(name, "none"):
	case name == "silly":
		findings = append(requireStrings(scheme, "realm", "service"), scheme.Unknown("realm", "service")...)
	case name == "htpasswd":
		findings = append(requireStrings(scheme, "realm", "path"), scheme.Unknown("realm", "path")...)
		if path := scheme.Get("path"); path.Kind() == config.String {
			run = (&htpasswdFile{path: path}).judge
		}
	case name == "token":
		run, findings = tokenAuth(scheme, in.cfg.Dialect.Services)
	default:
		findings = append(findings, scheme.Invalid(
			fmt.Sprintf("the registry has no auth scheme %q", storehttp.Clean(strings.TrimPrefix(scheme.Setting(), "auth."))),
			"use htpasswd, token or none, in lower case"))
	}
	if run == nil {
		return nil, findings
	}
	return []health.Check{in.startupCheck("auth", run)}, findings
}

func requireStrings(scheme config.Value, keys ...string) []health.Finding {
	var findings []health.Finding
	for _, key := range keys {
		switch v := scheme.Get(key); v.Kind() {
		case config.String:
		case config.Absent, config.Null:
			findings = append(findings, v.Invalid(v.Setting()+" is required", "set it"))
		default:
			findings = append(findings, v.Invalid(fmt.Sprintf("%s must be text, not %s", v.Setting(), v.Kind()), "put it in quotes"))
		}
	}
	return findings
}
