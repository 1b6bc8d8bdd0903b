// Package gate tests `check`, `serve` and `probe` on the built binary, against real stores.
package gate

import (
	"flag"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // most tests only wait
	h.RunTests(m)
}

var (
	minio   = h.Share(func(t h.T) *h.MinIO { return h.StartMinIO(t, h.MinIOOptions{Region: "eu-west-1"}) })
	gcs     = h.Share(h.StartGCS)
	azurite = h.Share(h.StartAzurite)

	image = h.Image(2048)
)

// store is an empty bucket or directory of one test's own.
type store struct {
	t       *testing.T
	bucket  string   // or the directory
	storage string   // the config's section; more parameters may be appended
	env     []string // for the gate and the registry
	sandbox *h.Sandbox
	proxy   *h.Proxy // in front of all but a directory
	put     func(key, content string)
	// contents lists every object, open upload and directory.
	contents func() []string
}

func onS3(t *testing.T) *store {
	m := minio(t)
	s := &store{t: t, bucket: m.Bucket(t), proxy: h.NewProxy(t, m.URL)}
	s.storage = m.Storage(s.proxy.URL, s.bucket, m.Root)
	s.put = func(key, content string) { m.Put(t, s.bucket, key, content) }
	s.contents = func() []string {
		keys := m.Objects(t, s.bucket)
		for _, key := range m.Uploads(t, s.bucket) {
			keys = append(keys, "upload to "+key)
		}
		return keys
	}
	return s
}

func onGCS(t *testing.T) *store {
	g := gcs(t)
	s := &store{t: t, bucket: g.Bucket(t), proxy: h.NewProxy(t, g.URL)}
	s.storage, s.env = g.Storage(s.bucket), g.Env(t, s.proxy.URL)
	s.put = func(key, content string) { g.Put(t, s.bucket, key, content) }
	s.contents = func() []string { return g.Objects(t, s.bucket) }
	return s
}

func onAzure(t *testing.T) *store {
	a := azurite(t)
	s := &store{t: t, bucket: a.Container(t), proxy: h.NewProxy(t, a.URL)}
	s.storage = a.Storage(s.proxy.URL, s.bucket)
	s.put = func(key, content string) { a.Put(t, s.bucket, key, content) }
	s.contents = func() []string { return a.Objects(t, s.bucket) }
	return s
}

func onFilesystem(t *testing.T) *store {
	root := h.TempDir(t)
	s := &store{t: t, bucket: root, storage: h.FilesystemStorage(root)}
	s.put = func(key, content string) { h.WriteTree(t, root, map[string]string{key: content}) }
	s.contents = func() (paths []string) {
		h.Must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			paths = append(paths, strings.TrimPrefix(path, root))
			return err
		}))
		return paths
	}
	return s
}

var (
	stores = map[string]func(*testing.T) *store{"s3": onS3, "gcs": onGCS, "azure": onAzure, "filesystem": onFilesystem}

	remote = []string{"s3", "gcs", "azure"}
	all    = []string{"s3", "gcs", "azure", "filesystem"}
)

// each runs test in parallel on a new store of each of these drivers.
func each(t *testing.T, drivers []string, test func(*testing.T, *store)) {
	t.Parallel()
	for _, driver := range drivers {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, stores[driver](t))
		})
	}
}

// seed stores image as app:v1, with prefix before each key.
func (s *store) seed(prefix string) *store {
	for key, content := range h.Layout(image, "app", "v1") {
		s.put(prefix+key, content)
	}
	return s
}

// set adds a parameter of the driver, or replaces it.
func (s *store) set(name, value string) *store {
	s.unset(name).storage += "\n    " + name + ": " + value
	return s
}

func (s *store) unset(name string) *store {
	s.storage = strings.Join(slices.DeleteFunc(strings.Split(s.storage, "\n"), func(line string) bool {
		return strings.HasPrefix(line, "    "+name+":")
	}), "\n")
	return s
}

// as gives an S3 store the keys of a new user with this policy.
func (s *store) as(policy ...h.Statement) h.Keys {
	keys := minio(s.t).User(s.t, policy...)
	s.set("accesskey", keys.Access).set("secretkey", keys.Secret)
	return keys
}

// patient keeps a busy machine from passing for a store that does not answer. Flags override it.
var patient = []string{"GATE_TIMEOUT=1m", "GATE_STARTUP_TIMEOUT=1m"}

// cmd is the config followed by args.
func (s *store) cmd(args ...string) h.Cmd {
	return h.Cmd{Args: append([]string{h.Config(s.t, s.storage)}, args...), Env: slices.Concat(patient, s.env), Sandbox: s.sandbox}
}

func (s *store) check(args ...string) h.Report { return h.Check(s.t, s.cmd(args...)) }
func (s *store) serve(args ...string) *h.Gate  { return h.Serve(s.t, s.cmd(args...)) }

// run runs a command of the gate's with its text output.
func (s *store) run(command string, args ...string) h.Result {
	c := s.cmd(args...)
	c.Args = append([]string{command}, c.Args...)
	return h.RunGate(s.t, c)
}

// unchanged notes what the store holds, and returns a function that fails the test if it then holds anything else.
func (s *store) unchanged() func() {
	before := s.contents()
	return func() {
		s.t.Helper()
		if after := s.contents(); !slices.Equal(after, before) {
			s.t.Errorf("the store holds %q, and held %q", after, before)
		}
	}
}

func wantPass(t *testing.T, report h.Report) {
	t.Helper()
	if report.Exit != 0 || len(report.Findings.Failures()) != 0 {
		t.Fatalf("exit %d with %+v, want a pass", report.Exit, report.Findings)
	}
}

// wantFailure returns the one failure that a report must hold.
func wantFailure(t *testing.T, report h.Report, code, impact string, exit int) h.Finding {
	t.Helper()
	failures := report.Findings.Failures()
	if len(failures) != 1 || failures[0].Code != code || failures[0].Impact != impact || report.Exit != exit {
		t.Fatalf("exit %d with %+v, want exit %d with one %s of impact %s", report.Exit, failures, exit, code, impact)
	}
	return failures[0]
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func wantStatus(t *testing.T, g *h.Gate, path string, want int) string {
	t.Helper()
	status, body := h.Get(g.URL + path)
	if status != want {
		t.Fatalf("%s answered %d, want %d: %s", path, status, want, body)
	}
	return body
}

func wantExit(t *testing.T, result h.Result, want int) {
	t.Helper()
	if result.Exit != want {
		t.Fatalf("exit %d, want %d", result.Exit, want)
	}
}
