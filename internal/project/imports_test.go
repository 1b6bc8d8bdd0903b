package project

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/registrygate/registry-gate/"

var root = os.DirFS("../..")

// mayImport lists what each package may import of ours. A name that ends in a slash stands for all below it.
var mayImport = map[string][]string{
	"health":               {},
	"internal/dialect":     {},
	"internal/project":     {},
	"storage":              {"health"},
	"internal/storehttp":   {"health", "storage"},
	"storage/":             {"health", "storage", "internal/storehttp"},
	"internal/storagetest": {"health", "storage"},
	"internal/config":      {"health", "internal/dialect"},
	"internal/running":     {"health", "internal/storehttp"},
	"internal/promql":      {"internal/storehttp"},
	"internal/preflight":   {"health", "storage", "storage/", "internal/config", "internal/dialect", "internal/storehttp", "internal/running"},
	"server":               {"health"},
	"internal/report":      {"health", "storage"},
	"internal/front":       {"health"},
	"internal/usage":       {"health", "internal/storehttp", "internal/running", "internal/promql"},
	"internal/kube":        {},
	"internal/kube/":       {"health", "internal/kube", "internal/kube/rollout", "internal/dialect", "internal/storehttp"},
	"internal/risk":        {"health", "internal/dialect", "internal/preflight", "internal/promql", "internal/report", "internal/storehttp"},
	"internal/app":         {"health", "server", "internal/"},
	"cmd/registry-gate":    {"internal/"},
}

// onlyIn confines a library to the packages whose job it is.
var onlyIn = map[string][]string{
	"github.com/aws/":             {"storage/s3"},
	"cloud.google.com/":           {"storage/gcs"},
	"google.golang.org/":          {"storage/gcs"},
	"golang.org/x/oauth2":         {"storage/gcs"},
	"github.com/Azure/":           {"storage/azure"},
	"sigs.k8s.io/":                {"internal/kube/"},
	"k8s.io/":                     {"internal/kube", "internal/kube/"},
	"github.com/go-chi/":          {"server", "internal/kube/nodelabel"},
	"github.com/spf13/":           {"cmd/registry-gate"},
	"go.yaml.in/":                 {"internal/config", "internal/risk", "internal/kube/"},
	"k8s.io/client-go/kubernetes": nil, // the typed clientset adds 35 MB
}

// standardOnly packages import no library at all.
var standardOnly = []string{"health", "storage", "internal/dialect"}

func among(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		return name == p || strings.HasSuffix(p, "/") && strings.HasPrefix(name, p)
	})
}

func allowed(pkg, imported string) bool {
	if ours, ok := strings.CutPrefix(imported, module); ok {
		rule, listed := mayImport[pkg]
		if !listed {
			rule = mayImport[path.Dir(pkg)+"/"]
		}
		return among(ours, rule)
	}
	for library, packages := range onlyIn {
		if strings.HasPrefix(imported, library) && !among(pkg, packages) {
			return false
		}
	}
	host, _, _ := strings.Cut(imported, "/")
	return !strings.Contains(host, ".") || !slices.Contains(standardOnly, pkg)
}

func TestImportsFollowTheDesign(t *testing.T) {
	seen := 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "e2e", entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			seen++
			if imported, _ := strconv.Unquote(spec.Path.Value); !allowed(path.Dir(name), imported) {
				t.Errorf("%s may not import %s", name, imported)
			}
		}
		return nil
	})
	if err != nil || seen == 0 {
		t.Fatalf("saw %d imports: %v", seen, err)
	}
}

func TestImportsAgainstTheDesignAreRefused(t *testing.T) {
	for _, pair := range [][2]string{
		{"health", module + "storage"}, {"health", "github.com/sirupsen/logrus"}, {"storage/s3", module + "internal/config"},
		{"storage/s3", module + "storage/gcs"}, {"internal/preflight", "github.com/aws/smithy-go"}, {"internal/app", "k8s.io/client-go/rest"},
		{"internal/kube", "k8s.io/client-go/kubernetes"}, {"internal/front", module + "server"}, {"internal/new", module + "health"},
	} {
		if allowed(pair[0], pair[1]) {
			t.Errorf("%s may import %s", pair[0], pair[1])
		}
	}
}
