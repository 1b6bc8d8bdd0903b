// Package differential gives each case to the gate and to the real registry, and requires that they agree.
package differential

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // many cases only wait for a deadline
	h.RunTests(m)
}

// verdict is how far a real registry gets.
type verdict string

const (
	verdictNoStart verdict = "does not start"
	verdictNoPull  verdict = "pulls fail"
	verdictNoPush  verdict = "pushes fail"
	verdictWorks   verdict = "works"
)

// impact is what the gate must say of a registry that gets this far.
func (v verdict) impact() string {
	return map[verdict]string{verdictNoStart: "pull", verdictNoPull: "pull", verdictNoPush: "push", verdictWorks: "none"}[v]
}

// expectation holds the registry's verdict, so that a case which stops showing its fault is noticed, and the gate's code.
type expectation struct {
	verdict   verdict
	code      string // of the failure, or of a warning if the gate passes
	transient bool   // the gate cannot tell, and exits 3
	exception *exception
}

func noStart(code string) expectation { return expectation{verdict: verdictNoStart, code: code} }
func noPull(code string) expectation  { return expectation{verdict: verdictNoPull, code: code} }
func noPush(code string) expectation  { return expectation{verdict: verdictNoPush, code: code} }
func warns(code string) expectation   { return expectation{verdict: verdictWorks, code: code} }

var (
	works = expectation{verdict: verdictWorks}
	fatal = noStart("config_invalid")
)

func (e expectation) forNow() expectation {
	e.transient = true
	return e
}

func (e expectation) except(x *exception) expectation {
	e.exception = x
	return e
}

func (e expectation) exit() int {
	switch {
	case e.verdict == verdictWorks || e.exception != nil:
		return 0
	case e.transient:
		return 3
	}
	return 1
}

// exception is a reason for which the gate passes although the registry fails.
type exception struct {
	name, why string
	verdicts  []verdict
	code      string // the warning that the gate must give
}

var (
	readOnlyMode = &exception{name: "read-only mode", verdicts: []verdict{verdictNoPush},
		why: "The config itself turns pushes off, by `maintenance.readonly` or by making the registry a pull-through cache"}
	notVerified = &exception{name: "not verified", verdicts: []verdict{verdictNoPull, verdictNoPush}, code: "not_verified",
		why: "The gate cannot reproduce what the registry does, and warns of that"}
	imagesNotExpected = &exception{name: "images not expected", verdicts: []verdict{verdictNoPull},
		why: "An empty store is healthy unless `--expect-images` or `--running` says that it should hold images"}

	exceptions = []*exception{readOnlyMode, notVerified, imagesNotExpected}
)

// testCase is a change to a working set-up.
type testCase struct {
	name string
	want expectation
	on28 expectation // if 2.8 differs
	only h.Version

	set     params   // driver parameters, as YAML
	storage string   // further keys under storage
	yaml    string   // further top-level keys
	env     []string // for the gate and the registry alike
	flags   []string // for the gate
	arrange func(*rig)
}

type group struct {
	id, title string
	versions  []h.Version
	base      func(*rig)
	cases     []testCase
}

var (
	both   = []h.Version{h.V31, h.V28}
	latest = []h.Version{h.V31}
	groups = []group{
		{"s3", "S3", both, onS3, slices.Concat(s3Parameters, s3Access, s3Endpoints, s3Calls)},
		{"gcs", "Google Cloud Storage", latest, onGCS, gcsCases},
		{"azure", "Azure Blob Storage", latest, onAzure, azureCases},
		{"filesystem", "Filesystem", both, onFilesystem, filesystemCases},
		{"config", "The file and its variables", both, onFilesystem, slices.Concat(fileCases, variableCases, optionCases)},
		{"services", "Authentication, TLS, Redis, proxy mode and health checks", both, onFilesystem, serviceCases},
	}
)

// run is one case on one version.
type run struct {
	group   group
	c       testCase
	version h.Version
	want    expectation
}

func (r run) number() string { return strings.TrimPrefix(string(r.version), "distribution:") }
func (r run) name() string {
	return r.group.id + "/" + strings.NewReplacer("`", "", "/", "-").Replace(r.c.name) + "/" + r.number()
}

func (g group) runs(c testCase) (runs []run) {
	for _, version := range g.versions {
		want := c.want
		if version == h.V28 && c.on28.verdict != "" {
			want = c.on28
		}
		if c.only == "" || c.only == version {
			runs = append(runs, run{g, c, version, want})
		}
	}
	return runs
}

func allRuns() (runs []run) {
	for _, g := range groups {
		for _, c := range g.cases {
			runs = append(runs, g.runs(c)...)
		}
	}
	return runs
}

