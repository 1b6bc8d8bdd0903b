package inject

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

const (
	maxStream = 64 << 20
	// maxDocument is what the API server takes in one request. It bounds the parser's memory.
	maxDocument  = 3 << 20
	maxDocuments = 100_000

	// helm4Mark is the annotation by which Helm 4 tracks a document through a post-renderer.
	helm4Mark = "postrenderer.helm.sh/postrender-filename"
)

// stream is the input. Its documents, joined, are the input again.
type stream struct {
	documents []*document
	size      int
	fromHelm4 bool
	// named holds the objects that a pod may refer to.
	named map[objectName]func() (object, error)
}

type objectName struct{ kind, namespace, name string }

func readStream(r io.Reader) (*stream, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxStream+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read standard input: %w", err)
	case len(text) > maxStream:
		return nil, fmt.Errorf("the manifests are larger than the limit of %d MiB", maxStream>>20)
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("standard input is not UTF-8 text: give it the manifests as YAML")
	}
	s := &stream{size: len(text), named: map[objectName]func() (object, error){}}
	for line := 1; len(text) > 0; {
		if len(s.documents) == maxDocuments {
			return nil, fmt.Errorf("the manifests hold more documents than the limit of %d", maxDocuments)
		}
		end := documentEnd(text)
		s.documents = append(s.documents, &document{text: text[:end], line: line})
		line += bytes.Count(text[:end], []byte("\n"))
		text = text[end:]
	}
	for _, d := range s.documents {
		if err := s.index(d); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// documentEnd returns where the next document starts. YAML allows no scalar to hold such a line.
func documentEnd(text []byte) int {
	for at := 0; ; {
		i := bytes.Index(text[at:], []byte("\n---"))
		if i < 0 {
			return len(text)
		}
		at += i + 1
		if rest := text[at+3:]; len(rest) == 0 || bytes.ContainsAny(rest[:1], " \t\r\n") {
			return at
		}
	}
}

func (s *stream) index(d *document) error {
	if err := d.readHeader(); err != nil {
		return err
	}
	s.fromHelm4 = s.fromHelm4 || d.Metadata.Annotations[helm4Mark] != ""
	if d.Kind != listKind {
		s.remember(d.header, d.object)
		return nil
	}
	// The items are left to edit, which names what is wrong with them.
	_ = d.edit(func(item object) (object, error) {
		if h, err := item.header(); err == nil {
			s.remember(h, func() (object, error) { return item, nil })
		}
		return item, nil
	})
	return nil
}

func (s *stream) remember(h header, load func() (object, error)) {
	if h.Kind == secretKind || h.Kind == configMapKind || h.Kind == claimKind {
		s.named[objectName{h.Kind, h.Metadata.Namespace, h.Metadata.Name}] = load
	}
}

// find returns nil if the stream lacks the object. Charts often name the release's namespace in only some manifests.
func (s *stream) find(kind, namespace, name string) (object, error) {
	load := s.named[objectName{kind, namespace, name}]
	if load == nil {
		load = s.named[objectName{kind, "", name}]
	}
	if load == nil && namespace == "" {
		load = s.onlyNamed(kind, name)
	}
	if load == nil {
		return nil, nil
	}
	found, err := load()
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w", kind, name, err)
	}
	return found, nil
}

func (s *stream) onlyNamed(kind, name string) (load func() (object, error)) {
	for key, candidate := range s.named {
		if key.kind == kind && key.name == name {
			if load != nil {
				return nil
			}
			load = candidate
		}
	}
	return load
}

// checksum digests what a pod reads from the stream's ConfigMaps and Secrets.
func (s *stream) checksum(namespace string, pod *corev1.PodSpec) (string, error) {
	var all []byte
	for _, ref := range references(pod) {
		found, err := s.find(ref.kind, namespace, *ref.name)
		if err != nil {
			return "", err
		}
		all = append(all, encode(content(found))...)
	}
	return digest(all), nil
}

// content is what a ConfigMap or a Secret holds.
func content(source object) object {
	kept := object{}
	for _, key := range []string{"type", "data", "stringData", "binaryData"} {
		if value, ok := source[key]; ok {
			kept[key] = value
		}
	}
	return kept
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:5])
}
