package storage

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

// The registry's key layout, below the configured root.
const (
	BlobsDir        = "docker/registry/v2/blobs"
	RepositoriesDir = "docker/registry/v2/repositories"
	// scratchRoot is the gate's own. The catalog and garbage collection never look there.
	scratchRoot = "docker/registry/v2/_gate"
)

const idBytes = 8

func newID() string {
	var id [idBytes]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// isID keeps the sweep away from anything that no gate made.
func isID(name string) bool {
	id, err := hex.DecodeString(name)
	return err == nil && len(id) == idBytes
}

// isBlob tells a blob from the folder markers that some tools add. An empty one has no byte to read.
func isBlob(o Object) bool {
	return o.Size > 0 && strings.HasSuffix(o.Key, "/data")
}
