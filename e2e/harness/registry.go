package harness

import (
	"fmt"
	"strings"
)

// Version is a version of Distribution, as the gate's --registry flag names it.
type Version string

// The versions that can be run. Debian builds 2.8 without the gcs and azure drivers.
const (
	V31 Version = "distribution:3.1"
	V28 Version = "distribution:2.8"
)

// Binary is the path of this version's registry program.
func (v Version) Binary(t T) string {
	t.Helper()
	if v == V28 {
		return Tool(t, "docker-registry")
	}
	return GoTool(t, "registry")
}

// Registry is a real registry.
type Registry struct {
	*Process
	Addr, URL string
}

// StartRegistry runs `serve` followed by c's arguments, and waits until it answers. It listens on a free port, unless
// c.Env sets REGISTRY_HTTP_ADDR.
func StartRegistry(t T, v Version, c Cmd) *Registry {
	t.Helper()
	r, started := TryRegistry(t, v, c)
	if !started {
		t.Fatalf("the registry did not start:\n%s", tail(r.Output(), 2000))
	}
	return r
}

// TryRegistry is StartRegistry for a registry that may refuse to start.
func TryRegistry(t T, v Version, c Cmd) (r *Registry, started bool) {
	t.Helper()
	const variable = "REGISTRY_HTTP_ADDR="
	addr := FreeAddr(t)
	c.Path, c.Args, c.Env = v.Binary(t), append([]string{"serve"}, c.Args...), append([]string{variable + addr}, c.Env...)
	for _, entry := range c.Env {
		if value, ok := strings.CutPrefix(entry, variable); ok {
			addr = value
		}
	}
	r = &Registry{Process: Start(t, c), Addr: addr, URL: "http://" + addr}
	// An open port is not enough: the registry loads its TLS files after it listens. Over TLS this request gets a 400.
	Eventually(t, "the registry to answer or exit", func() bool { return r.Exited() || Status(r.URL+"/") != 0 })
	return r, !r.Exited()
}

// Config writes a config.yml that gives no warning, and returns its path. The sections are top-level YAML, the first
// usually from a store's Storage method. It has its own http section, with which a second one merges.
func Config(t T, sections ...string) string {
	t.Helper()
	return File(t, "config.yml", "version: 0.1\n"+strings.Join(sections, "\n")+"\nhttp:\n  secret: "+HTTPSecret+"\n")
}

// HTTPSecret is the http.secret that Config writes.
const HTTPSecret = "e2e-http-secret-7f3a"

// FilesystemStorage is the storage section for a directory.
func FilesystemStorage(root string) string {
	return fmt.Sprintf("storage:\n  filesystem:\n    rootdirectory: %s", root)
}
