package config

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/registrygate/registry-gate/health"
)

// Kind is the type that the registry gives a value.
type Kind int

// The kinds of values. A fixed duration field is a String, such as "10s".
const (
	Absent Kind = iota
	Null
	Bool
	Int
	Float
	String
	List
	Map
)

// String describes the kind as a message would: "a list".
func (k Kind) String() string {
	return [...]string{"absent", "empty", "a boolean", "an integer", "a number", "text", "a list", "a map"}[k]
}

// node is one value of the effective config.
type node struct {
	kind   Kind
	source string
	// text is what the registry makes of a scalar, and written is what the user wrote, if that differs.
	text, written string
	number        int64
	duration      time.Duration
	items         []*node
	fields        map[string]*node
	// byVariables marks a map among parameters that variables created, key by key.
	byVariables bool
	// refused marks a value that already has a finding, so that its effects get no second one.
	refused bool
}

func newMap(source string) *node {
	return &node{kind: Map, source: source, fields: map[string]*node{}}
}

func (n *node) is(kind Kind) bool {
	return n != nil && n.kind == kind
}

// Value is one setting of the effective config. It is safe to use when absent.
type Value struct {
	node    *node
	setting string
	// nearest is the source of the value or of its closest present parent.
	nearest string
}

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.node == nil {
		return Absent
	}
	return v.node.kind
}

// Get descends by the keys of maps and the indexes of lists.
func (v Value) Get(path ...string) Value {
	for _, key := range path {
		child := Value{setting: join(v.setting, key), nearest: v.nearest}
		switch v.Kind() {
		case Map:
			child.node = v.node.fields[key]
		case List:
			if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(v.node.items) {
				child.node = v.node.items[i]
			}
		}
		if child.node != nil {
			child.nearest = child.node.source
		}
		v = child
	}
	return v
}

// Keys returns a map's keys, sorted.
func (v Value) Keys() []string {
	if v.Kind() != Map {
		return nil
	}
	return slices.Sorted(maps.Keys(v.node.fields))
}

// Items returns a list's items. Their settings end in the index: health.file.0.
func (v Value) Items() []Value {
	if v.Kind() != List {
		return nil
	}
	items := make([]Value, len(v.node.items))
	for i := range items {
		items[i] = v.Get(strconv.Itoa(i))
	}
	return items
}

// children returns what Get takes to descend into a map or a list.
func (v Value) children() []string {
	if v.Kind() != List {
		return v.Keys()
	}
	keys := make([]string, len(v.node.items))
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}

// all yields every value below v, parents first.
func (v Value) all() iter.Seq[Value] {
	return func(yield func(Value) bool) { v.walk(yield) }
}

func (v Value) walk(yield func(Value) bool) bool {
	for _, key := range v.children() {
		if child := v.Get(key); !yield(child) || !child.walk(yield) {
			return false
		}
	}
	return true
}

// Setting returns the value's dotted path.
func (v Value) Setting() string { return v.setting }

// Source returns FILE:LINE or a variable's name, or "" if the value is absent.
func (v Value) Source() string {
	if v.node == nil {
		return ""
	}
	return v.node.source
}

// Text returns a fixed text field as written, and a parameter as Go prints it once typed. Null and Absent give "".
func (v Value) Text() string {
	switch v.Kind() {
	case Absent, Null:
		return ""
	case List, Map:
		return fmt.Sprint(v.node.plain())
	default:
		return v.node.text
	}
}

// plain turns n into values that print as the registry's would.
func (n *node) plain() any {
	switch n.kind {
	case Null:
		return nil
	case List:
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = item.plain()
		}
		return items
	case Map:
		fields := make(map[string]any, len(n.fields))
		for key, field := range n.fields {
			fields[key] = field.plain()
		}
		return fields
	default:
		return n.text
	}
}

// Bool reports whether the value is the boolean true.
func (v Value) Bool() bool {
	return v.Kind() == Bool && v.node.text == "true"
}

// Int returns the value if it is an integer, else 0.
func (v Value) Int() int64 {
	if v.Kind() != Int {
		return 0
	}
	return v.node.number
}

// Duration returns a fixed duration field, or a parameter that is text in Go's duration syntax, else 0.
func (v Value) Duration() time.Duration {
	if v.Kind() != String {
		return 0
	}
	return v.node.duration
}

// BuiltByVariables reports whether the value is a map among parameters that variables created key by key.
// The registry gives such a map a Go type of its own, which some of its code does not expect.
func (v Value) BuiltByVariables() bool {
	return v.Kind() == Map && v.node.byVariables
}

// Invalid returns a finding that this value stops the registry.
func (v Value) Invalid(message, fix string) health.Finding {
	return v.finding(health.ConfigInvalid, health.ImpactPull, message, fix)
}

// Ignored returns a warning that this value has no effect.
func (v Value) Ignored(message, fix string) health.Finding {
	return v.finding(health.ConfigIgnored, health.ImpactNone, message, fix)
}

func (v Value) finding(code health.Code, impact health.Impact, message, fix string) health.Finding {
	return health.Finding{
		Check: checkName, Code: code, Impact: impact,
		Message: oneLine(message), Setting: v.setting, Source: oneLine(v.nearest), Fix: oneLine(fix),
	}
}

// at stands for a setting that is not in the effective config, to make findings about it.
func at(setting, source string) Value {
	return Value{setting: setting, nearest: source}
}

// join names the setting below another. Names stop growing at a length that no real setting has.
func join(setting, key string) string {
	const longest = 150
	switch {
	case setting == "":
		return safeName(key)
	case len(setting) > longest:
		return setting
	}
	return setting + "." + safeName(key)
}
