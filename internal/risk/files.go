package risk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/registrygate/registry-gate/internal/storehttp"
)

const maxFileSize = 1 << 20

// edge is a file in OpenShift's blocked-edges format. Keys that the gate has no use for are passed over.
type edge struct {
	To      string `yaml:"to"`
	From    string `yaml:"from"`
	Name    string `yaml:"name"`
	Message string `yaml:"message"`
	URL     string `yaml:"url"`
	FixedIn string `yaml:"fixedIn"`
	Rules   []rule `yaml:"matchingRules"`

	from *regexp.Regexp
}

type rule struct {
	Type   string `yaml:"type"`
	PromQL struct {
		Query string `yaml:"promql"`
	} `yaml:"promql"`
}

// ruleFiles returns path itself, or the YAML files directly in it.
func ruleFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if ext := strings.ToLower(filepath.Ext(entry.Name())); ext == ".yaml" || ext == ".yml" {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if files == nil {
		// The wrong directory must not read as "no risk".
		return nil, errors.New("the directory holds no .yaml or .yml file")
	}
	return files, nil
}

func readEdge(name string) (edge, error) {
	file, err := os.Open(name)
	if err != nil {
		return edge{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return edge{}, err
	}
	return parseEdge(text)
}

func parseEdge(text []byte) (e edge, err error) {
	if len(text) > maxFileSize {
		return e, errors.New("it is over the limit of 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&e); err != nil && !errors.Is(err, io.EOF) {
		return e, err
	}
	var second *edge
	for err == nil && second == nil {
		err = decoder.Decode(&second)
	}
	switch {
	case !errors.Is(err, io.EOF):
		return e, errors.New("it holds more than one YAML document")
	case e.To == "":
		return e, errors.New("`to` is missing")
	case e.From == "":
		return e, errors.New("`from` is missing")
	}
	if e.from, err = regexp.Compile(e.From); err != nil {
		return e, fmt.Errorf("`from` is no regular expression: %w", err)
	}
	return e, nil
}

// unreadable stands for whatever risk the file describes, since its edge is not known either.
func unreadable(path string, err error) Risk {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return Risk{
		Name: filepath.Base(path), Verdict: Unknown,
		Message: "these rules cannot be read; fix: correct " + path, Evidence: path + ": " + storehttp.Clean(err.Error()),
	}
}
