package storagetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

func testAbsentKey(t *testing.T, h Harness) {
	for _, f := range []fixture{openEmpty(t, h, "root"), openWithImage(t, h, "root")} {
		if _, err := f.Driver.Read(t.Context(), blobsDir+"/sha256/00/00/data", 1); !errors.Is(err, storage.ErrNotExist) {
			t.Errorf("Read: got %v, want ErrNotExist", err)
		}
	}
}

func testAbsentDir(t *testing.T, h Harness) {
	f := openEmpty(t, h, "root")
	before := f.contents()
	if objects := f.list(blobsDir, 10); len(objects) != 0 {
		t.Errorf("List of an empty store = %v", objects)
	}
	f.remove(f.scratch("absent"))
	f.wantContents("after List and Remove", before)
}

func testAbsentBucket(t *testing.T, h Harness) {
	if h.OpenMissing == nil {
		return
	}
	d := h.OpenMissing(t)
	_, err := d.List(t.Context(), blobsDir, 1)
	wantFault(t, "List", err, health.BucketNotFound, false)
	var fault *storage.Fault
	if errors.As(err, &fault) && (fault.Setting == "" || fault.Fix == "") {
		t.Errorf("the fault names no setting or no fix: %+v", fault.Finding)
	}
}

func testList(t *testing.T, h Harness) {
	f := openEmpty(t, h, "root")
	var want []string
	for i := range 5 {
		want = append(want, fmt.Sprintf("%s/sha256/0%d/0%d0/data", blobsDir, i, i))
		f.put(want[i], blobText)
	}
	f.put(blobsDir+"-old/sha256/00/000/data", "shares a prefix with the dir")
	f.Put("root-old/"+blobKey, []byte("shares a prefix with the root"))

	all := f.list(blobsDir, 100)
	if got := keysOf(all); !slices.Equal(got, want) {
		t.Errorf("List = %q, want %q", got, want)
	}
	for _, o := range all {
		if o.Size != int64(len(blobText)) || time.Since(o.Modified).Abs() > time.Hour {
			t.Errorf("%s has size %d and time %v, want %d and about now", o.Key, o.Size, o.Modified, len(blobText))
		}
	}
	for _, limit := range []int{1, 3, 5} {
		if got := f.list(blobsDir, limit); len(got) != limit {
			t.Errorf("List with limit %d gave %d objects", limit, len(got))
		}
	}
}

func testReadLimits(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	f.wantText(blobKey, 1, blobText[:1])
	f.wantText(blobKey, int64(len(blobText)), blobText)
	f.wantText(blobKey, 1<<20, blobText)

	// No range of an empty blob can be satisfied, yet it is there.
	empty := blobsDir + "/sha256/e3/e3b0/data"
	f.put(empty, "")
	f.wantText(empty, 1, "")
}

func testWriteReplaces(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	key := f.scratch("replace") + "/marker"
	f.write(key, "the longer first text")
	f.write(key, "second")
	f.wantText(key, 100, "second")
}

func testAwkwardKeys(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	before := f.contents()
	dir := f.scratch("awkward")
	var want []string
	for _, name := range []string{"a b", "a+b", "a%20b", "a?b=c&d", "a#b", "a:b@c", "<a>'b'", "żółć"} {
		key := dir + "/" + name
		want = append(want, key)
		f.write(key, name)
	}
	for _, key := range want {
		f.wantText(key, 100, key[len(dir)+1:])
	}
	slices.Sort(want)
	if got := keysOf(f.list(dir, 100)); !slices.Equal(got, want) {
		t.Errorf("List = %q, want %q", got, want)
	}
	f.remove(dir)
	f.wantContents("after Remove", before)
}

func testAwkwardRoots(t *testing.T, h Harness) {
	for _, root := range []string{"", "/", "a", "/a/", "a/b/c", "a b+c", "100%&?#", "<nil>", "żółć"} {
		t.Run(fmt.Sprintf("%q", root), func(t *testing.T) {
			f := openWithImage(t, h, root)
			before := f.contents()
			if got := keysOf(f.list(blobsDir, 10)); !slices.Equal(got, []string{blobKey}) {
				t.Errorf("List = %q, want only %q", got, blobKey)
			}
			f.wantText(blobKey, 100, blobText)
			dir := f.scratch("roots")
			marker := f.writeMarker(dir)
			runSteps(t, f.Driver.PullSteps(marker))
			if !strings.ContainsAny(root, h.BreaksPushes) {
				runSteps(t, f.Driver.PushSteps(dir, marker))
			}
			f.wantNewOnlyInside(dir, before)
			f.remove(dir)
			f.wantContents("after Remove", before)
		})
	}
}

func testCancelled(t *testing.T, h Harness) {
	f := openWithImage(t, h, "root")
	before := f.contents()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, call := range calls(f.Driver, f.scratch("cancelled")) {
		if err := call(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want context.Canceled", name, err)
		}
	}
	f.wantContents("after cancelled calls", before)
}
