package configoracle

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	v31 "github.com/distribution/distribution/v3/configuration"
	v28 "github.com/docker/distribution/configuration"
	"github.com/sirupsen/logrus"
	"pgregory.net/rapid"

	"github.com/registrygate/registry-gate/e2e/harness"
	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/dialect"
)

func TestMain(m *testing.M) {
	// The command line, parsed later, overrides these.
	for name, value := range map[string]string{"rapid.seed": "20", "rapid.checks": "2500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	logrus.SetOutput(io.Discard)
	harness.RunTests(m)
}

func TestAgreesWithTheParserOf31(t *testing.T) {
	agree(t, dialect.V31, v31.Parse, append(texts, "1e5"))
}

// 2.8's parser runs here on a newer YAML library than its release had. The two differ on 1e5, so that is left out.
func TestAgreesWithTheParserOf28(t *testing.T) {
	agree(t, dialect.V28, v28.Parse, texts)
}

func agree[C any](t *testing.T, d *dialect.Dialect, parse func(io.Reader) (*C, error), texts []string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "REGISTRY_") {
			t.Setenv(name, "")
			harness.Must(t, os.Unsetenv(name))
		}
	}
	path := filepath.Join(t.TempDir(), "config.yml")
	root := reflect.TypeFor[C]()
	var accepted, refused int

	rapid.Check(t, func(t *rapid.T) {
		g := &generator{t: t, texts: texts}
		file := g.file(root)
		var environ []string
		for range g.upTo(5) {
			name, value := g.variable(root)
			environ = append(environ, name+"="+value)
			if err := os.Setenv(name, value); err != nil {
				t.Fatal(err)
			}
			defer os.Unsetenv(name)
		}
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Logf("file:\n%s\nvariables: %q", file, environ)

		got, findings := config.Parse(config.Input{Path: path, Dialect: d, Environ: environ})
		if got != nil && ambiguous(got.Get()) {
			t.Skip("the registry picks at random between keys that differ only in case")
		}
		want, err := guarded(parse, file)
		if fatal := health.Worst(findings) != health.ImpactNone; fatal != (err != nil) {
			t.Fatalf("the registry says %v, the gate %+v", err, findings)
		}
		if err != nil {
			refused++
			return
		}
		accepted++
		compare(t, got, reflect.ValueOf(*want), got.Get())
	})

	t.Logf("%d configs accepted and compared, %d refused", accepted, refused)
	if !t.Failed() && min(accepted, refused) < (accepted+refused)/5 {
		t.Errorf("the generator is lopsided")
	}
}

// guarded turns the registry's panics, which end it as its errors do, into errors.
func guarded[C any](parse func(io.Reader) (*C, error), file string) (c *C, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return parse(strings.NewReader(file))
}

func ambiguous(v config.Value) bool {
	seen := map[string]bool{}
	for _, key := range v.Keys() {
		if seen[strings.ToUpper(key)] || ambiguous(v.Get(key)) {
			return true
		}
		seen[strings.ToUpper(key)] = true
	}
	return slices.ContainsFunc(v.Items(), ambiguous)
}

func unset(v config.Value) bool { return v.Kind() == config.Absent || v.Kind() == config.Null }

// compare holds a value of the registry's against the gate's. The gate fills in no defaults.
func compare(t *rapid.T, c *config.Config, want reflect.Value, got config.Value) {
	equal := func(want, have any) {
		if !reflect.DeepEqual(want, have) {
			t.Fatalf("%s: the registry has %#v, the gate %#v", got.Setting(), want, have)
		}
	}
	switch setting := got.Setting(); {
	case setting == "loglevel":
		return
	case setting == "log.level" && got.Text() == "":
		if got = c.Get("loglevel"); got.Text() == "" {
			equal(want.String(), "info")
			return
		}
	case (setting == "catalog.maxentries" || setting == "tags.maxtags") && got.Int() <= 0:
		equal(want.Int(), int64(1000))
		return
	}

	switch want.Kind() {
	case reflect.Pointer:
		if equal(want.IsNil(), unset(got)); !want.IsNil() {
			compare(t, c, want.Elem(), got)
		}
	case reflect.Struct:
		for _, f := range fieldsOf(want.Type()) {
			compare(t, c, want.FieldByIndex(f.index), got.Get(f.key))
		}
	case reflect.Map:
		equal(want.Len(), len(got.Keys()))
		for key, value := range want.Seq2() {
			compare(t, c, value, got.Get(fmt.Sprint(key)))
		}
	case reflect.Slice:
		equal(want.Len(), len(got.Items()))
		for i, item := range got.Items() {
			compare(t, c, want.Index(i), item)
		}
	case reflect.Interface:
		equal(kindOf(want.Interface()), got.Kind())
		_, byVariables := want.Interface().(map[string]any)
		equal(byVariables, got.BuiltByVariables())
		if !want.IsNil() {
			equal(fmt.Sprint(want.Interface()), got.Text())
		}
		if got.Kind() == config.Map || got.Kind() == config.List {
			compare(t, c, want.Elem(), got)
		}
	case reflect.Bool:
		equal(want.Bool(), got.Bool())
	case reflect.String:
		equal(want.String(), got.Text())
	default:
		if want.Type() == durationType {
			equal(time.Duration(want.Int()), got.Duration())
		} else {
			equal(want.Int(), got.Int())
		}
	}
}

func kindOf(value any) config.Kind {
	switch value.(type) {
	case nil:
		return config.Null
	case bool:
		return config.Bool
	case int, int64, uint64:
		return config.Int
	case float64:
		return config.Float
	case []any:
		return config.List
	case map[any]any, map[string]any:
		return config.Map
	default:
		return config.String
	}
}
