package preflight

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/storage"
	"github.com/registrygate/registry-gate/storage/filesystem"
)

const defaultRoot = "/var/lib/registry"

func openFilesystem(_ context.Context, in storeInput) (*store, []health.Finding) {
	findings := in.params.Unknown("rootdirectory", "maxthreads")
	findings = append(findings, checkLimit(in.params.Get("maxthreads"))...)

	value := in.params.Get("rootdirectory")
	root := value.Text()
	switch value.Kind() {
	case config.Absent:
		root = defaultRoot
	case config.Null:
		root = "<nil>"
		findings = append(findings, value.Ignored(`the value is empty, so the registry keeps its images in "<nil>" in its working directory`,
			"give a path, or remove the key to use "+defaultRoot))
	}
	if root == "" {
		root = "/"
		findings = append(findings, value.Ignored("the value is empty, so the registry keeps its images under /docker",
			"give a path, or remove the key to use "+defaultRoot))
	}
	if in.sidecar && !onSharedMount(root) {
		return nil, append(findings, health.Finding{
			Code: health.NotVerified, Impact: health.ImpactNone, Setting: "rootdirectory",
			Message: fmt.Sprintf("%q is on no mount of the gate's container, so the registry's own copy of it cannot be checked", root),
			Fix:     "mount one volume there in both containers; without it, a restart of the registry loses every image",
		})
	}

	at := func(root string) storage.Driver {
		return filesystem.New(filesystem.Options{
			Root: root, SyncDirectory: in.cfg.Dialect.Filesystem.SyncsDirectory, Timeout: in.timeout, OnRequest: in.onRequest,
		})
	}
	s := &store{driver: at(root), endpoint: "rootdirectory"}
	// The usual slips: a root one level too deep, and one moved away from the default.
	for _, other := range []string{filepath.Dir(filepath.Clean(root)), defaultRoot} {
		s.elsewhere = append(s.elsewhere, place{
			where: fmt.Sprintf("under %q", other), setting: "rootdirectory",
			fix: fmt.Sprintf("set `rootdirectory: %s`, or move the images", other), driver: at(other),
		})
	}
	return s, findings
}

// onSharedMount reports whether a volume holds root or the registry's directories in it. Where the mount table cannot
// be read there is no telling, and the root is checked.
func onSharedMount(root string) bool {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return true
	}
	return mounted(string(table), resolve(filepath.Join(root, storage.BlobsDir)))
}

func mounted(mountinfo, name string) bool {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(mountinfo) {
		// The fifth field is the mount point.
		if fields := strings.Fields(line); len(fields) > 4 && fields[4] != "/" &&
			strings.HasPrefix(name+"/", unescape.Replace(fields[4])+"/") {
			return true
		}
	}
	return false
}

// resolve follows the links in as much of name as exists.
func resolve(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		name = abs
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(resolve(parent), filepath.Base(name))
	}
	return name
}
