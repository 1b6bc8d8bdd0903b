package harness

import (
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Layout returns the objects that a registry keeps for image as repository:tag, by their keys under the root. Storing
// them is a push that needs no working registry.
func Layout(image v1.Image, repository, tag string) map[string]string {
	const base = "docker/registry/v2/"
	repo := base + "repositories/" + repository + "/"
	objects := map[string]string{}
	add := func(digest v1.Hash, content []byte, links ...string) {
		objects[base+"blobs/sha256/"+digest.Hex[:2]+"/"+digest.Hex+"/data"] = string(content)
		for _, link := range links {
			objects[repo+link+"/sha256/"+digest.Hex+"/link"] = digest.String()
		}
	}
	for _, layer := range sure(image.Layers()) {
		add(sure(layer.Digest()), sure(io.ReadAll(sure(layer.Compressed()))), "_layers")
	}
	add(sure(image.ConfigName()), sure(image.RawConfigFile()), "_layers")
	digest := sure(image.Digest())
	add(digest, sure(image.RawManifest()), "_manifests/revisions", "_manifests/tags/"+tag+"/index")
	objects[repo+"_manifests/tags/"+tag+"/current/link"] = digest.String()
	return objects
}

// WriteTree writes files, by their paths under root.
func WriteTree(t T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(content), 0o644))
	}
}
