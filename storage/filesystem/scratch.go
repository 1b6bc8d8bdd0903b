package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/registrygate/registry-gate/storage"
)

// scratchPrefix starts with an underscore, which makes the catalog and garbage collection pass it by.
const scratchPrefix = "_gate-"

var isScratch = regexp.MustCompile(`^` + scratchPrefix + `[0-9a-z]+$`).MatchString

// Scratch is in the deepest part of the repositories directory that exists, where the registry's next write would go.
func (d *driver) Scratch(ctx context.Context, id string) (string, error) {
	return fetch(ctx, d, func() (string, error) {
		parent, err := deepest(d.path(storage.RepositoriesDir))
		if err != nil {
			return "", err
		}
		return d.key(filepath.Join(parent, scratchPrefix+id))
	})
}

// Leftovers also looks above the deepest part, which may have been deepest when a gate was killed.
func (d *driver) Leftovers(ctx context.Context) ([]storage.Object, error) {
	return fetch(ctx, d, func() (found []storage.Object, err error) {
		dir, err := deepest(d.path(storage.RepositoriesDir))
		for err == nil {
			err = eachName(dir, func(name string) (bool, error) {
				if !isScratch(name) {
					return true, nil
				}
				name = filepath.Join(dir, name)
				key, err := d.key(name)
				if info, gone := os.Lstat(name); gone == nil && info.IsDir() {
					found = append(found, storage.Object{Key: key, Modified: info.ModTime()})
				}
				return true, err
			})
			if len(dir) <= len(d.Root) {
				break
			}
			dir = filepath.Dir(dir)
		}
		return found, err
	})
}

func (d *driver) key(name string) (string, error) {
	key, err := filepath.Rel(d.Root, name)
	return filepath.ToSlash(key), err
}

// deepest returns name, or the nearest directory above it that exists.
func deepest(name string) (string, error) {
	for {
		_, err := os.Stat(name)
		if !errors.Is(err, fs.ErrNotExist) || name == filepath.Dir(name) {
			return name, err
		}
		if target, err := os.Readlink(name); err == nil {
			return "", invalidRoot(fmt.Sprintf("%q is a link to %q, which does not exist", name, target))
		}
		name = filepath.Dir(name)
	}
}