func TestGateAgreesWithRegistry(t *testing.T) {
	for _, run := range allRuns() {
		t.Run(run.name(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, run)
			// The gate goes first: the registry creates files and directories that would hide a fault.
			report := h.Check(t, r.gateCmd())
			got, cause := r.tryRegistry()
			t.Logf("the registry: %s (%s); the gate: exit %d, %+v", got, cause, report.Exit, report.Findings)
			if got != run.want.verdict {
				t.Fatalf("the case is meant to show %q", run.want.verdict)
			}
			compare(t, run.want, report)
			for _, secret := range r.secrets {
				if strings.Contains(report.Stdout+report.Stderr, secret) {
					t.Errorf("the gate printed the secret %q", secret)
				}
			}
		})
	}
}

func compare(t *testing.T, want expectation, report h.Report) {
	impact := want.verdict.impact()
	if want.exception != nil {
		impact = "none"
	}
	if got := report.Findings.Impact(); got != impact || report.Exit != want.exit() {
		t.Errorf("the gate gave impact %s and exit %d, want %s and %d", got, report.Exit, impact, want.exit())
	}
	if want.code != "" && !slices.ContainsFunc(report.Findings, func(f h.Finding) bool { return f.Code == want.code && f.Impact == impact }) {
		t.Errorf("the gate gave no %s with impact %s", want.code, impact)
	}
	if _, warned := report.Findings.Find("config_ignored"); warned && want == works {
		t.Errorf("the gate warned about the keys of a config in which every key has an effect")
	}
	for _, f := range report.Findings.Failures() {
		if f.Code != want.code {
			t.Errorf("one cause gave the further failure %s", f.Code)
		}
		if f.Message == "" || f.Fix == "" {
			t.Errorf("%s lacks a message or a fix", f.Code)
		}
	}
}

// tryRegistry starts the real registry, pulls the stored image, lists its tag, and pushes and pulls a new one.
func (r *rig) tryRegistry() (_ verdict, cause string) {
	registry, started := h.TryRegistry(r.t, r.version, r.cmd())
	defer registry.Kill()
	if !started {
		return verdictNoStart, fmt.Sprintf("exit %d", registry.Wait().Exit)
	}
	if r.afterStart != nil {
		r.afterStart(registry)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), r.patience)
	defer cancel()
	var pull, push error
	var wg sync.WaitGroup
	wg.Go(func() {
		stored := registry.Addr + "/" + storedRepository + ":" + storedTag
		if pull = h.Pull(ctx, stored, storedImage, r.client...); pull == nil {
			pull = h.Listed(ctx, stored, r.client...)
		}
	})
	wg.Go(func() {
		image, pushed := h.Image(r.layerSize), registry.Addr+"/pushed:v1"
		if push = h.Push(ctx, pushed, image, r.client...); push == nil {
			push = h.Pull(ctx, pushed, image, r.client...)
		}
	})
	wg.Wait()
	switch {
	case pull != nil:
		return verdictNoPull, fmt.Sprintf("pull: %.300v; push: %.300v", pull, push)
	case push != nil:
		return verdictNoPush, fmt.Sprintf("push: %.300v", push)
	}
	return verdictWorks, "no error"
}

// tally counts a group's cases, each once: by what the first version it runs on does.
func (g group) tally() (broken, working int) {
	for _, c := range g.cases {
		switch want := g.runs(c)[0].want; {
		case want.exception != nil, c.name == plain:
		case want.verdict == verdictWorks:
			working++
		default:
			broken++
		}
	}
	return broken, working
}

// plain names the case that changes nothing.
const plain = "nothing unusual"

func TestThereAreEnoughCases(t *testing.T) {
	var allBroken, allWorking int
	for _, g := range groups {
		broken, working := g.tally()
		if broken < 10 || working < 5 {
			t.Errorf("%s has %d broken and %d odd but working cases, want at least 10 and 5", g.id, broken, working)
		}
		allBroken, allWorking = allBroken+broken, allWorking+working
	}
	if allBroken < 60 || allWorking < 25 {
		t.Errorf("there are %d broken and %d odd but working cases, want at least 60 and 25", allBroken, allWorking)
	}
}

func TestExceptionsAreClosed(t *testing.T) {
	seen := map[string]bool{}
	for _, run := range allRuns() {
		if seen[run.name()] {
			t.Errorf("two cases are named %s", run.name())
		}
		seen[run.name()] = true
		x := run.want.exception
		if x == nil {
			if run.want.verdict != verdictWorks && run.want.code == "" {
				t.Errorf("%s expects no code", run.name())
			}
			continue
		}
		if !slices.Contains(exceptions, x) || !slices.Contains(x.verdicts, run.want.verdict) || run.want.code != x.code {
			t.Errorf("%s does not fit the exception %q", run.name(), x.name)
		}
	}
}
