package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"go.yaml.in/yaml/v2"
)

// The limits on one document, which is the file or a variable's value.
const (
	maxBytes        = 1 << 20
	maxDepth        = 64
	maxValues       = 200_000
	maxExpandedText = 8 << 20
)

// element is a piece of YAML before the schema gives it a type. Aliases and merges are expanded.
type element struct {
	kind Kind // Null, String (any scalar), List or Map
	text string
	// decode is the YAML library's own decoder for this piece. It is nil for a plain null.
	decode func(any) error
	items  []*element
	// pairs are in the order in which the library applies them, duplicates included.
	pairs []pair
	// broken is why the piece cannot be decoded. That matters only if the registry reads it.
	broken error
}

type pair struct{ key, value *element }

// line returns where e starts, or 0. The library tells that only in the error for a wrong type.
func (e *element) line() (line int) {
	var wrongType *yaml.TypeError
	if e.decode != nil && errors.As(e.decode(new(chan struct{})), &wrongType) {
		_, _ = fmt.Sscanf(wrongType.Errors[0], "line %d:", &line)
	}
	return line
}

// handle keeps the decoder that the library offers an Unmarshaler, for later. That gives a syntax tree from the
// registry's own parser: the next major version has a tree API, but accepts other documents and types them otherwise.
type handle struct {
	decode *func(any) error
	serial uint64
}

// handles numbers the keys of a map, whose order a Go map would lose.
var handles atomic.Uint64

// UnmarshalYAML implements yaml.Unmarshaler.
func (h *handle) UnmarshalYAML(decode func(any) error) error {
	h.decode, h.serial = &decode, handles.Add(1)
	return nil
}

// parseDocument returns nil for a document with nothing in it.
func parseDocument(data []byte) (*element, *refusal) {
	var root handle
	if err := yaml.Unmarshal(data, &root); err != nil {
		return nil, explainSyntax(data, err)
	}
	if root.decode == nil {
		return nil, nil
	}
	return new(expansion).expand(root, 0)
}

// expansion counts what a document has grown to.
type expansion struct{ values, text int }

func (x *expansion) expand(h handle, depth int) (*element, *refusal) {
	e := &element{kind: Null}
	if x.values++; x.values > maxValues || x.text > maxExpandedText {
		return nil, tooExpanded()
	}
	if h.decode == nil {
		return e, nil
	}
	e.decode = *h.decode

	var wrongType *yaml.TypeError
	var scalar *string
	if err := e.decode(&scalar); !errors.As(err, &wrongType) {
		var typed any
		if e.broken = cmp.Or(err, e.decode(&typed)); typed != nil || e.broken != nil {
			e.kind = String
		}
		if scalar != nil {
			e.text = *scalar
		}
		x.text += len(e.text)
		return e, nil
	}
	if depth == maxDepth {
		return nil, tooDeep(e.line())
	}

	var items []handle
	if e.broken = e.decode(&items); !errors.As(e.broken, &wrongType) {
		e.kind = List
		for _, item := range items {
			child, refused := x.expand(item, depth+1)
			if refused != nil {
				return nil, refused
			}
			e.items = append(e.items, child)
		}
		return e, nil
	}

	var pairs map[handle]handle
	e.kind, e.broken = Map, e.decode(&pairs)
	if e.broken != nil && isAliasBomb(e.broken) {
		return nil, tooExpanded()
	}
	for _, key := range slices.SortedFunc(maps.Keys(pairs), func(a, b handle) int { return cmp.Compare(a.serial, b.serial) }) {
		k, refused := x.expand(key, depth+1)
		if refused != nil {
			return nil, refused
		}
		v, refused := x.expand(pairs[key], depth+1)
		if refused != nil {
			return nil, refused
		}
		e.pairs = append(e.pairs, pair{k, v})
	}
	return e, nil
}
