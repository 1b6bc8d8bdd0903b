package storage

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/registrygate/registry-gate/health"
)

// wholeBlob is the most that is read to check a digest. Two of an image's blobs, its manifest and config, are far smaller.
const wholeBlob = 256 << 10

var (
	blobKey = regexp.MustCompile(`/sha256/[0-9a-f]{2}/([0-9a-f]{64})/data$`)
	link    = regexp.MustCompile(`^sha256:(([0-9a-f]{2})[0-9a-f]{62})$`)
)

// readBlob returns the start of a blob, and whether it has the digest that names it, if it is small enough to tell.
func (s *Store) readBlob(ctx context.Context, blob Object) (data []byte, intact health.Status, err error) {
	name := blobKey.FindStringSubmatch(blob.Key)
	limit := int64(wholeBlob)
	if name == nil || blob.Size >= wholeBlob {
		limit = headSize
	}
	switch data, err = s.driver.Read(ctx, blob.Key, limit); {
	case err != nil, limit < wholeBlob, len(data) == wholeBlob:
		return data, health.Unknown, err
	case fmt.Sprintf("%x", sha256.Sum256(data)) == name[1]:
		return data, health.True, nil
	}
	return data, health.False, nil
}

// corruption judges a blob with the wrong digest. One damaged blob must not take a registry down, so it is a warning
// unless no other that is tried is intact and a tagged image is damaged too.
func (s *Store) corruption(ctx context.Context, damaged Object, others []Object) error {
	fault := &Fault{Finding: health.Finding{
		Code: health.DataCorrupt, Impact: health.ImpactNone,
		Message: fmt.Sprintf("the blob sha256:%s does not have that digest", blobKey.FindStringSubmatch(damaged.Key)[1]),
		Fix:     "restore it, or delete it and push the images that use it again",
	}}
	for _, other := range others[:min(len(others), 2)] {
		if _, intact, _ := s.readBlob(ctx, other); intact == health.True {
			return fault
		}
	}
	if s.taggedManifest(ctx) == health.False {
		fault.Impact, fault.Message = health.ImpactPull, "no stored blob that was tried has its digest, so images cannot be pulled"
		fault.Fix = "restore the images as the registry wrote them: a copy tool or a gateway may have compressed or encrypted them"
	}
	return fault
}

// taggedManifest says whether the first tag that one listing shows leads to an intact manifest.
func (s *Store) taggedManifest(ctx context.Context) health.Status {
	objects, _ := s.driver.List(ctx, RepositoriesDir, 1000)
	for _, o := range objects {
		if !strings.HasSuffix(o.Key, "/current/link") {
			continue
		}
		text, err := s.driver.Read(ctx, o.Key, 256)
		if err != nil {
			return health.Unknown
		}
		digest := link.FindStringSubmatch(string(text))
		if digest == nil {
			return health.False
		}
		_, intact, _ := s.readBlob(ctx, Object{Key: BlobsDir + "/sha256/" + digest[2] + "/" + digest[1] + "/data"})
		return intact
	}
	return health.Unknown
}
