package preflight

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// s3Params reads the driver's parameters as one version does. A refused value reads as its default.
type s3Params struct {
	cfg      *config.Config
	values   config.Value
	rules    *dialect.S3
	booleans map[string]bool
	integers map[string]int64

	findings []health.Finding
	// unusable is set when there is no store to try, even as it would be once fixed.
	unusable bool
}

func readS3Params(in storeInput) *s3Params {
	p := &s3Params{cfg: in.cfg, values: in.params, rules: &in.cfg.Dialect.S3, booleans: map[string]bool{}, integers: map[string]int64{}}
	if in.cfg.Driver == "s3_v2" {
		p.rules = p.rules.SDKv2
	}
	p.checkNames()
	for _, name := range slices.Sorted(maps.Keys(p.rules.Booleans)) {
		p.booleans[name] = p.boolean(name)
	}
	for _, name := range slices.Sorted(maps.Keys(p.rules.Integers)) {
		p.integers[name] = p.integer(name)
	}
	if level := p.values.Get("loglevel"); p.rules.StrictLogLevel && p.isSet("loglevel") && level.Kind() != config.String {
		p.invalid("loglevel", fmt.Sprintf("loglevel is %s, which stops the registry", level.Kind()), "quote it: YAML reads a bare `off` as a boolean")
	}
	return p
}

func (p *s3Params) invalid(name, message, fix string) {
	p.findings = append(p.findings, p.values.Get(name).Invalid(message, fix))
}

func (p *s3Params) ignored(name, message, fix string) {
	p.findings = append(p.findings, p.values.Get(name).Ignored(message, fix))
}

func (p *s3Params) unverifiable(setting, variable, why, fix string) {
	p.unusable = true
	p.findings = append(p.findings, health.Finding{
		Code: health.NotVerified, Impact: health.ImpactNone, Setting: setting, Source: variable,
		Message: "the store is not checked: " + why + ", which the gate cannot do", Fix: fix,
	})
}

func (p *s3Params) checkNames() {
	known := p.rules.Parameters()
	for _, name := range p.values.Keys() {
		if slices.Contains(known, name) {
			continue
		}
		if message, fix := p.whyIgnored(name); message != "" {
			p.ignored(name, message, fix)
			known = append(known, name)
		}
	}
	p.findings = append(p.findings, p.values.Unknown(known...)...)
}

// whyIgnored explains a name that is no slip of the pen, or returns "".
func (p *s3Params) whyIgnored(name string) (message, fix string) {
	if name == "sessiontoken" {
		return "the registry never reads sessiontoken",
			"give temporary credentials as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
	}
	var others []string
	pathStyle := false
	for _, d := range dialect.All {
		if slices.Contains(d.S3.Parameters(), name) {
			others, pathStyle = append(others, d.Name), pathStyle || name == d.S3.Calls.PathStyleSetting
		}
	}
	if others == nil {
		return "", ""
	}
	message = fmt.Sprintf("%s ignores %s, which is a parameter of %s", p.cfg.Dialect.Name, name, strings.Join(others, " and "))
	switch own := p.rules.Calls.PathStyleSetting; {
	case pathStyle && own == "":
		return message + "; it uses path style whenever regionendpoint is set", "remove it, or correct --registry"
	case pathStyle:
		return message, fmt.Sprintf("rename it to %s, or correct --registry", own)
	}
	return message, "remove it, or correct --registry"
}

func (p *s3Params) text(name string) string {
	if !slices.Contains(p.rules.Texts, name) {
		return ""
	}
	return p.values.Get(name).Text()
}

func (p *s3Params) boolean(name string) bool {
	v := p.values.Get(name)
	if on, err := strconv.ParseBool(v.Text()); err == nil && (v.Kind() == config.Bool || v.Kind() == config.String) {
		return on
	}
	if p.isSet(name) {
		p.invalid(name, name+" is not a boolean", "write true or false")
	}
	return p.rules.Booleans[name]
}

func (p *s3Params) integer(name string) int64 {
	rule, v := p.rules.Integers[name], p.values.Get(name)
	if !p.isSet(name) {
		return rule.Default
	}
	fix := fmt.Sprintf("write a whole number from %d to %d, without a unit, or remove it to get %d", rule.Min, rule.Max, rule.Default)
	n, ok := p.parseInteger(v, rule)
	switch {
	case !ok:
		p.invalid(name, name+" is not a whole number", fix)
	case n < rule.Min || n > rule.Max:
		p.invalid(name, fmt.Sprintf("the registry reads %s as %d, which is out of range", name, n), fix)
	default:
		if text := strings.TrimSpace(v.Text()); p.rules.ScansIntegers && strings.Trim(text, "+0123456789") != "" {
			p.ignored(name, fmt.Sprintf("the registry reads only the leading digits of %s, as %d", name, n), fix)
		}
		return n
	}
	return rule.Default
}

func (p *s3Params) parseInteger(v config.Value, rule dialect.S3Integer) (n int64, ok bool) {
	var err error
	switch {
	case p.rules.ScansIntegers:
		_, err = fmt.Sscanf(v.Text(), "%d", &n)
	case v.Kind() == config.Int, v.Kind() == config.String:
		n, err = strconv.ParseInt(v.Text(), 0, 64)
	case v.Kind() == config.Float && rule.TakesFloat:
		var f float64
		f, err = strconv.ParseFloat(v.Text(), 64)
		n = int64(f)
	default:
		return 0, false
	}
	return n, err == nil
}

// choice reads a parameter that must be one of allowed, once fold has been applied.
func (p *s3Params) choice(name, fallback string, allowed []string, fold func(string) string) string {
	if !p.isSet(name) {
		return fallback
	}
	text := p.text(name)
	if slices.Contains(allowed, fold(text)) {
		return fold(text)
	}
	p.invalid(name, fmt.Sprintf("%s does not accept %s %q", p.cfg.Dialect.Name, name, text), "use one of "+strings.Join(allowed, ", "))
	return fallback
}

func (p *s3Params) redirectEndpoint() string {
	text := p.text("redirectendpoint")
	if text == "" {
		return ""
	}
	if u, err := url.Parse(text); err != nil || u.Scheme == "" || u.Host == "" || strings.TrimPrefix(u.Path, "/") != "" || u.RawQuery != "" {
		p.invalid("redirectendpoint", "redirectendpoint is not a scheme and a host alone", "write it as https://HOST or https://HOST:PORT")
		return ""
	}
	return text
}
