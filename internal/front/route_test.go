package front

import (
	"regexp"
	"strings"
	"testing"
)

var routeCases = []struct {
	prefix, path string
	want         route
}{
	{"", "/v2/", route{kind: kindBase}},
	{"", "/v2/_catalog", route{kind: kindCatalog}},
	{"", "/v2/a/b/tags/list", route{kindTags, "a/b", ""}},
	{"", "/v2/a/manifests/v1", route{kindManifest, "a", "v1"}},
	{"", "/v2/a/blobs/sha256:0f", route{kindBlob, "a", "sha256:0f"}},
	{"", "/v2/a/blobs/uploads/", route{kindUpload, "a", ""}},
	{"", "/v2/a/blobs/uploads/id", route{kindChunk, "a", "id"}},
	{"", "/v2/a/blobs/uploads/manifests/list", route{kindManifest, "a/blobs/uploads", "list"}},
	{"", "/v2/blobs/uploads/blobs/sha256:0f", route{kindBlob, "blobs/uploads", "sha256:0f"}},
	{"", "/v2/blobs/uploads/blobs/uploads/", route{kindUpload, "blobs/uploads", ""}},
	{"", "/v2/a/manifests/blobs/uploads/manifests", route{kindChunk, "a/manifests", "manifests"}},
	{"", "/v2/v2/blobs/blobs/uploads/uploads", route{kindChunk, "v2/blobs", "uploads"}},
	{"/reg/", "/reg/v2/a/blobs/uploads/id", route{kindChunk, "a", "id"}},
	{"/v2", "/v2/v2/a/blobs/uploads/id", route{kindChunk, "a", "id"}},
	{"/", "/v2/", route{kind: kindBase}},
	{"/reg/", "/v2/a/manifests/v1", route{kind: kindOther}},
	{"", "/", route{kind: kindOther}},
	{"", "/v2/blobs/uploads/", route{kind: kindOther}},
	{"", "/v2/a/blobs/uploads", route{kind: kindOther}},
	{"", "/v2/a/manifests/", route{kind: kindOther}},
	{"", "/v2/a\x1b[2J/blobs/uploads/id", route{kind: kindOther}},
	{"", "/v2/" + strings.Repeat("a", maxName+1) + "/blobs/uploads/", route{kind: kindOther}},
}

func TestParseRoute(t *testing.T) {
	for _, c := range routeCases {
		if got := parseRoute(apiRoot(c.prefix), c.path); got != c.want {
			t.Errorf("prefix %q, path %q: got %+v, want %+v", c.prefix, c.path, got, c.want)
		}
	}
}

// FuzzParseRoute holds the parser against the API's grammar: it knows every valid path, and invents nothing.
func FuzzParseRoute(f *testing.F) {
	const name = `^([a-z0-9]+(?:[._/-][a-z0-9]+)*)`
	grammar := map[kind]*regexp.Regexp{
		kindTags:     regexp.MustCompile(name + `/tags/list()$`),
		kindManifest: regexp.MustCompile(name + `/manifests/([\w.:-]+)$`),
		kindBlob:     regexp.MustCompile(name + `/blobs/(\w+:[0-9a-f]+)$`),
		kindUpload:   regexp.MustCompile(name + `/blobs/uploads/()$`),
		kindChunk:    regexp.MustCompile(name + `/blobs/uploads/([\w.=-]+)$`),
	}
	section := map[kind]string{
		kindTags: "/tags/list", kindManifest: "/manifests/", kindBlob: "/blobs/", kindUpload: "/blobs/uploads/", kindChunk: "/blobs/uploads/",
	}
	for _, c := range routeCases {
		f.Add(c.prefix, c.path)
	}
	f.Fuzz(func(t *testing.T, prefix, path string) {
		root := apiRoot(prefix)
		got := parseRoute(root, path)
		if s, named := section[got.kind]; named && (root+got.repository+s+got.ref != path || !printable(got.repository)) {
			t.Fatalf("%q parsed as %+v", path, got)
		}
		rest, ok := strings.CutPrefix(path, root)
		if !ok || len(rest) > maxName {
			return
		}
		for k, pattern := range grammar {
			if m := pattern.FindStringSubmatch(rest); m != nil && got != (route{k, m[1], m[2]}) {
				t.Fatalf("%q parsed as %+v, want %s of %q", path, got, k, m[1])
			}
		}
	})
}
