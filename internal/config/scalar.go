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
