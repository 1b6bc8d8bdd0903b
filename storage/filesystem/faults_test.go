package filesystem

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

func rehearse(t *testing.T, root string) storage.Result {
	return storage.NewStore(New(Options{Root: root, Timeout: time.Minute}), storage.Options{}).Rehearse(t.Context())
}

func TestRehearsalLeavesNoParentBehind(t *testing.T) {
	base := t.TempDir()
	if got := rehearse(t, filepath.Join(base, "not", "yet")); len(got.Findings) > 0 || len(contents(t, base)) > 0 {
		t.Errorf("got %+v, leaving %q", got.Findings, contents(t, base))
	}
}

func TestUnusableRoots(t *testing.T) {
	base := t.TempDir()
	put(t, base+"/file", []byte("x"))
	put(t, base+"/inner/"+storage.RepositoriesDir, []byte("x"))
	if err := errors.Join(os.Symlink(base+"/nowhere", base+"/dangling"), os.Symlink("loop", base+"/loop")); err != nil {
		t.Fatal(err)
	}
	for root, want := range map[string]string{
		"file": `/file" is not a directory`, "file/below": `/file" is not a directory`, "inner": `/repositories" is not a directory`,
		"dangling": "which does not exist", "loop": "symbolic links",
	} {
		got := rehearse(t, filepath.Join(base, root)).Findings
		if len(got) != 1 || got[0].Code != health.RootInvalid || !strings.Contains(got[0].Message, want) {
			t.Errorf("%s: got %+v, want root_invalid with %q", root, got, want)
		}
	}
}

func TestEmptyDirectoriesAreNoImages(t *testing.T) {
	root := t.TempDir()
	if err := os.MkdirAll(root+"/"+storage.BlobsDir+"/sha256/aa/aa11", 0o777); err != nil {
		t.Fatal(err)
	}
	if got := rehearse(t, root); got.Images != health.False || len(got.Findings) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestSweepFindsLeftoversAboveTheRepositories(t *testing.T) {
	root := t.TempDir()
	old := time.Now().Add(-2 * time.Hour)
	for _, dir := range []string{"_gate-01", storage.RepositoriesDir + "/_gate-02", storage.RepositoriesDir + "/app"} {
		put(t, filepath.Join(root, dir, "marker"), nil)
		if err := os.Chtimes(filepath.Join(root, dir), old, old); err != nil {
			t.Fatal(err)
		}
	}
	rehearse(t, root)
	left := contents(t, root)
	if strings.Contains(strings.Join(left, " "), scratchPrefix) || !slices.Contains(left, storage.RepositoriesDir+"/app/marker") {
		t.Errorf("left %q", left)
	}
}

func TestRemoveRefusesTheRegistrysData(t *testing.T) {
	root := t.TempDir()
	put(t, root+"/"+storage.BlobsDir+"/x", nil)
	before := contents(t, root)
	if err := New(Options{Root: root}).Remove(t.Context(), storage.BlobsDir); err == nil || !slices.Equal(contents(t, root), before) {
		t.Errorf("got %v, leaving %q", err, contents(t, root))
	}
}

// Opening a FIFO that has no writer blocks as a call on a lost mount does.
func TestAHungCallTimesOutAndNoOtherStarts(t *testing.T) {
	root := t.TempDir()
	if err := syscall.Mkfifo(root+"/fifo", 0o666); err != nil {
		t.Fatal(err)
	}
	var calls atomic.Int32
	d := New(Options{Root: root, Timeout: 50 * time.Millisecond, OnRequest: func() { calls.Add(1) }})
	for range 3 {
		_, err := d.Read(t.Context(), "fifo", 1)
		if fault, ok := errors.AsType[*storage.Fault](err); !ok || fault.Code != health.EndpointTimeout || !fault.Transient {
			t.Fatalf("got %v", err)
		}
	}
	if calls.Load() != 1 {
		t.Errorf("%d calls were made", calls.Load())
	}

	put(t, root+"/fifo", nil)
	for deadline := time.Now().Add(time.Minute); ; {
		if _, err := d.Read(t.Context(), "absent", 1); errors.Is(err, storage.ErrNotExist) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("after the call returned: %v", err)
		}
	}
}

func TestErrorsAreSorted(t *testing.T) {
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o750); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		errno     syscall.Errno
		code      health.Code
		transient bool
		text      string
	}{
		{syscall.EACCES, health.AccessDenied, false, "and mode 0750"},
		{syscall.EROFS, health.StorageReadOnly, false, "read-only mount"},
		{syscall.ENOSPC, health.StorageFull, false, "no space left"},
		{syscall.EDQUOT, health.StorageFull, false, "quota"},
		{syscall.ENOSYS, health.OperationUnsupported, false, "does not support sync"},
		{syscall.EIO, health.StorageError, true, "input/output error"},
	} {
		got, _ := errors.AsType[*storage.Fault](explain(&fs.PathError{Op: "sync", Path: dir + "/_gate-ab12/marker", Err: tc.errno}))
		if got.Code != tc.code || got.Transient != tc.transient || !strings.Contains(got.Message, tc.text) ||
			!strings.Contains(got.Message, `"`+dir+`"`) {
			t.Errorf("%v gave %+v", tc.errno, got.Finding)
		}
	}
}
