package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/internal/dialect"
)

// override applies one variable. It follows the registry's walk over its Go values, accidents included.
type override struct {
	*loader
	*variable
}

// quiet reports whether the variable is expected to have no effect on the config.
func (o override) quiet() bool {
	return o.serviceLink || o.name == pathVariable ||
		slices.ContainsFunc(o.rules.QuietVariables, func(start string) bool { return strings.HasPrefix(o.name, start) })
}

func (o override) ignore(setting, why, fix string) {
	if !o.quiet() {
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
		return zero(f, o.name)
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
	switch {
	case i < 0:
		o.unknownVariable(setting)
	case o.rules.ForgivesInlined && f.Fields[i].Group != group && o.wouldFail(f.Fields[i], setting, path):
		o.ignore(join(setting, f.Fields[i].Key), "its value is not valid YAML of the setting's type", quoteFix)
	default:
		o.setField(section, f.Fields[i], setting, path)
	}
	if fresh && len(section.fields) == 0 && !f.Optional {
		return n
	}
	return section
}

func (o override) setField(section *node, child *dialect.Field, setting string, path []string) {
	setting = join(setting, child.Key)
	if len(path) == 1 {
		section.fields[child.Key] = o.parse(child, setting)
	} else if value := o.descend(section.fields[child.Key], child, setting, path[1:], true); value != nil {
		section.fields[child.Key] = value
	}
}

// wouldFail tries setField with no effect.
func (o override) wouldFail(child *dialect.Field, setting string, path []string) bool {
	trial := override{newLoader(o.dialect, o.env), o.variable}
	trial.setField(newMap(o.name), child, setting, path)
	return trial.failures > 0
}

func (o override) replaceGroup(section *node, f *dialect.Field, group, setting string) {
	members := &dialect.Field{Type: dialect.Section}
	for _, child := range f.Fields {
		if child.Group == group {
			members.Fields = append(members.Fields, child)
			delete(section.fields, child.Key)
		}
	}
	maps.Copy(section.fields, o.parse(members, setting).fields)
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

// maxIndex bounds how far one variable can pad a list.
const maxIndex = 1000

func (o override) list(n *node, elem *dialect.Field, setting string, path []string, growable bool) *node {
	wholeFix := fmt.Sprintf("set the whole list: %s='[...]'", safeName(o.nameUpTo(path)))
	if strings.Contains(setting, "headers.") {
		wholeFix = "set a header whose name has hyphens in the file, or all headers in one variable: '{X-Name: [value]}'"
	}
	list := n
	if !n.is(List) {
		list = &node{kind: List, source: o.name}
	}
	index, numeric := 0, false
	if len(path) > 0 {
		var err error
		index, err = strconv.Atoi(path[0])
		numeric = err == nil
	}
	padded := o.rules.Lists == dialect.ListsPadded
	noIndex := setting + " is a list, so an index from 0 must follow it in the name"
	switch {
	case o.rules.Lists == dialect.ListsIgnored:
		o.ignore(setting, fmt.Sprintf("%s is a list, and in %s variables cannot reach into one", setting, o.dialect.Name), wholeFix)
	case !numeric && padded:
		o.ignore(setting, noIndex, wholeFix)
	case !numeric || index < 0:
		o.refuseVariable(o.variable, setting, noIndex, wholeFix)
	case index > len(list.items) && (!padded || index > maxIndex):
		o.refuseVariable(o.variable, setting, fmt.Sprintf("%s has no item %d, and the next new one would be %d", setting, index, len(list.items)),
			"number the items from 0 without a gap; since names are sorted as text, 10 comes before 2")
	case index >= len(list.items) && !growable:
		o.refuseVariable(o.variable, setting, "a variable cannot add an item to "+setting, wholeFix)
	default:
		for len(list.items) <= index {
			list.items = append(list.items, &node{kind: Null, source: o.name})
		}
		if item := join(setting, strconv.Itoa(index)); padded && len(path) == 1 {
			list.items[index] = o.parse(elem, item)
		} else {
			list.items[index] = o.descend(list.items[index], elem, item, path[1:], true)
		}
		return list
	}
	return n
}
