package filesystem

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/registrygate/registry-gate/storage"
)

const (
	// maxDirectories bounds a walk through the empty directories that garbage collection leaves.
	maxDirectories = 4096
	readBatch      = 32
)

func (d *driver) List(ctx context.Context, dir string, limit int) ([]storage.Object, error) {
	return fetch(ctx, d, func() ([]storage.Object, error) {
		w := walk{driver: d, limit: limit}
		err := w.enter(dir)
		if err == nil && len(w.found) == 0 {
			// One closed directory is no fault where others hold files.
			err = w.denied
		}
		if err == nil && len(w.found) == 0 {
			// A link that leads nowhere is no empty store.
			_, err = deepest(d.path(dir))
		}
		return w.found, err
	})
}

type walk struct {
	*driver
	limit   int
	entered int
	found   []storage.Object
	denied  error
}

func (w *walk) done() bool {
	return len(w.found) >= w.limit || w.entered >= maxDirectories
}

func (w *walk) enter(key string) error {
	w.entered++
	return eachName(w.path(key), func(name string) (more bool, err error) {
		child := path.Join(key, name)
		info, err := os.Stat(w.path(child))
		switch {
		case err != nil:
		case info.Mode().IsRegular():
			w.found = append(w.found, storage.Object{Key: child, Size: info.Size(), Modified: info.ModTime()})
		case info.IsDir() && name != "lost+found" && !isScratch(name):
			err = w.enter(child)
		}
		if errors.Is(err, fs.ErrPermission) {
			w.denied, err = err, nil
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return !w.done(), err
	})
}

// eachName reads dir only as far as visit wants more. An absent dir is empty.
func eachName(dir string, visit func(name string) (more bool, err error)) error {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		names, readErr := file.Readdirnames(readBatch)
		for _, name := range names {
			if more, err := visit(name); err != nil || !more {
				return err
			}
		}
		if readErr == io.EOF || errors.Is(readErr, fs.ErrNotExist) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}
