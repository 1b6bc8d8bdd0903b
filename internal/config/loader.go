package config

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// loader gathers findings while one config is read under one dialect.
type loader struct {
	dialect  *dialect.Dialect
	rules    *dialect.Config
	env      map[string]string
	findings []health.Finding
	// warnings and failures count all findings, of which only the first are kept.
	warnings, failures int
	secrets            []string
	// linkRefused is set once a Kubernetes service link has been blamed.
	linkRefused bool
	// slips holds the warning for each key that seems to be a misspelt setting, by that setting.
	slips map[string]health.Finding
}

func newLoader(d *dialect.Dialect, env map[string]string) *loader {
	return &loader{dialect: d, rules: &d.Config, env: env, slips: map[string]health.Finding{}}
}

// read decodes the file and applies the variables.
func (l *loader) read(document *element, path string) *Config {
	file := decoder{loader: l, origin: filepath.Base(path), lines: path != stockSource}
	root := file.decode(document, l.rules.Schema, nil, place{source: file.origin})
	c := &Config{Dialect: l.dialect, Path: path, env: l.env, root: Value{node: root, nearest: file.origin}}
	l.checkVersion(c.Get("version"))

	for _, v := range l.variables() {
		if len(v.path) > maxDepth {
			l.refuseVariable(v, "", fmt.Sprintf("its name is nested deeper than the limit of %d levels", maxDepth), "remove the variable")
			continue
		}
		override{l, v}.section(root, l.rules.Schema, "", v.path)
	}
	l.countDrivers(c.Get("storage"))
	if v := c.Get("tags", "maxtags"); v.Int() < 0 {
		l.add(v.Invalid("tags.maxtags is negative", "write 0 or more"))
	}
	c.secrets = l.secrets
	return c
}

// maxFindings bounds the failures, and apart from them the warnings, that one config can give.
const maxFindings = 50

func (l *loader) add(findings ...health.Finding) {
	for _, f := range findings {
		count := &l.failures
		if f.Impact == health.ImpactNone {
			count = &l.warnings
		}
		if slices.Contains(l.findings, f) {
			continue
		}
		if *count++; *count <= maxFindings {
			l.findings = append(l.findings, f)
		}
	}
}

// refuseMissing reports that the required v is missing. If a misspelt key is the cause, it is blamed instead of warned of.
func (l *loader) refuseMissing(v Value, message, fix string) {
	slip, ok := l.slips[v.setting]
	if !ok {
		l.add(v.Invalid(message, fix))
		return
	}
	l.findings = slices.DeleteFunc(l.findings, func(f health.Finding) bool { return f == slip })
	l.add(at(v.setting, slip.Source).Invalid(message+": "+slip.Message, slip.Fix))
}

// report returns the findings, failures first.
func (l *loader) report() []health.Finding {
	if more := l.failures - maxFindings; more > 0 {
		l.findings = append(l.findings, at("", "").Invalid(fmt.Sprintf("%d more invalid settings are not listed", more), "correct those above and check again"))
	}
	if more := l.warnings - maxFindings; more > 0 {
		l.findings = append(l.findings, at("", "").Ignored(fmt.Sprintf("%d more ignored settings are not listed", more), "correct those above and check again"))
	}
	slices.SortStableFunc(l.findings, func(a, b health.Finding) int {
		switch {
		case a.Impact.WorseThan(b.Impact):
			return -1
		case b.Impact.WorseThan(a.Impact):
			return 1
		}
		return 0
	})
	return l.findings
}
