package configoracle

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"
)

// generator writes files and variables from Distribution's own Go types, so it owes nothing to the gate's schema.
type generator struct {
	t       *rapid.T
	texts   []string
	anchors map[reflect.Type][]string
	count   int
}

var (
	anyType      = reflect.TypeFor[any]()
	durationType = reflect.TypeFor[time.Duration]()

	booleans  = []string{"true", "false", "yes", "No", "ON", "off", "y", "N"}
	integers  = []string{"0", "7", "0123", "0x10", "1_000", "+3", "2.9", "0b11"}
	durations = []string{"10s", "1h30m", `"250ms"`, "0", "15", "-1s", "1.5"}
	texts     = slices.Concat(booleans, integers, durations, []string{
		"plain", "/var/lib/registry", "two words", `"true"`, `'it''s'`, `"a\tb"`, `""`, "1.10", ".inf", "-4", "2001-12-14",
		"18446744073709551615", "!!str 12", "!!binary aGk=", "é", "a#b", "http://h:1/p", "12:30:45",
	})
	nulls = []string{"", "~", "null", "NULL"}
	// wild values are wrong for most types.
	wild = []string{
		`"5"`, `"yes"`, "word", "[a]", "[]", "{}", "{a: b}", "[[1]]", "{[a]: b}", "{<<: 1}", "!!int x", "!!binary '*'", "7d", "1",
		"99999999999999999999", "-1",
	}
	// payloads are for variables alone, where broken YAML spoils nothing else.
	payloads = []string{"@abc", "*abc", "a: b", "abc #def", "#abc", "'open", "- a", "&a b", "%x", " x ", "a\nb", "tcp://10.0.0.1:5000", "|\n  x\n", "--- a"}

	words = map[string][]string{
		"Loglevel":   {"debug", "INFO", "Warn", `"error"`},
		"Platforms":  {"all", "None", "list"},
		"ClientAuth": {"request-client-cert", "require-and-verify-client-cert"},
		"Version":    {"0.1", `"0.1"`, "2.8", "2.8.3"},
	}
	parameterKeys = []string{"bucket", "enabled", "readonly", "credentials", "max_retries", "Mixed"}
	mapKeys       = map[string][]string{
		"Storage": {"filesystem", "filesystem", "filesystem", "cache", "maintenance", "delete", "redirect", "tag", "s3"},
		"Auth":    {"token", "token", "token", "token", "htpasswd"},
		"Header":  {"Authorization", "X-Test", "accept"},
	}
)

// oneIn shrinks towards false.
func (g *generator) oneIn(n int) bool {
	// rapid favours the ends of a range, so the chance is read from a hash of what it draws.
	x := rapid.Uint32().Draw(g.t, "chance")
	return x != 0 && (x*2654435761>>12)%uint32(n) == 0
}

func pick[T any](g *generator, from []T) T {
	return from[(rapid.Uint32().Draw(g.t, "pick")*2654435761>>12)%uint32(len(from))]
}

func (g *generator) upTo(n int) int { return rapid.IntRange(0, n).Draw(g.t, "count") }

// field is a struct's field under its names in the file and in variables.
type field struct {
	key, name string
	// holder is the name of the inlined struct that holds the field, if any.
	holder string
	index  []int
	typ    reflect.Type
}

func fieldsOf(typ reflect.Type) []field {
	var fields []field
	for f := range typ.Fields() {
		key, option, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		if option == "inline" {
			for _, inner := range fieldsOf(f.Type) {
				inner.holder, inner.index = f.Name, append(f.Index, inner.index...)
				fields = append(fields, inner)
			}
			continue
		}
		if key == "" {
			key = strings.ToLower(f.Name)
		}
		fields = append(fields, field{key: key, name: f.Name, index: f.Index, typ: f.Type})
	}
	return fields
}

func keysOf(typ reflect.Type) []string {
	if keys := mapKeys[typ.Name()]; keys != nil {
		return keys
	}
	if typ.Kind() == reflect.Map && typ.Elem().Kind() == reflect.Slice {
		return []string{"storage", "registry"}
	}
	return parameterKeys
}

// value returns YAML in flow style that mostly fits typ.
func (g *generator) value(typ reflect.Type, depth int) string {
	switch {
	case g.oneIn(70):
		return pick(g, wild)
	case g.oneIn(25):
		return pick(g, nulls[1:])
	case len(g.anchors[typ]) > 0 && g.oneIn(5):
		return "*" + pick(g, g.anchors[typ]) + " "
	case words[typ.Name()] != nil:
		return pick(g, words[typ.Name()])
	case typ == durationType:
		return pick(g, durations)
	case (typ.Name() == "Storage" || typ.Name() == "Auth") && g.oneIn(5):
		return pick(g, keysOf(typ))
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return g.value(typ.Elem(), depth)
	case reflect.Bool:
		return pick(g, booleans)
	case reflect.Int, reflect.Int64:
		return pick(g, integers)
	case reflect.Slice:
		return g.list(typ.Elem(), depth)
	case reflect.Struct, reflect.Map:
		return g.mapping(typ, depth)
	case reflect.Interface:
		if depth < 5 && g.oneIn(4) {
			return g.mapping(typ, depth)
		} else if depth < 5 && g.oneIn(6) {
			return g.list(typ, depth)
		}
	}
	text := pick(g, g.texts)
	if strings.Contains(text, ":") {
		return "'" + text + "'"
	}
	return text
}

