package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/registrygate/registry-gate/internal/dialect"
)

// anything describes what lies below a parameter.
var anything = &dialect.Field{Type: dialect.Anything}

// decoder gives one document's elements the types of the schema, as the YAML library would fill the registry's structs.
type decoder struct {
	*loader
	// origin is the file's name or the variable's; lines is set if its lines are worth naming.
	origin string
	lines  bool
	// variable is set when the document is a variable's value.
	variable *variable
	// strict is set inside a Strict section.
	strict bool
}

// place is where a value goes: its setting, and the source to blame.
type place struct{ setting, source string }

func (d decoder) below(p place, key string, e *element) place {
	p.setting = join(p.setting, key)
	if d.lines {
		if line := e.line(); line > 0 {
			p.source = d.origin + ":" + strconv.Itoa(line)
		}
	}
	return p
}

// refuse reports a value that stops the registry, and returns what stands in for it.
func (d decoder) refuse(p place, problem, fix string) *node {
	message := strings.TrimSpace(p.setting + " " + problem)
	if p.setting == "" {
		message = "the config " + problem
	}
	if d.variable != nil {
		d.refuseVariable(d.variable, p.setting, message, fix)
	} else {
		d.add(at(p.setting, p.source).Invalid(message, fix))
	}
	return &node{kind: Null, source: p.source, refused: true}
}

// decode returns the value of e. A section or a map that the document has set before, old, is added to.
func (d decoder) decode(e *element, f *dialect.Field, old *node, p place) *node {
	if e.broken != nil {
		return d.refuse(p, "cannot be read: "+explainBroken(e.broken), "correct it, or put it in quotes")
	}
	if e.kind == Null {
		return d.null(e, f, old, p)
	}
	switch f.Type {
	case dialect.Anything:
		return d.untyped(e, p)
	case dialect.Section:
		return d.section(e, f, old, p)
	case dialect.List:
		return d.list(e, f.Elem, p)
	case dialect.Map:
		return d.mapping(e, f.Elem, old, p)
	case dialect.Plugin:
		return d.plugin(e, f, p)
	default:
		return d.scalar(e, f, p)
	}
}

func (d decoder) null(e *element, f *dialect.Field, old *node, p place) *node {
	switch {
	case d.strict && (f.Type == dialect.Duration || f.NeverNull):
		return d.refuse(p, "is empty", "give it a value, or remove the key")
	case d.strict && old != nil:
		return old
	case e.decode != nil && (f.Type == dialect.Text && f.OneOf != nil || f.Type == dialect.Version):
		// The library takes Null and NULL for null only after it has run the field's own check.
		return d.scalar(&element{kind: String, decode: e.decode}, f, p)
	case e.decode != nil && f.Optional:
		return zero(f, p.source) // by then it has allocated the value, too
	}
	return &node{kind: Null, source: p.source}
}

// zero returns an Optional field that is set, but to nothing.
func zero(f *dialect.Field, source string) *node {
	if f.Type == dialect.Section {
		return newMap(source)
	}
	return &node{kind: String, source: source, text: "0s"}
}

func (d decoder) wrongKind(e *element, p place, want, fix string) *node {
	got := e.kind.String()
	if e.kind == String {
		got = "a single value"
	}
	return d.refuse(p, fmt.Sprintf("must be %s, but is %s", want, got), fix)
}

// mapFix says how to mend a value that should be a map.
func (d decoder) mapFix(p place) string {
	plugin, key, _ := strings.Cut(p.setting, ".")
	switch {
	case plugin == "storage" && key != "" && !slices.Contains(d.rules.Drivers, key) && !d.isStorageOption(key):
		return d.either("indent it below the driver that it belongs to", "put the driver in the name, as in REGISTRY_STORAGE_S3_BUCKET")
	case plugin == "auth" && key != "" && !slices.Contains([]string{"htpasswd", "token", "silly"}, key):
		return d.either("indent it below the scheme that it belongs to", "put the scheme in the name, as in REGISTRY_AUTH_TOKEN_REALM, or unset the variable")
	}
	return d.either(
		"write each key on a line of its own below it, indented, with a space after the colon",
		"set each key by a variable of its own, or give a map: {key: value}")
}

