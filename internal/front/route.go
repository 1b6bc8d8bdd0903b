package front

import (
	"net/http"
	"strings"
)

// kind is a route of the registry's API, named as the registry's own metrics name it.
type kind string

const (
	kindOther    kind = "other"
	kindBase     kind = "base"
	kindCatalog  kind = "catalog"
	kindTags     kind = "tags"
	kindManifest kind = "manifest"
	kindBlob     kind = "blob"
	kindUpload   kind = "blob_upload"
	kindChunk    kind = "blob_upload_chunk"
)

// maxName is above any repository name or upload id that a registry accepts.
const maxName = 512

// route is what a request's path asks of the registry.
type route struct {
	kind       kind
	repository string
	// ref is the tag, digest or upload id.
	ref string
}

// apiRoot returns the path under which a registry with this http.prefix serves its API.
func apiRoot(prefix string) string {
	return strings.TrimRight(prefix, "/") + "/v2/"
}

// parseRoute reads path from its end, since a repository's name may itself hold "blobs", "uploads" or "manifests".
func parseRoute(root, path string) route {
	rest, ok := strings.CutPrefix(path, root)
	switch {
	case !ok:
		return route{kind: kindOther}
	case rest == "":
		return route{kind: kindBase}
	case rest == "_catalog":
		return route{kind: kindCatalog}
	}

	rest, ref := cutLast(rest)
	name, section := cutLast(rest)
	r := route{repository: name, ref: ref}
	switch {
	case section == "manifests" && ref != "":
		r.kind = kindManifest
	case section == "blobs" && strings.Contains(ref, ":"):
		r.kind = kindBlob
	case section == "tags" && ref == "list":
		r.kind, r.ref = kindTags, ""
	case section == "uploads" && strings.HasSuffix(name, "/blobs"):
		r.kind, r.repository = kindChunk, strings.TrimSuffix(name, "/blobs")
		if ref == "" {
			r.kind = kindUpload
		}
	}
	if r.kind == "" || r.repository == "" || !printable(r.repository) || !printable(r.ref) {
		return route{kind: kindOther}
	}
	return r
}

func cutLast(path string) (rest, last string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// printable keeps out of logs and terminals what no registry would take for a name.
func printable(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] > '~' {
			return false
		}
	}
	return len(s) <= maxName
}

// uploads reports whether a request with this method starts or continues an upload.
func (r route) uploads(method string) bool {
	return r.kind == kindChunk || r.kind == kindUpload && method == http.MethodPost
}
