package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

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
		return d.null(e, f, p)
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

func (d decoder) null(e *element, f *dialect.Field, p place) *node {
	switch {
	case d.strict && f.Type == dialect.Duration:
		return d.refuse(p, "is empty", "give a duration such as 10s, or remove the key")
	case e.decode != nil && (f.OneOf != nil || f.Type == dialect.Version):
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
	if !n.is(Map) || f.Strict {
		n = newMap(p.source)
	}
	d.strict = d.strict || f.Strict
	for _, pair := range e.pairs {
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
	for _, pair := range e.pairs {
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

var exponentOnly = regexp.MustCompile(`^[-+]?[0-9_]+[eE][-+]?[0-9]+$`)

func (d decoder) typed(e *element) *node {
	var value any
	if e.decode != nil {
		_ = e.decode(&value) // expand has seen it succeed
	}
	n := &node{kind: String, text: fmt.Sprint(value), written: e.text}
	switch value := value.(type) {
	case nil:
		n.kind = Null
	case bool:
		n.kind = Bool
	case int:
		n.kind, n.number = Int, int64(value)
	case int64:
		n.kind, n.number = Int, value
	case uint64:
		n.kind, n.number = Int, math.MaxInt64
	case float64:
		if n.kind = Float; d.rules.FloatsNeedDot && exponentOnly.MatchString(e.text) {
			n.kind, n.text = String, e.text
		}
	case string:
		n.duration, _ = time.ParseDuration(value)
	}
	return n
}

var scalarForms = map[dialect.Type]struct {
	strictly Kind
	want     string
}{
	dialect.Text:     {String, "text"},
	dialect.Version:  {String, "text"},
	dialect.Boolean:  {Bool, "true or false"},
	dialect.Integer:  {Int, "an integer"},
	dialect.Number:   {Float, "a number"},
	dialect.Duration: {String, "a duration with a unit, such as 10s or 1h30m"},
}

func (d decoder) scalar(e *element, f *dialect.Field, p place) *node {
	form := scalarForms[f.Type]
	if e.kind != String {
		if f.Type == dialect.Text {
			return d.wrongKind(e, p, form.want, d.either("put the value in quotes", quoteFix))
		}
		return d.wrongKind(e, p, form.want, "write "+form.want)
	}
	typed := d.typed(e)
	if d.strict && typed.kind != form.strictly {
		if f.Type == dialect.Text {
			return d.refuse(p, "must be text, but YAML reads it as "+typed.kind.String(), "put the value in quotes")
		}
		return d.refuse(p, "must be "+form.want, "write "+form.want+", without quotes")
	}

	n := &node{kind: form.strictly, source: p.source, text: e.text}
	if f.Type == dialect.Boolean && f.OneOf != nil && typed.kind != Bool {
		if e.text != "true" && e.text != "false" {
			n.kind = String
		}
		return d.choice(n, f, p)
	}
	var err error
	switch f.Type {
	case dialect.Boolean:
		var b bool
		err = e.decode(&b)
		n.text = strconv.FormatBool(b)
	case dialect.Integer:
		err = e.decode(&n.number)
		n.text = strconv.FormatInt(n.number, 10)
	case dialect.Number:
		err = e.decode(new(float64))
	case dialect.Duration:
		err = e.decode(&n.duration)
		n.text = n.duration.String()
	case dialect.Version:
		return d.version(n, p)
	default:
		return d.choice(n, f, p)
	}
	if err == nil {
		return n
	}
	if form.strictly != String && d.kindUnquoted(e.text) == form.strictly {
		return d.refuse(p, "must be "+form.want+", but the quotes make it text", "remove the quotes")
	}
	return d.refuse(p, "must be "+form.want, "write "+form.want)
}

func (d decoder) kindUnquoted(text string) Kind {
	if bare, _ := parseDocument([]byte(text)); bare != nil && bare.kind == String && bare.broken == nil {
		return d.typed(bare).kind
	}
	return String
}

func (d decoder) choice(n *node, f *dialect.Field, p place) *node {
	if f.AnyCase {
		n.text = strings.ToLower(n.text)
	}
	if f.OneOf != nil && !slices.Contains(f.OneOf, n.text) {
		return d.refuse(p, fmt.Sprintf("cannot be %q", safeName(n.text)), chooseFix(n.text, f.OneOf))
	}
	return n
}

func (d decoder) version(n *node, p place) *node {
	major, minor, _ := strings.Cut(n.text, ".")
	if d.rules.VersionMayHavePatch {
		minor, _, _ = strings.Cut(minor, ".")
	}
	_, majorErr := strconv.ParseUint(major, 10, 64)
	_, minorErr := strconv.ParseUint(minor, 10, 64)
	if majorErr != nil || minorErr != nil {
		return d.refuse(p, "must be 0.1: it is the version of the file's format, not of the registry",
			d.either("write version: 0.1", "unset the variable, or give it a name that does not start with REGISTRY_"))
	}
	return n
}

// either picks the fix that suits the document.
func (d decoder) either(inFile, inVariable string) string {
	if d.variable != nil {
		return inVariable
	}
	return inFile
}
