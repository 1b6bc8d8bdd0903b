package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// azureParams reads the parameters as one driver does. A value of the wrong type reads as if that were mended.
type azureParams struct {
	dialect string
	rules   dialect.AzureDriver
	params  config.Value
	// values holds the parameters that the driver reads, by their usual names. Any other is absent.
	values map[string]config.Value

	findings []health.Finding
	// unusable is set when there is no store to try, even as it would be once fixed.
	unusable bool
}

func readAzureParams(in storeInput) *azureParams {
	p := &azureParams{
		dialect: in.cfg.Dialect.Name, rules: in.cfg.Dialect.Azure[in.cfg.Driver], params: in.params, values: map[string]config.Value{},
	}
	known, knownInside := slices.Concat(p.rules.Booleans, p.rules.Durations, p.rules.Others), []string{}
	var credentials config.Value
	for _, name := range slices.Sorted(maps.Keys(p.rules.Parameters)) {
		outer, inner, nested := strings.Cut(p.rules.Parameters[name], ".")
		v := p.child(p.params, outer)
		known = append(known, lastKey(v))
		if nested {
			credentials, v = v, p.child(v, inner)
			knownInside = append(knownInside, lastKey(v))
		}
		p.values[name] = v
	}
	p.checkNames(known)
	p.add(credentials.Unknown(knownInside...)...)
	if given(credentials) && credentials.Kind() != config.Map {
		p.add(credentials.Invalid(fmt.Sprintf("credentials is %s, not a map", credentials.Kind()), "write it as `credentials: {type: shared_key}`"))
	}

	if p.rules.Typed {
		p.checkTypes()
	}
	if v := p.values["connectionstring"]; v.Text() != "" {
		p.add(v.Ignored("the registry accepts connectionstring, and never uses it", "set accountname and accountkey instead"))
	}
	for _, name := range p.rules.Booleans {
		_, problems := parsedBool(p.params.Get(name), false)
		p.add(problems...)
	}
	for _, name := range p.rules.Durations {
		if v := p.params.Get(name); given(v) {
			p.duration(v, 0)
		}
	}
	return p
}

func given(v config.Value) bool {
	return v.Kind() != config.Absent && v.Kind() != config.Null
}

// child prefers the exact name, as the registry does.
func (p *azureParams) child(parent config.Value, name string) config.Value {
	if p.rules.Typed && parent.Get(name).Kind() == config.Absent {
		for _, key := range parent.Keys() {
			if strings.EqualFold(key, name) {
				return parent.Get(key)
			}
		}
	}
	return parent.Get(name)
}

func (p *azureParams) checkNames(known []string) {
	for _, key := range p.params.Keys() {
		if readers := azureReaders(key); readers != nil && !slices.Contains(known, key) {
			p.add(p.params.Get(key).Ignored(
				fmt.Sprintf("this driver of %s ignores %s, which is for %s", p.dialect, key, strings.Join(readers, " and ")),
				"remove it, or correct --registry"))
			known = append(known, key)
		}
	}
	p.add(p.params.Unknown(known...)...)
}

// azureReaders names the drivers that read a key.
func azureReaders(key string) (readers []string) {
	for _, d := range dialect.All {
		for _, driver := range slices.Sorted(maps.Keys(d.Azure)) {
			names := slices.Collect(maps.Values(d.Azure[driver].Parameters))
			if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name+".", key+".") }) {
				readers = append(readers, strings.TrimSuffix(d.Name+" "+driver, " azure"))
			}
		}
	}
	return readers
}

func (p *azureParams) checkTypes() {
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		v := p.values[name]
		want, fix := config.String, "put quotes around it"
		switch name {
		case "skipverify":
			want, fix = config.Bool, "write true or false, without quotes"
		case "max_retries":
			want, fix = config.Int, "write a number, without quotes"
		case "retry_delay":
			fix = "give a duration such as 100ms"
		}
		if given(v) && v.Kind() != want && (want != config.Int || v.Kind() != config.Float) {
			p.add(v.Invalid(fmt.Sprintf("%s is %s, where the registry takes only %s", name, v.Kind(), want), fix))
		}
	}
}

func (p *azureParams) add(findings ...health.Finding) {
	p.findings = append(p.findings, findings...)
}

func (p *azureParams) refuse(name, message, fix string) {
	p.unusable = true
	p.add(p.values[name].Invalid(message, fix))
}

func (p *azureParams) text(name string) string {
	return p.values[name].Text()
}

func (p *azureParams) required(name string) string {
	if own := p.rules.Parameters[name]; p.text(name) == "" {
		p.refuse(name, own+" is missing or empty", "set "+own)
	}
	return p.text(name)
}

// address reads a part of the store's URL.
func (p *azureParams) address(name string) string {
	if p.values[name].Kind() == config.Null && !p.rules.Typed {
		p.add(p.values[name].Invalid(name+` is empty, which the registry puts in the store's address as "<nil>"`, "remove the key"))
	}
	return p.text(name)
}

func (p *azureParams) skipVerify() bool {
	skip, _ := strconv.ParseBool(p.text("skipverify"))
	return skip
}

func (p *azureParams) number(name string) int {
	n, _ := strconv.ParseFloat(p.text(name), 64)
	return int(n)
}

func (p *azureParams) duration(v config.Value, otherwise time.Duration) time.Duration {
	d, err := time.ParseDuration(v.Text())
	if err != nil {
		p.add(v.Invalid(lastKey(v)+" is not a duration", "give one such as 100ms"))
		return otherwise
	}
	return d
}

// settings maps the usual names to the settings as they are written here.
func (p *azureParams) settings() map[string]string {
	settings := map[string]string{"max_retries": p.params.Setting()}
	for name, v := range p.values {
		settings[name] = v.Setting()
	}
	return settings
}
