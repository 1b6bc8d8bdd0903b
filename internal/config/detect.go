package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/dialect"
)

// orGitLab returns the config as GitLab's registry reads it if it has a key that only GitLab knows, else l and c.
//
// A section or a driver of GitLab's is proof. A lesser key, such as pathstyle, may be a slip in a config meant for
// Distribution, which would ignore it. So it counts only if no key speaks for Distribution, and brings a warning.
func orGitLab(l *loader, c *Config, document *element) (*loader, *Config) {
	gitLab := newLoader(dialect.GitLab, l.env)
	asGitLab := gitLab.read(document, c.Path)

	own := gitLab.ownKeys(asGitLab, dialect.V28, dialect.V30, dialect.V31)
	proven := slices.ContainsFunc(own, func(v Value) bool {
		return strings.Count(v.setting, ".") == 0 || v.setting == "health.database" ||
			slices.Contains(gitLab.rules.Drivers, strings.TrimPrefix(v.setting, "storage."))
	})
	switch {
	case proven:
	case len(own) == 0 || len(l.ownKeys(c, dialect.GitLab)) > 0:
		return l, c
	default:
		gitLab.add(own[0].finding(health.NotVerified, health.ImpactNone,
			fmt.Sprintf("GitLab's rules were applied, because only its registry knows %s; Distribution ignores that key", own[0].setting),
			"say which registry this is: --registry gitlab or --registry "+l.dialect.Name))
	}
	return gitLab, asGitLab
}

// ownKeys returns the settings of c that none of the other dialects knows.
func (l *loader) ownKeys(c *Config, others ...*dialect.Dialect) []Value {
	var own []Value
	for v := range c.root.all() {
		known := slices.ContainsFunc(others, func(d *dialect.Dialect) bool { return lookUp(d.Config.Schema, v.setting) != nil })
		unique := !known && lookUp(l.rules.Schema, v.setting) != nil || slices.Contains(l.rules.OwnKeys, v.setting)
		if unique && !l.isServiceLink(v.Source()) {
			own = append(own, v)
		}
	}
	return own
}
