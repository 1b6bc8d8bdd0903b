package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	prefix   = "REGISTRY_"
	quoteFix = `the registry parses each variable as YAML: put single quotes inside the value, as in NAME="'value'", and double any ' in it`
)

// variable is one REGISTRY_ override.
type variable struct {
	name, value string
	// path is the name split as the registry splits it, without the prefix.
	path []string
	// serviceLink is set when Kubernetes made the variable for a Service.
	serviceLink bool
}

// variables returns the overrides in the order in which the registry applies them.
func (l *loader) variables() []*variable {
	var all []*variable
	for name, value := range l.env {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			all = append(all, &variable{name, value, splitName(rest, l.rules.WholeNames), l.isServiceLink(name)})
		}
	}
	slices.SortFunc(all, func(a, b *variable) int { return cmp.Compare(a.name, b.name) })
	return all
}

func splitName(name string, whole []string) []string {
	var path []string
	for more := true; more; {
		part, _, _ := strings.Cut(name, "_")
		for _, w := range whole {
			if len(w) > len(part) && strings.HasPrefix(name+"_", w+"_") {
				part = w
			}
		}
		path = append(path, part)
		name, more = strings.CutPrefix(name[len(part):], "_")
	}
	return path
}

var (
	linkName  = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_[A-Z0-9_]+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)
	linkValue = regexp.MustCompile(`^(tcp|udp|sctp)://`)
)

func (l *loader) isVariable(source string) bool {
	_, ok := l.env[source]
	return ok && strings.HasPrefix(source, prefix)
}

func (l *loader) isServiceLink(source string) bool {
	if !l.isVariable(source) {
		return false
	}
	return linkName.MatchString(source) || strings.HasSuffix(source, "_PORT") && linkValue.MatchString(l.env[source])
}

// refuseVariable reports a variable that stops the registry.
func (l *loader) refuseVariable(v *variable, setting, problem, fix string) {
	if v.serviceLink {
		l.refuseServiceLink(v.name, setting, problem)
		return
	}
	l.add(at(setting, v.name).Invalid(fmt.Sprintf("%s stops the registry: %s", safeName(v.name), problem), fix))
}

// refuseServiceLink reports the first fatal service link. One Service makes many, and one fix removes them all.
func (l *loader) refuseServiceLink(name, setting, problem string) {
	if !l.linkRefused {
		l.linkRefused = true
		l.add(at(setting, name).Invalid(
			fmt.Sprintf("%s, which Kubernetes sets for a Service, stops the registry: %s", safeName(name), problem),
			"set enableServiceLinks: false in the pod, or rename the Service"))
	}
}
