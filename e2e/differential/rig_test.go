package differential

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

const (
	storedRepository, storedTag = "team/app", "v1"
	// copyThreshold is lowered from 32 MiB so that a small layer takes the path of a large one.
	copyThreshold = 4096
	// absent, as the value of a parameter, leaves it out.
	absent = "<absent>"
)

var storedImage = h.Image(2048)

type params map[string]string

// rig is everything that the gate and the registry are given for one run.
type rig struct {
	t       *testing.T
	version h.Version

	driver        string
	params        params
	storage, yaml string
	redirects     bool
	edit          func(config string) string
	fileName      string
	config        string // the path, once written
	dir           string
	env, flags    []string
	sandbox       *h.Sandbox
	hosts         map[string]http.Handler // what the children and the client find under these names
	secrets       []string

	// The store, as the case may want to spoil it.
	bucket, root string
	proxy        *h.Proxy
	objects      map[string]string // stored beforehand
	prefix       string            // put before each of their keys
	put          func(key, content string)

	client     []remote.Option
	layerSize  int64
	patience   time.Duration
	afterStart func(*h.Registry)
}

func newRig(t *testing.T, run run) *rig {
	r := &rig{
		t: t, version: run.version, redirects: true, fileName: "config.yml", dir: h.TempDir(t),
		objects: h.Layout(storedImage, storedRepository, storedTag), secrets: []string{h.HTTPSecret},
		layerSize: 4 * copyThreshold, patience: h.Patience,
		flags: []string{"--registry", string(run.version), "--timeout", "1m", "--startup-timeout", "1m"},
	}
	if run.want.transient {
		// Some drivers retry for minutes. Their client gives up long before.
		r.patience = 4 * time.Second
		r.flags = append(r.flags, "--startup-timeout", "4s")
	}
	if os.Geteuid() == 0 {
		r.sandbox = &h.Sandbox{}
	}
	run.group.base(r)
	maps.Copy(r.params, run.c.set)
	r.storage, r.yaml = run.c.storage, run.c.yaml
	r.env, r.flags = append(r.env, run.c.env...), append(r.flags, run.c.flags...)
	if run.c.arrange != nil {
		run.c.arrange(r)
	}
	if r.hosts != nil {
		r.serveHosts()
	}
	r.seed()
	r.config = h.File(t, r.fileName, r.render())
	return r
}

func (r *rig) serveHosts() {
	r.isolate()
	env := h.Hosts(r.t, r.hosts)
	r.env = append(env, r.env...)
	_, proxy, _ := strings.Cut(env[0], "=")
	transport := h.Transport()
	transport.Proxy = func(req *http.Request) (*url.URL, error) {
		if r.hosts[req.URL.Hostname()] == nil {
			return nil, nil
		}
		return url.Parse(proxy)
	}
	r.client = append(r.client, remote.WithTransport(transport))
}

// seed stores the image, unless the case has done so.
func (r *rig) seed() {
	for key, content := range r.objects {
		r.put(r.prefix+key, content)
	}
	r.objects = nil
}

func (r *rig) render() string {
	var b strings.Builder
	fmt.Fprintf(&b, "version: 0.1\nhttp:\n  secret: %s\nstorage:\n  %s:\n", h.HTTPSecret, r.driver)
	for _, key := range slices.Sorted(maps.Keys(r.params)) {
		if value := r.params[key]; value != absent {
			fmt.Fprintf(&b, "    %s: %s\n", key, value)
		}
	}
	if !r.redirects {
		b.WriteString("  redirect:\n    disable: true\n")
	}
	for line := range strings.Lines(r.storage) {
		b.WriteString("  " + strings.TrimSuffix(line, "\n") + "\n")
	}
	if r.yaml != "" {
		b.WriteString(r.yaml + "\n")
	}
	if r.edit != nil {
		return r.edit(b.String())
	}
	return b.String()
}

func (r *rig) cmd() h.Cmd {
	return h.Cmd{Args: []string{r.config}, Env: slices.Clone(r.env), Dir: r.dir, Sandbox: r.sandbox}
}

func (r *rig) gateCmd() h.Cmd {
	c := r.cmd()
	c.Args = append(c.Args, r.flags...)
	// The harness gives the registry its address in this way.
	c.Env = slices.Insert(c.Env, 0, "REGISTRY_HTTP_ADDR=127.0.0.1:5000")
	return c
}

func (r *rig) setenv(name, value string) { r.env = append(r.env, name+"="+value) }

// isolate makes sure of a sandbox, in which no host name is looked up.
func (r *rig) isolate() *h.Sandbox {
	r.sandbox = cmp.Or(r.sandbox, &h.Sandbox{})
	return r.sandbox
}

// unresolvable makes the children look host names up themselves, and fail.
func unresolvable(r *rig) {
	r.isolate()
	r.env = append(r.env, "NO_PROXY=*", "no_proxy=*")
}

// storedUnder moves the stored image.
func storedUnder(prefix string) func(*rig) {
	return func(r *rig) { r.prefix = prefix }
}

func down(r *rig) { r.proxy.Down() }

func hangs(r *rig) {
	r.proxy.Inject(h.All, h.Hang)
	r.flags = append(r.flags, "--timeout", "1s")
}

// corrupt changes the first byte of every stored blob.
func corrupt(r *rig) {
	for key, content := range r.objects {
		if strings.HasSuffix(key, "/data") {
			r.objects[key] = "X" + content[1:]
		}
	}
}

var expectImages = []string{"--expect-images"}

const readOnly = "maintenance: {readonly: {enabled: true}}"
