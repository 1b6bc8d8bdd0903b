package config

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// checkVersion judges the file's own version, which no variable can supply.
func (l *loader) checkVersion(v Value) {
	switch {
	case v.refusedBelow(0) || v.Text() == "0.1":
	case v.Text() == "":
		l.refuseMissing(v, "the file has no version", "add the line version: 0.1; no variable can stand in for it")
	default:
		l.add(v.Invalid("version must be 0.1, not "+safeName(v.Text()), "write version: 0.1: it is the version of the file's format"))
	}
}

// checkStartup judges what the registry checks after parsing, apart from the sections that other packages judge.
func (l *loader) checkStartup(c *Config) {
	c.Driver = l.checkDriver(c.Get("storage"))
	l.checkStorageOptions(c.Get("storage"))
	l.checkLog(c.Get("log"))
	l.checkHTTP(c.Get("http"))
	l.checkClasses(c.Get("policy", "repository", "classes"))
	l.checkMiddleware(c.Get("middleware"))
	l.checkValidation(c.Get("validation"))
	l.checkNotifications(c.Get("notifications", "endpoints"))
	l.checkSigningKey(c.Get("compatibility", "schema1", "signingkeyfile"))
	l.checkTracing()
	l.warnOfPlaceholders(c)
}

func (l *loader) checkLog(log Value) {
	if v := log.Get("formatter"); v.Text() != "" && l.rules.LogFormatters != nil && !slices.Contains(l.rules.LogFormatters, v.Text()) {
		l.add(v.Invalid(fmt.Sprintf("log.formatter cannot be %q", safeName(v.Text())), chooseFix(v.Text(), l.rules.LogFormatters)))
	}
	for _, hook := range log.Get("hooks").Items() {
		if v := hook.Get("type"); v.Text() != "mail" && !hook.Get("disabled").Bool() && !hook.refusedBelow(1) {
			l.add(v.Ignored("the registry ignores "+hook.setting+", whose type is not mail", "write type: mail, or remove the hook"))
		}
	}
}

func (l *loader) checkValidation(validation Value) {
	if validation.Get("disabled").Bool() && !validation.Get("enabled").Bool() {
		return
	}
	urls := validation.Get("manifests", "urls")
	for _, v := range slices.Concat(urls.Get("allow").Items(), urls.Get("deny").Items()) {
		if l.failures > maxFindings {
			return
		}
		// The registry compiles each pattern alone, and then in a group.
		_, alone := syntax.Parse(v.Text(), syntax.Perl)
		_, grouped := syntax.Parse("(?:"+v.Text()+")", syntax.Perl)
		var invalid *syntax.Error
		if errors.As(cmp.Or(alone, grouped), &invalid) {
			l.add(v.Invalid(fmt.Sprintf("%s is no regular expression: %s", v.setting, invalid.Code), "use RE2 syntax, where any text is .* and not *"))
		}
	}
}

func (l *loader) checkNotifications(endpoints Value) {
	for _, endpoint := range endpoints.Items() {
		v := endpoint.Get("url")
		if endpoint.Get("disabled").Bool() || endpoint.refusedBelow(1) {
			continue
		}
		if u, err := url.Parse(v.Text()); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			l.add(v.Ignored(v.setting+" is no http or https URL, so the endpoint never gets an event", "give a full URL, or write disabled: true"))
		}
	}
}

func (l *loader) checkSigningKey(v Value) {
	if v.Text() == "" {
		return
	}
	const fix = "name a private key in PEM or JWK form, or remove the setting to have one generated"
	data, refused := readFile(v.Text())
	if refused != nil {
		l.add(v.Invalid("the file that "+v.setting+" names "+refused.cause, fix))
	} else if block, _ := pem.Decode(data); (block == nil || !strings.HasSuffix(block.Type, " PRIVATE KEY")) && !json.Valid(data) {
		l.add(v.Invalid("the file that "+v.setting+" names holds no RSA or EC private key", fix))
	}
}

// checkTracing judges the OpenTelemetry variables that can stop the registry.
func (l *loader) checkTracing() {
	if l.rules.TraceExporters == nil {
		return
	}
	refuse := func(name string, values ...string) {
		if value := l.env[name]; value != "" && !slices.Contains(values, value) {
			l.add(at("", name).Invalid(fmt.Sprintf("%s stops the registry: it cannot be %q", name, safeName(value)), chooseFix(value, values)))
		}
	}
	refuse("OTEL_TRACES_EXPORTER", l.rules.TraceExporters...)
	if cmp.Or(l.env["OTEL_TRACES_EXPORTER"], "otlp") == "otlp" {
		protocol := "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
		if l.env[protocol] == "" {
			protocol = "OTEL_EXPORTER_OTLP_PROTOCOL"
		}
		refuse(protocol, "grpc", "http/protobuf")
	}
}

var placeholder = regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*(:?-[^}]*)?\}`)

func (l *loader) warnOfPlaceholders(c *Config) {
	for v := range c.root.all() {
		if v.Kind() == String && placeholder.MatchString(v.node.text) {
			l.add(v.Ignored(v.setting+" holds a ${...} placeholder, which the registry does not expand",
				"write the value itself, or set it by a REGISTRY_ variable"))
		}
	}
}
