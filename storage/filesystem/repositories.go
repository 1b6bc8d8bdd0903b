package filesystem

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// maxVisited bounds the directories in which repositories are looked for.
const maxVisited = 32

// pushedInto are the directories of a repository in which a push makes new entries.
var pushedInto = []string{"_uploads", "_layers/sha256", "_manifests/revisions/sha256", "_manifests/tags"}

// reachRepositories finds repositories that a restore, or a spell of running as root, left to another user.
// It fails if all that it looked at are closed, and warns if some are.
func (d *driver) reachRepositories() error {
	var open int
	var closed []error
	top := d.path(storage.RepositoriesDir)
	for queue, visited := []string{top}, 0; len(queue) > 0 && visited < maxVisited; visited++ {
		dir, isRepository := queue[0], false
		queue = queue[1:]
		var inner []string
		err := eachName(dir, func(name string) (bool, error) {
			isRepository = isRepository || name == "_manifests" || name == "_layers"
			if !strings.HasPrefix(name, "_") && name != "lost+found" {
				inner = append(inner, filepath.Join(dir, name))
			}
			return len(inner) < maxVisited, nil
		})
		// Depth first, or the bound would be spent on groups of repositories.
		queue = slices.Concat(inner, queue)
		if err == nil && isRepository {
			err = takesPushes(dir)
		}
		if errors.Is(err, fs.ErrPermission) {
			closed = append(closed, err)
		} else if err == nil && isRepository {
			open++
		}
	}
	if closed == nil {
		return nil
	}
	fault, _ := errors.AsType[*storage.Fault](explain(closed[0]))
	if open > 0 {
		fault.Impact = health.ImpactNone
		fault.Message = fmt.Sprintf("%d of %d repositories that were tried take no push: %s", len(closed), len(closed)+open, fault.Message)
	}
	return fault
}

func takesPushes(repository string) error {
	for _, part := range pushedInto {
		dir, err := deepest(filepath.Join(repository, part))
		if err == nil {
			err = writable(dir)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
