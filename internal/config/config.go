// Package config reads a registry's config.yml and REGISTRY_ variables as the registry does, and keeps each value's source.
package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

const checkName = "config"

// Input says what to load.
type Input struct {
	// Path is the file. Left empty, it is
	// REGISTRY_CONFIGURATION_PATH, or else where the official images keep theirs.
	Path string
	// Stock takes the settings of the official image's built-in file in place of Path.
	Stock bool
	// Dialect is whose rules apply. Nil means Distribution 3.1, or GitLab if the config has a key that only GitLab knows.
	Dialect *dialect.Dialect
	// Environ is the environment, as from os.Environ.
	Environ []string
}

// Config is the effective config: the file with the variables applied.
type Config struct {
	Dialect *dialect.Dialect
	// Path is the file that was read, or "stock config".
	Path string
	// Driver is the storage driver as written, such as "s3aws". It is empty unless there is exactly one, the
	// dialect has it, and its parameters are a map.
	Driver string

	root    Value
	env     map[string]string
	secrets []string
}

// Load returns the effective config and every finding about it. The config is nil only if nothing could be parsed.
// It judges neither a driver's own parameters nor the contents of auth, http.tls, redis, proxy and health.
func Load(in Input) (*Config, []health.Finding) {
	env := map[string]string{}
	for _, entry := range in.Environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	if in.Stock {
		return loadStock(in.Dialect, env)
	}
	path := findFile(in.Path, env[pathVariable])
	if path == "" {
		return nil, []health.Finding{at("", "").Invalid(noFileMessage(),
			"give the path of the registry's config.yml, or use --stock-config if variables alone set up the official image")}
	}
	data, refused := readFile(path)
	if refused != nil {
		source := path
		if in.Path == "" && env[pathVariable] != "" {
			source = pathVariable
		}
		return nil, []health.Finding{at("", source).Invalid("config file "+path+" "+refused.cause, refused.fix)}
	}
	return loadBytes(data, path, in.Dialect, env)
}

func loadStock(d *dialect.Dialect, env map[string]string) (*Config, []health.Finding) {
	stock := cmp.Or(d, dialect.V31).Config.Stock
	if stock == "" {
		return nil, []health.Finding{at("", stockSource).Invalid(
			fmt.Sprintf("the image of %s has no built-in config", d.Name), "leave out --stock-config, and give the path of the registry's config.yml")}
	}
	return loadBytes([]byte(stock), stockSource, d, env)
}

func loadBytes(data []byte, path string, d *dialect.Dialect, env map[string]string) (*Config, []health.Finding) {
	document, refused := parseDocument(data)
	switch {
	case refused != nil:
	case document == nil || document.kind == Null:
		refused = &refusal{cause: "is empty", fix: "check what writes or mounts it; the least that works is version: 0.1 and a storage section"}
	case document.kind != Map:
		refused = &refusal{line: document.line(), cause: "is not a map of settings", fix: "give the path of the registry's config.yml"}
	case document.broken != nil:
		refused = &refusal{line: document.line(), cause: "is not valid YAML: " + explainBroken(document.broken), fix: "correct it"}
	}
	if refused != nil {
		source := filepath.Base(path)
		if refused.line > 0 {
			source += ":" + strconv.Itoa(refused.line)
		}
		return nil, []health.Finding{at("", source).Invalid("config file "+path+" "+refused.cause, refused.fix)}
	}
	if d == nil {
		d = detect(document, env)
	}
	l := &loader{dialect: d, rules: &d.Config, env: env}
	c := l.load(document, path)
	return c, l.report()
}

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
}

func (l *loader) load(document *element, path string) *Config {
	file := decoder{loader: l, origin: filepath.Base(path), lines: path != stockSource}
	root := file.decode(document, l.rules.Schema, nil, place{source: file.origin})
	c := &Config{Dialect: l.dialect, Path: path, env: l.env, root: Value{node: root, nearest: file.origin}}
	l.checkVersion(c.Get("version"))

	for _, v := range registryVariables(l.env, l.rules) {
		if len(v.path) > maxDepth {
			l.refuseVariable(v, "", fmt.Sprintf("its name is nested deeper than the limit of %d levels", maxDepth), "remove the variable")
			continue
		}
		override{l, v}.section(root, l.rules.Schema, "", v.path)
	}

	c.Driver = l.checkStorage(c)
	l.checkStartup(c)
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

// Get returns the value under these YAML keys: Get("storage", "redirect", "disable").
func (c *Config) Get(path ...string) Value { return c.root.Get(path...) }

// Getenv returns a variable of the environment that the config was loaded with.
func (c *Config) Getenv(name string) string { return c.env[name] }

// Locate returns the source of a dotted setting, or else of its nearest present parent.
func (c *Config) Locate(setting string) string {
	return c.Get(strings.Split(setting, ".")...).nearest
}
