package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

const listKind = "List"

// document is one YAML document, with the separator before it.
type document struct {
	header
	text []byte
	line int
}

// header is what every manifest has. yaml.v2 matches the field names in lower case.
type header struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
}

// readHeader also proves that the text is one document of YAML, so that writing it anew loses nothing.
func (d *document) readHeader() error {
	if len(d.text) > maxDocument {
		// No workload is this large, but a file that only passes through may be.
		if bytes.Contains(d.text, []byte("containers")) {
			return fmt.Errorf("line %d: the document is larger than the limit of %d MiB", d.line, maxDocument>>20)
		}
		return nil
	}
	decoder := yamlv2.NewDecoder(bytes.NewReader(d.text))
	// What has another shape is no manifest, and passes through.
	if err := decoder.Decode(&d.header); err != nil && !errors.Is(err, io.EOF) && !isTypeError(err) {
		return d.syntaxError(err)
	}
	if err := decoder.Decode(new(struct{})); !errors.Is(err, io.EOF) {
		return fmt.Errorf("line %d: more follows the document's end: put a line of --- between manifests", d.line)
	}
	return nil
}

func isTypeError(err error) bool {
	_, ok := errors.AsType[*yamlv2.TypeError](err)
	return ok
}

var (
	errorLine = regexp.MustCompile(`^yaml: line (\d+): (.*)`)
	// The parser's other messages quote the text, which may be a secret.
	harmless = regexp.MustCompile(`excessive aliasing|exceeded max depth of \d+|unknown anchor|control characters are not allowed`)
)

func (d *document) syntaxError(err error) error {
	if m := errorLine.FindStringSubmatch(err.Error()); m != nil {
		line, _ := strconv.Atoi(m[1])
		return fmt.Errorf("line %d: not YAML: %s", d.line+line-1, m[2])
	}
	return fmt.Errorf("line %d: %w", d.line, notYAML(err))
}

func notYAML(err error) error {
	return errors.New(strings.TrimSuffix("the document is not YAML that Kubernetes can read: "+harmless.FindString(err.Error()), ": "))
}

func (d *document) mayHoldPods() bool {
	_, ok := templatePaths[d.Kind]
	return ok || d.Kind == listKind
}

// object reads the document as kubectl does.
func (d *document) object() (object, error) {
	var tree any
	if err := yamlv2.Unmarshal(d.text, &tree); err != nil {
		return nil, notYAML(err)
	}
	if expandedSize(tree) > 2*maxDocument {
		return nil, fmt.Errorf("the document's aliases make it larger than the limit of %d MiB", maxDocument>>20)
	}
	text, err := yaml.YAMLToJSON(d.text)
	if err != nil {
		return nil, notYAML(err)
	}
	var o object
	err = json.Unmarshal(text, &o)
	return o, err
}

// expandedSize counts a text once for each alias of it. The parser bounds only the number of aliases.
func expandedSize(tree any) int {
	size := 1
	switch tree := tree.(type) {
	case string:
		size += len(tree)
	case []any:
		for _, item := range tree {
			size += expandedSize(item)
		}
	case map[any]any:
		for key, value := range tree {
			size += expandedSize(key) + expandedSize(value)
		}
	}
	return size
}

// preamble matches the separator and the comments before a manifest. Helm keeps the template's name there.
var preamble = regexp.MustCompile(`^\x{FEFF}?(---[ \t]*(#.*)?\r?\n)?([ \t]*(#.*)?\r?\n)*`)

// edit passes the manifest, or each item of a List, through change. The text is written anew only if something changed.
func (d *document) edit(change func(object) (object, error)) error {
	before, err := d.object()
	if err != nil {
		return err
	}
	var after object
	if d.Kind == listKind {
		after, err = editItems(before, change)
	} else {
		after, err = change(before)
	}
	if err != nil {
		return err
	}
	if bytes.Equal(encode(before), encode(after)) {
		return nil
	}
	text, err := toYAML(after)
	if err != nil {
		return err
	}
	head := preamble.Find(d.text)
	if len(head) == 0 && bytes.HasPrefix(d.text, []byte("---")) {
		head = []byte("---\n")
	}
	d.text = append(bytes.Clone(head), text...)
	return nil
}

func editItems(list object, change func(object) (object, error)) (object, error) {
	var items []object
	if err := list.get(&items, "items"); err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return list, nil
	}
	for i, item := range items {
		var err error
		if items[i], err = change(item); err != nil {
			return nil, err
		}
	}
	return list.with(encode(items), "items")
}

// toYAML writes a manifest, and proves that kubectl will read it back as it is.
func toYAML(o object) ([]byte, error) {
	want := encode(o)
	var tree any
	if err := kubejson.Unmarshal(want, &tree); err != nil {
		return nil, notYAML(err)
	}
	text, err := yamlv2.Marshal(tree)
	if err != nil {
		return nil, notYAML(err)
	}
	if got, err := yaml.YAMLToJSON(text); err != nil || !bytes.Equal(encode(json.RawMessage(got)), want) {
		return nil, errors.New("the manifest holds a key or a value that cannot be written back unchanged")
	}
	return text, nil
}