func (g *generator) list(elem reflect.Type, depth int) string {
	items := make([]string, g.upTo(2))
	for i := range items {
		items[i] = g.value(elem, depth+1)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (g *generator) mapping(typ reflect.Type, depth int) string {
	text := "{" + strings.Join(g.pairs(typ, depth, 3), ", ") + "}"
	if g.anchors == nil || !g.oneIn(2) {
		return text
	}
	g.count++
	name := fmt.Sprint("a", g.count)
	g.anchors[typ] = append(g.anchors[typ], name)
	return "&" + name + " " + text
}

// pairs may repeat a key, misspell one, or merge other maps in.
func (g *generator) pairs(typ reflect.Type, depth, most int) []string {
	var pairs []string
	for range g.upTo(most) {
		key, elem := pick(g, keysOf(typ)), anyType
		switch typ.Kind() {
		case reflect.Struct:
			f := pick(g, fieldsOf(typ))
			if key, elem = f.key, f.typ; g.oneIn(20) {
				key = f.name
			}
		case reflect.Map:
			elem = typ.Elem()
		}
		switch {
		case depth < 5 && g.oneIn(20):
			pairs = append(pairs, "<<: "+g.mapping(typ, depth+1))
		case len(g.anchors[typ]) > 0 && g.oneIn(4):
			pairs = append(pairs, fmt.Sprintf("<<: [*%s , *%s ]", pick(g, g.anchors[typ]), pick(g, g.anchors[typ])))
		default:
			pairs = append(pairs, key+": "+g.value(elem, depth+1))
		}
	}
	return pairs
}

func (g *generator) file(root reflect.Type) string {
	g.anchors = map[reflect.Type][]string{}
	defer func() { g.anchors = nil }()
	lines := []string{"# a comment"}
	if !g.oneIn(50) {
		lines = append(lines, "version: 0.1")
	}
	if !g.oneIn(20) {
		lines = append(lines, "storage:", "  filesystem: "+g.value(reflect.TypeFor[map[string]any](), 2), "  maintenance:", "    readonly: "+g.value(anyType, 3))
	}
	lines = append(lines, g.pairs(root, 0, 8)...)
	text := strings.Join(lines, pick(g, []string{"\n", "\n", "\r\n", " # note\n"})) + "\n"
	if g.oneIn(10) {
		text = "\ufeff" + text
	}
	return text
}

// variable walks down from root, and may go on past a value that has nothing below it.
func (g *generator) variable(root reflect.Type) (name, value string) {
	name, typ := "REGISTRY", root
	for depth := 0; ; depth++ {
		if typ.Kind() == reflect.Pointer {
			typ = typ.Elem()
		}
		part, holds := "", true
		switch typ.Kind() {
		case reflect.Struct:
			fields := fieldsOf(typ)
			f := pick(g, fields)
			if depth == 0 && g.oneIn(4) {
				f = fields[slices.IndexFunc(fields, func(f field) bool { return f.key == "storage" })]
			}
			if part, typ = f.name, f.typ; g.oneIn(15) {
				part = f.key
			} else if f.holder != "" && g.oneIn(3) {
				part = f.holder + "_" + part
			}
		case reflect.Map:
			part, typ = pick(g, keysOf(typ)), typ.Elem()
		case reflect.Slice:
			part, typ = pick(g, []string{"0", "0", "0", "0", "0", "1", "2", "-1", "X"}), typ.Elem()
		case reflect.Interface:
			part = pick(g, append(parameterKeys, "0"))
		default:
			part, holds = pick(g, []string{"FILE", "0", ""}), false
		}
		if !g.oneIn(30) {
			part = strings.ToUpper(part)
		}
		name += "_" + part

		deeper := 12 // in 100
		switch typ.Kind() {
		case reflect.Struct, reflect.Map, reflect.Pointer:
			deeper = 85
		case reflect.Slice, reflect.Interface:
			deeper = 40
		}
		if !holds || pick(g, percent) >= deeper {
			break
		}
	}
	switch {
	case g.oneIn(12):
		return name, pick(g, payloads)
	case g.oneIn(20):
		return name, pick(g, nulls)
	}
	return name, g.value(typ, 2)
}

var percent = func() []int {
	all := make([]int, 100)
	for i := range all {
		all[i] = 99 - i
	}
	return all
}()
