package dialect

import "strings"

// Type is what the registry decodes a setting into.
type Type int

// The types of settings.
const (
	Section  Type = iota // fixed keys; any other is dropped
	Text                 // any scalar, kept as written
	Boolean              // unquoted
	Integer              // unquoted
	Number               // an integer or a fraction
	Duration             // Go's syntax, or nanoseconds
	List                 // of Elem
	Map                  // any keys, each with an Elem
	Plugin               // a Map of parameters by a plugin's name, or that name alone
	Anything             // typed by YAML alone, as a driver's parameters are
	Version              // MAJOR.MINOR
)

// Field is one setting of the registry's file, or the element of a list or a map.
type Field struct {
	// Key is the name in the file.
	Key string
	// Variable is the name as part of a REGISTRY_ variable.
	Variable string
	// Group, if set, is one more part that comes before Variable and has no counterpart in the file.
	Group string
	Type  Type

	// Fields are a Section's keys.
	Fields []*Field
	// Elem describes the values of a List, Map or Plugin.
	Elem *Field

	// OneOf, if set, lists the values that a Text may take; AnyCase says that they are lower-cased first.
	// On a Boolean it lists the words that are taken too, as text.
	OneOf   []string
	AnyCase bool
	// Optional is set when the registry tells an empty value from an absent one.
	Optional bool
	// Strict is set on a Section that the registry decodes by hand, converting nothing: 123 is no text there.
	Strict bool
	// NeverNull is set when the key without a value is fatal inside a Strict section, as any Duration is there.
	NeverNull bool

	only versions
}

// Child returns the Section's field with this key, or nil.
func (f *Field) Child(key string) *Field {
	for _, child := range f.Fields {
		if child.Key == key {
			return child
		}
	}
	return nil
}

// versions is a set of dialects. The empty set stands for all of them.
type versions uint

const (
	v28 versions = 1 << iota
	v30
	v31
	gitLab

	v3       = v30 | v31
	upstream = v28 | v3
)

func field(key string, t Type) *Field {
	return &Field{Key: key, Variable: strings.ToUpper(strings.ReplaceAll(key, "_", "")), Type: t}
}

func text(key string) *Field     { return field(key, Text) }
func boolean(key string) *Field  { return field(key, Boolean) }
func integer(key string) *Field  { return field(key, Integer) }
func duration(key string) *Field { return field(key, Duration) }
func texts(key string) *Field    { return holding(key, List, text("")) }
func headers(key string) *Field  { return holding(key, Map, texts("")) }

func parameters(key string) *Field { return holding(key, Map, field("", Anything)) }

func holding(key string, t Type, elem *Field) *Field {
	f := field(key, t)
	f.Elem = elem
	return f
}

func section(key string, fields ...*Field) *Field {
	f := field(key, Section)
	f.Fields = fields
	return f
}

func sections(key string, fields ...*Field) *Field {
	return holding(key, List, section("", fields...))
}

func choice(key string, values ...string) *Field {
	f := text(key)
	f.OneOf, f.AnyCase = values, true
	return f
}

func grouped(group string, fields ...*Field) []*Field {
	for _, f := range fields {
		f.Group = group
	}
	return fields
}

func (f *Field) in(v versions) *Field        { f.only = v; return f }
func (f *Field) variable(name string) *Field { f.Variable = name; return f }
func (f *Field) optional() *Field            { f.Optional = true; return f }
func (f *Field) strict() *Field              { f.Strict = true; return f }
func (f *Field) neverNull() *Field           { f.NeverNull = true; return f }
func (f *Field) exactCase() *Field           { f.AnyCase = false; return f }

// keep drops the fields below f that version v lacks.
func (f *Field) keep(v versions) *Field {
	var kept []*Field
	for _, child := range f.Fields {
		if child.only == 0 || child.only&v != 0 {
			kept = append(kept, child.keep(v))
		}
	}
	f.Fields = kept
	if f.Elem != nil {
		f.Elem.keep(v)
	}
	return f
}
