package soak

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

// capped runs the gate with so many MiB of writable memory. Past that, Go's runtime ends it with exit 2.
func capped(t *testing.T, mib int, stdin string, args ...string) h.Result {
	limit := fmt.Sprintf("--data=%d", mib<<20)
	return h.Run(t, h.Cmd{Path: h.Tool(t, "prlimit"), Args: append([]string{limit, h.GateBinary(t)}, args...), Stdin: strings.NewReader(stdin)})
}

// fill repeats a text up to nearly size bytes.
func fill(text string, size int) string { return strings.Repeat(text, (size-1000)/len(text)) }

func aliasBomb() string {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return bomb
}

type limitCase struct {
	name, input string
	exit        int
	says        string
}

func (c limitCase) check(t *testing.T, result h.Result) {
	t.Helper()
	if result.Exit != c.exit || !strings.Contains(result.Stdout+result.Stderr, c.says) {
		t.Errorf("%s: want exit %d and %q, got %d:\n%.500s%.500s", c.name, c.exit, c.says, result.Exit, result.Stdout, result.Stderr)
	}
	t.Logf("%s: exit %d after %v", c.name, result.Exit, result.Took)
}

func TestConfigLimitsUnderAMemoryCap(t *testing.T) {
	const mib = 256
	storage := h.FilesystemStorage(h.TempDir(t))
	for _, c := range []limitCase{
		{"comments", fill("# a comment\n", 1<<20), 0, "ok"},
		{"too large", fill("# a comment\n", 64<<20), 1, "1 MiB"},
		{"densest", "x: [" + fill("a,", 1<<20) + "]", 1, "limit"},
		{"many keys", "x: {" + fill("a: b,", 1<<20) + "}", 1, "limit"},
		{"deep", "x: " + fill("[", 1<<20), 1, "64"},
		{"aliases", aliasBomb(), 1, "alias"},
		{"aliased text", "a: &a " + fill("x", 1<<19) + "\nb: [" + strings.Repeat("*a, ", 90) + "]", 1, "alias"},
	} {
		c.check(t, capped(t, mib, "", "check", h.Config(t, storage, c.input)))
	}
}

func TestManifestLimitsUnderAMemoryCap(t *testing.T) {
	const (
		mib      = 1024
		registry = "{kind: Pod, spec: {containers: [{name: r, image: 'registry:3'}]}}\n---\n"
	)
	configMap := "kind: ConfigMap\ndata:\n  a: " + fill("x", 1<<20) + "\n---\n"
	for _, c := range []limitCase{
		{"largest", fill(configMap, 64<<20), 0, "registry-gate"},
		{"too large", fill(configMap, 128<<20), 1, "64 MiB"},
		{"empty documents", fill("---\n", 64<<20), 1, "limit of 100000"},
		{"densest", "x: [" + fill("a,", 3<<20) + "]", 0, "registry-gate"},
		{"densest workload", "kind: Pod\nx: [" + fill("a,", 3<<20) + "]", 0, "registry-gate"},
		{"deep", fill("[", 3<<20), 1, "depth"},
		{"aliases", "kind: Pod\n" + aliasBomb(), 1, "alias"},
	} {
		c.check(t, capped(t, mib, registry+c.input, "inject", "--image", "gate:1"))
	}
}
