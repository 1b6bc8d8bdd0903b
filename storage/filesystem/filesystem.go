// Package filesystem makes the file calls of the registry's filesystem driver.
package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// Options says where the registry keeps its files.
type Options struct {
	// Root is rootdirectory. A relative path starts at the working directory.
	Root string
	// SyncDirectory follows a small write with an fsync of its directory, which some mounts refuse.
	SyncDirectory bool
	// Timeout bounds one call, since a lost network mount never answers. Zero means no bound.
	Timeout time.Duration
	// OnRequest, if not nil, is called for each call.
	OnRequest func()
}

type driver struct {
	Options

	mu sync.Mutex
	// hung is closed when the last call that timed out returns.
	hung chan struct{}
}

// New returns the driver, which is also a storage.Placer.
func New(o Options) storage.Driver {
	if root, err := filepath.Abs(o.Root); err == nil {
		o.Root = root
	}
	return &driver{Options: o}
}

func (d *driver) path(key string) string {
	return filepath.Join(d.Root, filepath.FromSlash(key))
}

// fetch runs call, which cannot be interrupted, and gives up on it in time. While such a call is still out, later ones
// wait for it rather than pile up threads on a dead mount.
func fetch[T any](ctx context.Context, d *driver, call func() (T, error)) (T, error) {
	var none, value T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	var late <-chan time.Time
	if d.Timeout > 0 {
		late = time.After(d.Timeout)
	}
	wait := func(done <-chan struct{}) error {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-late:
			return &storage.Fault{Finding: health.Finding{
				Code: health.EndpointTimeout, Transient: true, Setting: rootSetting,
				Message: fmt.Sprintf("a file call under %q did not return within %s", d.Root, d.Timeout),
				Fix:     "check the mount, and the server or disk behind it",
			}}
		}
	}

	d.mu.Lock()
	hung := d.hung
	d.mu.Unlock()
	if hung != nil {
		if err := wait(hung); err != nil {
			return none, err
		}
	}
	if d.OnRequest != nil {
		d.OnRequest()
	}
	var callErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, callErr = call()
		callErr = explain(callErr)
	}()
	if err := wait(done); err != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.hung = done
		return none, err
	}
	return value, callErr
}

// do is fetch for a call with no result.
func (d *driver) do(ctx context.Context, call func() error) error {
	_, err := fetch(ctx, d, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

func (d *driver) Read(ctx context.Context, key string, limit int64) ([]byte, error) {
	return fetch(ctx, d, func() ([]byte, error) {
		file, err := os.Open(d.path(key))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, storage.ErrNotExist
		}
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, limit))
	})
}

func (d *driver) Write(ctx context.Context, key string, data []byte) error {
	return d.do(ctx, func() error {
		name := d.path(key)
		if err := d.makeDir(filepath.Dir(name)); err != nil {
			return err
		}
		if err := writeFile(name, os.O_CREATE|os.O_TRUNC, data); err != nil || !d.SyncDirectory {
			return err
		}
		dir, err := os.Open(filepath.Dir(name))
		if err != nil {
			return err
		}
		return errors.Join(dir.Sync(), dir.Close())
	})
}

// makeDir never creates the parents of a scratch directory: made by another user, they could lock the registry out.
func (d *driver) makeDir(dir string) error {
	if !isScratch(filepath.Base(dir)) {
		return os.MkdirAll(dir, 0o777)
	}
	if err := os.Mkdir(dir, 0o777); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func writeFile(name string, flag int, data []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|flag, 0o666)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}

func (d *driver) Remove(ctx context.Context, dir string) error {
	return d.do(ctx, func() error {
		name := d.path(dir)
		if !strings.HasPrefix(filepath.Base(name), scratchPrefix) {
			return fmt.Errorf("%q is not the gate's to remove", name)
		}
		// Removing what is absent can fail on a read-only mount.
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return os.RemoveAll(name)
	})
}
