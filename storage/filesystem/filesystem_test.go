package filesystem

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/internal/storagetest"
)

func put(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, base string) (names []string) {
	t.Helper()
	if err := fs.WalkDir(os.DirFS(base), ".", func(name string, _ fs.DirEntry, err error) error {
		if name != "." {
			names = append(names, name)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return names
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, storagetest.Harness{Open: func(t *testing.T, root string) storagetest.Store {
		base := t.TempDir()
		return storagetest.Store{
			Driver:   New(Options{Root: filepath.Join(base, root), SyncDirectory: true, Timeout: time.Minute}),
			Put:      func(name string, data []byte) { put(t, filepath.Join(base, name), data) },
			Contents: func() []string { return contents(t, base) },
		}
	}})
}
