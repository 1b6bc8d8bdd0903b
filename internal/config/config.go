// Package config reads a registry's config.yml and REGISTRY_ variables as the registry does, and keeps each value's source.
package config

import (
	"cmp"
	"path/filepath"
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
	l, c := parse(in)
	if c != nil {
		l.checkStartup(c)
	}
	return c, l.report()
}

// Parse is the first half of Load. It fails exactly where the registry's own parser does, and sets no Driver.
func Parse(in Input) (*Config, []health.Finding) {
	l, c := parse(in)
	return c, l.report()
}

func parse(in Input) (*loader, *Config) {
	env := map[string]string{}
	for _, entry := range in.Environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	l := newLoader(cmp.Or(in.Dialect, dialect.V31), env)
	path, data, ok := l.open(in)
	if !ok {
		return l, nil
	}
	return l.parse(path, data, in.Dialect == nil && !in.Stock)
}

// open returns the config's path and content.
func (l *loader) open(in Input) (path string, data []byte, ok bool) {
	if in.Stock {
		if l.rules.Stock == "" {
			l.add(at("", stockSource).Invalid("the image of "+l.dialect.Name+" has no built-in config",
				"leave out --stock-config, and give the path of the registry's config.yml"))
		}
		return stockSource, []byte(l.rules.Stock), l.rules.Stock != ""
	}
	if path = findFile(in.Path, l.env[pathVariable]); path == "" {
		l.add(at("", "").Invalid(noFileMessage(),
			"give the path of the registry's config.yml, or use --stock-config if variables alone set up the official image"))
		return "", nil, false
	}
	data, refused := readFile(path)
	if refused != nil && in.Path == "" && l.env[pathVariable] != "" {
		l.refuseFile(path, pathVariable, refused)
	} else if refused != nil {
		l.refuseFile(path, filepath.Base(path), refused)
	}
	return path, data, refused == nil
}

func (l *loader) refuseFile(path, source string, refused *refusal) {
	if refused.line > 0 {
		source += ":" + strconv.Itoa(refused.line)
	}
	l.add(at("", source).Invalid("config file "+path+" "+refused.cause, refused.fix))
}

// parse returns the config and the loader that holds its findings, which is another if detection chose GitLab.
func (l *loader) parse(path string, data []byte, detect bool) (*loader, *Config) {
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
		l.refuseFile(path, filepath.Base(path), refused)
		return l, nil
	}
	c := l.read(document, path)
	if detect {
		return orGitLab(l, c, document)
	}
	return l, c
}

// Get returns the value under these YAML keys: Get("storage", "redirect", "disable").
func (c *Config) Get(path ...string) Value { return c.root.Get(path...) }

// Getenv returns a variable of the environment that the config was loaded with.
func (c *Config) Getenv(name string) string { return c.env[name] }

// Locate returns the source of a dotted setting, or else of its nearest present parent.
func (c *Config) Locate(setting string) string {
	return c.Get(strings.Split(setting, ".")...).nearest
}
