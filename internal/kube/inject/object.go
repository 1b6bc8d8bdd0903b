package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// object is a manifest, or a map inside one. Unlike a typed struct, it keeps the fields of later Kubernetes versions.
type object map[string]json.RawMessage

// get decodes the value at path into target, and leaves target alone if there is none.
func (o object) get(target any, path ...string) error {
	raw, _ := json.Marshal(o) // it was decoded from JSON
	for i, key := range path {
		var inner object
		if err := json.Unmarshal(raw, &inner); err != nil {
			return fmt.Errorf("%s must be a map", strings.Join(path[:i], "."))
		}
		if raw = inner[key]; raw == nil {
			return nil
		}
	}
	// Unlike encoding/json, and like the API server, this one minds the case of keys.
	if err := kubejson.Unmarshal(raw, target); err != nil {
		return fmt.Errorf("the API server would refuse %s: %w", cmp.Or(strings.Join(path, "."), "the manifest"), err)
	}
	return nil
}

// with returns a copy that has value at path.
func (o object) with(value json.RawMessage, path ...string) (object, error) {
	if len(path) > 1 {
		var inner object
		if err := o.get(&inner, path[0]); err != nil {
			return nil, err
		}
		inner, err := inner.with(value, path[1:]...)
		if err != nil {
			return nil, err
		}
		value = encode(inner)
	}
	changed := object{}
	maps.Copy(changed, o)
	changed[path[0]] = value
	return changed, nil
}

func (o object) header() (h header, err error) {
	err = o.get(&h)
	return h, err
}

// encode writes JSON with sorted keys at every level, so that equal values give equal bytes.
func encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // every value here was decoded from JSON, or is a Kubernetes type
	}
	var tree any
	if err := kubejson.Unmarshal(text, &tree); err == nil {
		text, _ = json.Marshal(tree)
	}
	return text
}
