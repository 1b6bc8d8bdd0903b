package storage

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestDamagedBlobsFailPullsOnlyWhenNothingIsIntact(t *testing.T) {
	blobs := []string{"small", "a config", "the manifest", strings.Repeat("layer", wholeBlob)}
	for _, tc := range []struct {
		name    string
		damaged []int
		tagged  bool
		want    string
	}{
		{"intact", nil, true, ""},
		{"one damaged", []int{0}, true, "data_corrupt/none"},
		{"one image of several damaged", []int{0, 2}, true, "data_corrupt/none"},
		{"all damaged, but no image", []int{0, 1, 2, 3}, false, "data_corrupt/none"},
		{"all damaged", []int{0, 1, 2, 3}, true, "data_corrupt/pull"},
	} {
		f := newFake()
		key := func(i int) string {
			sum := sha256.Sum256([]byte(blobs[i]))
			return fmt.Sprintf("%s/sha256/%x/%x/data", BlobsDir, sum[:1], sum)
		}
		for i, content := range blobs {
			f.put(key(i), content, time.Now())
		}
		for _, i := range tc.damaged {
			f.put(key(i), strings.ToUpper(blobs[i]), time.Now())
		}
		if tc.tagged {
			f.put(RepositoriesDir+"/app/_manifests/tags/v1/current/link", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(blobs[2]))), time.Now())
		}
		if got := brief(NewStore(f, Options{}).Rehearse(t.Context())); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
