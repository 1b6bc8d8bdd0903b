package filesystem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

func (d *driver) step(name string, call func() error, after ...string) storage.Step {
	return storage.Step{Name: name, After: after, Run: func(ctx context.Context) error { return d.do(ctx, call) }}
}

func (d *driver) PullSteps(storage.Sample) []storage.Step {
	return []storage.Step{d.step("list repositories", func() error {
		return eachName(d.path(storage.RepositoriesDir), func(string) (bool, error) { return false, nil })
	})}
}

func (d *driver) PushSteps(dir string, _ storage.Sample) []storage.Step {
	dir = d.path(dir)
	upload, moved := filepath.Join(dir, "upload"), filepath.Join(dir, "moved", "layer")
	first, second := []byte("first chunk, "), []byte("second chunk")
	return []storage.Step{
		d.step("stream", func() error { return writeFile(upload, os.O_CREATE|os.O_TRUNC, first) }),
		d.step("reopen", func() error { return writeFile(upload, os.O_APPEND, second) }, "stream"),
		d.step("move", func() error { return move(upload, moved, append(first, second...)) }, "reopen"),
		d.step("reach blobs", func() error { return d.reachBlobs(dir) }),
		d.step("reach repositories", d.reachRepositories),
	}
}

func move(from, to string, want []byte) error {
	if err := os.Mkdir(filepath.Dir(to), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	got, err := os.ReadFile(to)
	if err != nil || bytes.Equal(got, want) {
		return err
	}
	return &storage.Fault{Finding: health.Finding{
		Code: health.DataCorrupt, Setting: rootSetting, Message: "a file that was appended to and renamed reads back changed",
		Fix: "use a mount that supports appending and renaming, or the object store's own driver",
	}}
}

// reachBlobs shows that an upload in scratch could be moved into blobs, without writing there.
func (d *driver) reachBlobs(scratch string) error {
	hashes := d.path(storage.BlobsDir + "/sha256")
	target, err := deepest(hashes)
	if err != nil {
		return err
	}
	if err := writable(target); err != nil {
		return err
	}
	// Linux refuses a rename across mounts before it looks for the file, so an absent one tells without moving anything.
	absent := filepath.Base(scratch) + "-absent"
	err = os.Rename(filepath.Join(scratch, absent), filepath.Join(target, absent))
	if errors.Is(err, syscall.EXDEV) || !sameDevice(scratch, target) {
		return invalidRoot(fmt.Sprintf("%q and %q are on different mounts, so an upload cannot be renamed into a blob", filepath.Dir(scratch), target))
	}
	if target != hashes {
		return nil
	}
	// A digest's first byte picks one of these, so a push fails on any that an earlier user left closed.
	return eachName(hashes, func(name string) (bool, error) {
		if len(name) != 2 {
			return true, nil
		}
		if err := writable(filepath.Join(hashes, name)); !errors.Is(err, fs.ErrNotExist) {
			return true, err
		}
		return true, nil
	})
}

func writable(dir string) error {
	// The kernel's own access(2) knows ACLs and read-only mounts; the ids that it uses are the process's.
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return &fs.PathError{Op: "write in", Path: dir, Err: err}
	}
	return nil
}

func sameDevice(a, b string) bool {
	var statA, statB unix.Stat_t
	return unix.Stat(a, &statA) != nil || unix.Stat(b, &statB) != nil || statA.Dev == statB.Dev
}
