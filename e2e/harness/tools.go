package harness

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Missing ends a test that lacks something it needs: a failure under CI=true, elsewhere a skip.
func Missing(t T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("missing %s", what)
	}
	t.Skipf("missing %s", what)
}

// NeedRoot ends a test that needs to mount or to change users, unless it runs as root.
func NeedRoot(t T) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root: this test mounts file systems or changes users")
	}
}

// toolsDir is where install.sh puts the programs that Debian lacks.
func toolsDir() string {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	return cmp.Or(os.Getenv("E2E_TOOLS"), filepath.Join(cache, "registry-gate", "tools"))
}

// Tool finds a program on PATH, else under toolsDir. A name with a slash, such as helm3/bin/helm, is a path in toolsDir.
func Tool(t T, name string) string {
	t.Helper()
	candidates := []string{filepath.Join(toolsDir(), name)}
	if !strings.Contains(name, "/") {
		candidates = []string{name, filepath.Join("/usr/sbin", name)}
		for _, dir := range []string{"base/bin", "kube/bin", "azurite/node_modules/.bin"} {
			candidates = append(candidates, filepath.Join(toolsDir(), dir, name))
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, name+": run e2e/install.sh")
	return ""
}

// Root is the top directory of the checkout. The working directory must be inside the e2e module.
func Root(t T) string {
	t.Helper()
	return filepath.Dir(filepath.Dir(goCommand(t, ".", "env", "GOMOD")))
}

// GoTool builds one of this module's tools (registry, fake-gcs-server, conformance) and returns its path.
func GoTool(t T, name string) string {
	t.Helper()
	return goCommand(t, ".", "tool", "-n", name)
}

// GateBinary is $E2E_GATE, or else the gate built from this checkout as `make build` does.
func GateBinary(t T) string {
	t.Helper()
	if path := os.Getenv("E2E_GATE"); path != "" {
		return path
	}
	root := Root(t)
	path := filepath.Join(root, "bin", "registry-gate")
	goCommand(t, root, "build", "-tags", "disable_grpc_modules", "-ldflags=-s -w", "-o", path, "./cmd/registry-gate")
	return path
}

var goResults sync.Map

// goCommand runs go once for each list of arguments, and returns what it printed.
func goCommand(t T, dir string, args ...string) string {
	t.Helper()
	line := strings.Join(args, " ")
	result, _ := goResults.LoadOrStore(line, sync.OnceValues(func() (string, error) {
		var stderr bytes.Buffer
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0"), &stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("go %s: %w\n%s", line, err, &stderr)
		}
		return strings.TrimSpace(string(out)), nil
	}))
	out, err := result.(func() (string, error))()
	Must(t, err)
	return out
}