func (d decoder) section(e *element, f *dialect.Field, old *node, p place) *node {
	if e.kind != Map {
		return d.wrongKind(e, p, "a map of settings", d.mapFix(p))
	}
	n := old
	if !n.is(Map) {
		n = newMap(p.source)
	}
	d.strict = d.strict || f.Strict
	pairs := d.withoutSecretTails(e.pairs, f, p)
	if d.strict {
		pairs = lastOfEach(pairs)
	}
	for _, pair := range pairs {
		if !d.plainKey(pair.key, p) {
			continue
		}
		key := pair.key.text
		if child := f.Child(key); child != nil {
			n.fields[key] = d.decode(pair.value, child, n.fields[key], d.below(p, key, pair.key))
		} else {
			d.unknownKey(f, p.setting, key, d.below(p, key, pair.key))
		}
	}
	return n
}

// lastOfEach drops the pairs whose key comes again.
func lastOfEach(pairs []pair) []pair {
	last := map[string]pair{}
	for _, p := range pairs {
		last[p.key.text] = p
	}
	return slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool { return last[p.key.text] != p })
}

func (d decoder) plainKey(key *element, p place) bool {
	if key.broken == nil && key.kind != List && key.kind != Map {
		return true
	}
	p.source = d.below(p, "", key).source
	d.refuse(p, "has a key that is no plain name", "if it is a template such as {{ x }}, render it; else put it in quotes")
	return false
}

func (d decoder) mapping(e *element, elem *dialect.Field, old *node, p place) *node {
	if e.kind != Map {
		return d.wrongKind(e, p, "a map", d.mapFix(p))
	}
	n := old
	if !n.is(Map) {
		n = newMap(p.source)
	}
	for _, pair := range d.withoutSecretTails(e.pairs, elem, p) {
		if d.plainKey(pair.key, p) {
			n.fields[pair.key.text] = d.decode(pair.value, elem, nil, d.below(p, pair.key.text, pair.key))
		}
	}
	return n
}

func (d decoder) list(e *element, elem *dialect.Field, p place) *node {
	if e.kind != List {
		return d.wrongKind(e, p, "a list", "put it in brackets: [value]")
	}
	n := &node{kind: List, source: p.source}
	for i, item := range e.items {
		n.items = append(n.items, d.decode(item, elem, nil, d.below(p, strconv.Itoa(i), item)))
	}
	return n
}

// plugin decodes storage or auth. The registry counts their keys here, before any later variable can replace them.
func (d decoder) plugin(e *element, f *dialect.Field, p place) *node {
	if e.kind == String {
		n := newMap(p.source)
		n.fields[e.text] = newMap(p.source)
		return n
	}
	v := Value{node: d.mapping(e, f.Elem, nil, p), setting: p.setting, nearest: p.source}
	if f.Key == "storage" {
		d.refuseSeveralDrivers(v)
	} else {
		d.refuseSeveralSchemes(v)
	}
	return v.node
}

// untyped decodes a parameter, which has whatever type YAML gives it.
func (d decoder) untyped(e *element, p place) *node {
	switch e.kind {
	case List:
		return d.list(e, anything, p)
	case Map:
		n := newMap(p.source)
		for _, pair := range e.pairs {
			child := d.below(p, pair.key.text, pair.key)
			if !hasPublicKeys(p.setting) {
				child.setting = p.setting
			}
			if d.plainKey(pair.key, p) {
				n.fields[d.typed(pair.key).text] = d.decode(pair.value, anything, nil, child)
			}
		}
		return n
	}
	n := d.typed(e)
	n.source = p.source
	return n
}

// either picks the fix that suits the document.
func (d decoder) either(inFile, inVariable string) string {
	if d.variable != nil {
		return inVariable
	}
	return inFile
}
