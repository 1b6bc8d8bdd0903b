//go:build linux

package cluster

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/registrygate/registry-gate/e2e/harness"
)

// image is loaded into the cluster.
type image struct{ repository, tag string }

func (i image) String() string { return i.repository + ":" + i.tag }

func (i image) values() values { return values{"repository": i.repository, "tag": i.tag} }

func (c *cluster) loadImages(t harness.T) {
	c.busyboxImage = c.load(t, "localhost/busybox", "1", shellRoot(t), "/bin/sh")

	root := shellRoot(t)
	install(t, harness.V31.Binary(t), root, "registry")
	harness.Must(t, os.MkdirAll(filepath.Join(root, "var/lib/registry"), 0o755))
	c.registryImage = c.load(t, "localhost/registry", "3.1.3", root, "/bin/registry")

	// Tagged by its content, so that a cluster that outlives a run gets each new build.
	root = harness.TempDir(t)
	sum := sha256.Sum256(install(t, harness.GateBinary(t), root, "registry-gate"))
	c.gateImage = c.load(t, "localhost/registry-gate", fmt.Sprintf("build-%x", sum[:4]), root, "/bin/registry-gate")
}

// shellRoot makes a root directory with busybox and its commands.
func shellRoot(t harness.T) string {
	root, busybox := harness.TempDir(t), harness.Tool(t, "busybox")
	install(t, busybox, root, "busybox")
	for name := range strings.FieldsSeq(run(exec.Command(busybox, "--list"), nil).must(t)) {
		if name != "busybox" {
			harness.Must(t, os.Symlink("busybox", filepath.Join(root, "bin", name)))
		}
	}
	return root
}

// install copies a program into root's /bin, and returns its content.
func install(t harness.T, program, root, name string) []byte {
	content, err := os.ReadFile(program)
	harness.Must(t, err)
	harness.Must(t, os.MkdirAll(filepath.Join(root, "bin"), 0o755))
	harness.Must(t, os.WriteFile(filepath.Join(root, "bin", name), content, 0o755))
	return content
}

func (c *cluster) load(t harness.T, repository, tag, root, entrypoint string) image {
	i := image{repository, tag}
	archive := run(c.script("pack", i.String(), root, entrypoint), nil)
	harness.Must(t, archive.err)
	load := c.script("load", "/dev/stdin")
	if c.stateDir == "" {
		load = exec.Command("sh", "-c", os.Getenv("E2E_LOAD_IMAGE"))
	}
	run(load, strings.NewReader(archive.stdout)).must(t)
	return i
}
