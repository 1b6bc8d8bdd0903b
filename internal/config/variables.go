package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/internal/dialect"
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

// registryVariables returns the overrides in the order in which the registry applies them.
func registryVariables(env map[string]string, rules *dialect.Config) []*variable {
	var all []*variable
	for name, value := range env {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			all = append(all, &variable{name, value, splitName(rest, rules.WholeNames), isServiceLink(name, value, env)})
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

func isServiceLink(name, value string, env map[string]string) bool {
	if service, ok := strings.CutSuffix(name, "_PORT"); ok {
		if _, hasHost := env[service+"_SERVICE_HOST"]; hasHost || linkValue.MatchString(value) {
			return true
		}
	}
	return linkName.MatchString(name)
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

// override applies one variable. It follows the registry's walk over its Go values, accidents included.
type override struct {
	*loader
	*variable
}

func (o override) ignore(setting, why, fix string) {
	if !o.serviceLink && o.name != pathVariable {
		o.add(at(setting, o.name).Ignored(fmt.Sprintf("the registry ignores %s: %s", safeName(o.name), why), fix))
	}
}

// nameUpTo returns the variable's name without the parts that are left.
func (o override) nameUpTo(left []string) string {
	return prefix + strings.Join(o.path[:len(o.path)-len(left)], "_")
}

// parse returns the variable's value as the setting's type.
func (o override) parse(f *dialect.Field, setting string) *node {
	if isSecret(setting) {
		o.secrets = append(o.secrets, o.value)
	}
	var e *element
	refused := tooLarge()
	if len(o.value) <= maxBytes {
		e, refused = parseDocument([]byte(o.value))
	}
	if refused != nil {
		fix := quoteFix
		if refused.limit {
			fix = refused.fix
		}
		o.refuseVariable(o.variable, setting, "its value "+refused.cause, fix)
		return &node{kind: Null, source: o.name, refused: true}
	}
	if e == nil {
		e = &element{kind: Null}
	}
	d := decoder{loader: o.loader, origin: o.name, variable: o.variable}
	n := d.decode(e, f, nil, place{setting, o.name})
	o.warnIfCut(e, n, setting)
	return n
}

// warnIfCut warns when YAML took part of a value for a comment, an anchor or a tag.
func (o override) warnIfCut(e *element, n *node, setting string) {
	value := strings.TrimSpace(o.value)
	if n.refused || e.kind == List || e.kind == Map || value == "" || value == e.text || strings.HasPrefix(value, "!!") {
		return
	}
	if strings.ContainsAny(value[:1], "#&!") || !strings.ContainsAny(value[:1], `"'|>`) && strings.Contains(value, " #") {
		o.add(at(setting, o.name).Ignored(
			fmt.Sprintf("the registry drops all or part of the value of %s, which YAML reads as a comment, an anchor or a tag", safeName(o.name)),
			quoteFix))
	}
}

// descend applies the rest of the name to n, and returns what n becomes. Where the registry holds n in a map or as
// a parameter it cannot grow it: growable is false.
func (o override) descend(n *node, f *dialect.Field, setting string, path []string, growable bool) *node {
	if n != nil && n.refused {
		return n
	}
	kind := Absent
	if n != nil {
		kind = n.kind
	}
	untyped := f.Type == dialect.Anything
	switch {
	case f.Type == dialect.List:
		return o.list(n, f.Elem, setting, path, growable)
	case untyped && kind == List:
		return o.list(n, anything, setting, path, false)
	case untyped && kind == Map && !n.byVariables:
		o.ignore(setting, fmt.Sprintf("%s is a map that YAML made (%s), and variables cannot reach into one", setting, n.source),
			fmt.Sprintf("set the whole map: %s='{%s: ...}'", safeName(o.nameUpTo(path)), safeName(strings.ToLower(strings.Join(path, "_")))))
		return n
	case untyped && kind != Absent && kind != Null && kind != Map,
		!untyped && f.Type != dialect.Section && f.Type != dialect.Map && f.Type != dialect.Plugin:
		return o.belowScalar(n, f, setting, path)
	case len(path) == 0:
		o.refuseVariable(o.variable, setting, "its name ends in an index", "add the field's name after the index, or set the whole list")
		return n
	case f.Type == dialect.Section:
		return o.section(n, f, setting, path)
	}
	if kind != Map {
		n = newMap(o.name)
		n.byVariables = untyped
	}
	o.mapping(n, cmp.Or(f.Elem, anything), setting, path)
	return n
}

func (o override) belowScalar(n *node, f *dialect.Field, setting string, path []string) *node {
	switch {
	case len(path) == 0:
		o.ignore(setting, "an item of a list of plain values cannot be set by its index",
			fmt.Sprintf("set the whole list: %s='[a, b]'", safeName(o.nameUpTo([]string{""}))))
	case slices.Equal(path, []string{"FILE"}):
		o.ignore(setting, "it reads no value from a file named by a _FILE variable", "put the value itself in "+safeName(o.nameUpTo(path)))
	default:
		o.ignore(setting, setting+" is a single value, with nothing below it", o.renameFix("remove the variable, or use "+safeName(o.nameUpTo(path))))
	}
	if f.Optional && (n == nil || n.kind == Null) {
		// On its way down the registry has allocated the value, so that it counts as set to zero.
		return &node{kind: String, source: o.name, text: "0s"}
	}
	return n
}

func (o override) section(n *node, f *dialect.Field, setting string, path []string) *node {
	fresh := !n.is(Map)
	section := n
	if fresh {
		section = newMap(o.name)
	}
	group := ""
	if slices.ContainsFunc(f.Fields, func(c *dialect.Field) bool { return c.Group != "" && c.Group == path[0] }) {
		if group, path = path[0], path[1:]; len(path) == 0 {
			o.replaceGroup(section, f, group, setting)
			return section
		}
	}
	i := slices.IndexFunc(f.Fields, func(c *dialect.Field) bool {
		return c.Variable == path[0] && (c.Group == group || group == "" && o.rules.InlinesGroups)
	})
	if i < 0 {
		o.unknownVariable(setting)
	} else if child := f.Fields[i]; len(path) == 1 {
		section.fields[child.Key] = o.parse(child, join(setting, child.Key))
	} else if value := o.descend(section.fields[child.Key], child, join(setting, child.Key), path[1:], true); value != nil {
		section.fields[child.Key] = value
	}
	if fresh && len(section.fields) == 0 && !f.Optional {
		return n
	}
	return section
}

func (o override) replaceGroup(section *node, f *dialect.Field, group, setting string) {
	members := &dialect.Field{Type: dialect.Section}
	for _, child := range f.Fields {
		if child.Group == group {
			members.Fields = append(members.Fields, child)
			delete(section.fields, child.Key)
		}
	}
	for key, value := range o.parse(members, setting).fields {
		section.fields[key] = value
	}
}

func (o override) mapping(n *node, elem *dialect.Field, setting string, path []string) {
	key := strings.ToLower(path[0])
	if len(path) == 1 {
		value := o.parse(elem, join(setting, key))
		if value.kind == Null && !value.refused && elem.Type == dialect.Map {
			value = newMap(o.name)
		}
		n.fields[key] = value
		return
	}
	for _, existing := range (Value{node: n}).Keys() {
		// A null list is descended into; any other null is replaced.
		old := n.fields[existing]
		if strings.ToUpper(existing) == path[0] && (old.kind != Null || old.refused || elem.Type == dialect.List) {
			n.fields[existing] = o.descend(old, elem, join(setting, existing), path[1:], false)
			return
		}
	}
	n.fields[key] = cmp.Or(o.descend(nil, elem, join(setting, key), path[1:], true), &node{kind: Null, source: o.name})
}

func (o override) list(n *node, elem *dialect.Field, setting string, path []string, growable bool) *node {
	wholeFix := fmt.Sprintf("set the whole list: %s='[...]'", safeName(o.nameUpTo(path)))
	if strings.HasSuffix(setting, "headers."+strings.ToLower(o.path[len(o.path)-len(path)-1])) {
		wholeFix = "write the header's name with hyphens, in the file or in a variable that holds all headers: '{X-Name: [value]}'"
	}
	if !o.rules.IndexesLists {
		o.ignore(setting, fmt.Sprintf("%s is a list, and in %s variables cannot reach into one", setting, o.dialect.Name), wholeFix)
		return n
	}
	list := n
	if !n.is(List) {
		list = &node{kind: List, source: o.name}
	}
	index, err := -1, error(nil)
	if len(path) > 0 {
		index, err = strconv.Atoi(path[0])
	}
	switch {
	case err != nil || index < 0:
		o.refuseVariable(o.variable, setting, setting+" is a list, so an index must follow it in the name", wholeFix)
		return n
	case index > len(list.items):
		o.refuseVariable(o.variable, setting, fmt.Sprintf("%s has no item %d, and the next new one would be %d", setting, index, len(list.items)),
			"number the items from 0 without a gap; since names are sorted as text, 10 comes before 2")
		return n
	case index == len(list.items) && !growable:
		o.refuseVariable(o.variable, setting, "a variable cannot add an item to "+setting, wholeFix)
		return n
	case index == len(list.items):
		list.items = append(list.items, &node{kind: Null, source: o.name})
	}
	list.items[index] = o.descend(list.items[index], elem, join(setting, strconv.Itoa(index)), path[1:], true)
	return list
}
