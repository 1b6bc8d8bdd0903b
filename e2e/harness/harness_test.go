package harness

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) { RunTests(m) }

// The suites store Layout's objects in place of a push, so the two must leave the same keys.
func TestLayoutIsWhatARegistryStores(t *testing.T) {
	t.Parallel()
	minio := StartMinIO(t, MinIOOptions{TLS: true, Region: "eu-west-1"})
	for _, version := range []Version{V31, V28} {
		bucket, image := minio.Bucket(t), Image(1024)
		user := minio.User(t, Allow(bucket, "s3:*"))
		registry := StartRegistry(t, version, Cmd{Args: []string{Config(t, minio.Storage(minio.URL, bucket, user))},
			Env: []string{"SSL_CERT_FILE=" + CAFile(t)}})
		Must(t, Push(t.Context(), registry.Addr+"/app:v1", image))
		Must(t, Pull(t.Context(), registry.Addr+"/app:v1", image))
		if got, want := minio.Objects(t, bucket), slices.Sorted(maps.Keys(Layout(image, "app", "v1"))); !slices.Equal(got, want) {
			t.Errorf("%s stored %q, want %q", version, got, want)
		}
	}
}

func TestChildrenReachOnlyNamedHosts(t *testing.T) {
	t.Parallel()
	env := Hosts(t, map[string]http.Handler{"known.test": Reply(http.StatusOK, "text/plain", "hello")})
	curl := func(url string, env []string) Result {
		return Run(t, Cmd{Path: Tool(t, "curl"), Args: []string{"-sS", "--cacert", CAFile(t), url}, Env: env})
	}
	if got := curl("https://known.test/", env); got.Stdout != "hello" {
		t.Errorf("a named host answered %+v", got)
	}
	for _, env := range [][]string{env, nil} {
		if got := curl("http://other.test/", env); !strings.Contains(got.Stderr, "reset") {
			t.Errorf("another host answered %+v, want a reset from the proxy", got)
		}
	}
}

func TestSandboxHasItsOwnUserAndMounts(t *testing.T) {
	t.Parallel()
	dir := TempDir(t)
	got := Run(t, Cmd{Path: Tool(t, "sh"), Args: []string{"-c", "id -u; stat -fc %T " + dir},
		Sandbox: &Sandbox{UID: 1234, Setup: "mount -t tmpfs none " + dir}})
	if got.Stdout != "1234\ntmpfs\n" {
		t.Errorf("got %+v", got)
	}
}
