package risk

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/promql"
)

const thisEdge = "to: 3.1.1\nfrom: ^2[.]8[.].*[+]amd64$\n"

func rulesDir(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// prometheus answers a query of values, such as "1 0", with one sample for each.
func prometheus(t *testing.T, queries *atomic.Int32) *promql.Client {
	t.Helper()
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		queries.Add(1)
		query, _, _ := strings.Cut(r.FormValue("query"), "#")
		var samples []string
		for _, value := range strings.Fields(query) {
			switch value {
			case "error":
				http.Error(w, `{"status": "error", "errorType": "bad_data", "error": "parse error"}`, http.StatusBadRequest)
				return
			case "partial":
				fmt.Fprint(w, `{"status": "success", "warnings": ["a store is down"], "data": {"resultType": "vector", "result": [{"value": [1, "0"]}]}}`)
				return
			case "scalar":
				fmt.Fprint(w, `{"status": "success", "data": {"resultType": "scalar", "result": [1, "0"]}}`)
				return
			case "histogram":
				samples = append(samples, `{"metric": {}, "histogram": [1, {"count": "1", "sum": "1"}]}`)
			case "none":
			default:
				samples = append(samples, `{"metric": {"provider": "azure"}, "value": [1, "`+value+`"]}`)
			}
		}
		fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "vector", "result": [%s]}}`, strings.Join(samples, ","))
	}))
	t.Cleanup(s.Close)
	client, err := promql.New(promql.Options{URL: s.URL, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func query(text string) string {
	return `{type: PromQL, promql: {promql: "` + text + `"}}`
}

func TestTheFirstRuleThatCanBeEvaluatedDecides(t *testing.T) {
	client := prometheus(t, new(atomic.Int32))
	for _, tc := range []struct {
		rules    string
		inUse    health.Status
		want     Verdict
		evidence string
	}{
		{"", "", Exposed, "outright"},
		{"{type: Always}", "", Exposed, "Always"},
		{query("1"), "", Exposed, `{provider="azure"} is 1`},
		{query("0") + ", {type: Always}", "", NotExposed, `{provider="azure"} is 0`},
		{query("none"), "", Unknown, "no data"},
		{query("0 0"), "", Unknown, "2 samples"},
		{query("2"), "", Unknown, "not 1 or 0"},
		{query("NaN"), "", Unknown, "not 1 or 0"},
		{query("scalar"), "", Unknown, "not an instant vector"},
		{query("histogram"), "", Unknown, "a histogram"},
		{query("error"), "", Unknown, "parse error"},
		{query("error") + ", " + query("0"), "", NotExposed, "is 0"},
		{"{type: PromQL}", "", Unknown, "is missing"},
		{"{type: Future}", "", Unknown, "Future: skipped"},
		{"{type: Future}, {type: Always}", "", Exposed, "Always"},
		{"{type: InUse}", health.True, Exposed, "InUse"},
		{"{type: InUse}", health.False, NotExposed, "InUse"},
		{"{type: InUse}", health.Unknown, Unknown, "InUse"},
	} {
		dir := rulesDir(t, map[string]string{"r.yaml": thisEdge + "name: Trap\nurl: https://example.com/t\nautoExtend: x\nmatchingRules: [" + tc.rules + "]"})
		update := Update{From: "2.8.3", To: "3.1.1", Arch: "amd64", Prometheus: client, InUse: health.Condition{Status: tc.inUse}}
		got := update.Judge(t.Context(), []string{dir})
		if len(got) != 1 || got[0].Name != "Trap" || got[0].URL == "" || got[0].Verdict != tc.want || !strings.Contains(got[0].Evidence, tc.evidence) {
			t.Errorf("%s gave %+v; want %s with %q", tc.rules, got, tc.want, tc.evidence)
		}
	}
}

func TestWhichFilesAreAboutAnUpdate(t *testing.T) {
	for _, tc := range []struct {
		file, from, to, arch string
		want                 bool
	}{
		{thisEdge, "2.8.3", "3.1.1", "amd64", true},
		{thisEdge, "v2.8.3", "v3.1.1", "amd64", true},
		{thisEdge, "2.8.3", "3.1.1", "arm64", false},
		{thisEdge, "2.8.3+amd64", "3.1.1+amd64", "arm64", true},
		{thisEdge, "2.8.3", "3.1.10", "amd64", false},
		{thisEdge, "3.0.0", "3.1.1", "amd64", false},
		{"to: 3.1.1+s390x\nfrom: .*", "2.8.3", "3.1.1", "amd64", false},
		{"to: 3.1.1+s390x\nfrom: .*", "2.8.3", "3.1.1", "s390x", true},
		{"to: 3.10\nfrom: 8[.]3", "2.8.3", "3.10", "amd64", true},
		{"\ufeff---\r\nto: 3.1.1\r\nfrom: .*\r\n---\r\n", "2.8.3", "3.1.1", "amd64", true},
	} {
		got := Update{From: tc.from, To: tc.to, Arch: tc.arch}.Judge(t.Context(), []string{rulesDir(t, map[string]string{"r.yml": tc.file})})
		if (len(got) == 1 && got[0].Verdict == Exposed && got[0].Name == "r") != tc.want || !tc.want && len(got) > 0 {
			t.Errorf("%q for %s to %s on %s gave %+v", tc.file, tc.from, tc.to, tc.arch, got)
		}
	}
}

func TestWhatCannotBeReadIsUnknownAndTheRestIsStillJudged(t *testing.T) {
	bad := map[string]string{
		"syntax.yaml": "to: [", "empty.yaml": "", "nofrom.yaml": "to: 3.1.1", "regexp.yaml": "to: 9.9.9\nfrom: '('",
		"type.yaml": thisEdge + "matchingRules: Always", "two.yaml": thisEdge + "---\n" + thisEdge, "binary.yaml": "\x00\x01",
		"huge.yaml": thisEdge + strings.Repeat("# filler\n", 1<<17),
	}
	good := rulesDir(t, map[string]string{"good.yaml": thisEdge, "README.md": "not a rule"})
	paths := []string{rulesDir(t, bad), good, good + "/good.yaml", t.TempDir(), good + "/absent"}
	risks := Update{From: "2.8.3", To: "3.1.1", Arch: "amd64"}.Judge(t.Context(), paths)

	verdicts := map[string]Verdict{}
	for _, r := range risks {
		verdicts[r.Name] = r.Verdict
	}
	bad["absent"], bad[filepath.Base(paths[3])] = "", ""
	for name := range bad {
		if verdicts[name] != Unknown {
			t.Errorf("%s is %q", name, verdicts[name])
		}
	}
	if verdicts["good"] != Exposed || len(risks) != len(bad)+1 {
		t.Errorf("got %+v", risks)
	}
}

func TestEachDistinctQueryIsSentOnce(t *testing.T) {
	files := map[string]string{}
	for i := range 200 {
		files[fmt.Sprint(i, ".yaml")] = thisEdge + "matchingRules: [" + query(fmt.Sprint("error # ", i%3)) + ", " + query(fmt.Sprint("0 # ", i%5)) + "]"
	}
	var queries atomic.Int32
	risks := Update{From: "2.8.3", To: "3.1.1", Arch: "amd64", Prometheus: prometheus(t, &queries)}.Judge(t.Context(), []string{rulesDir(t, files)})
	if len(risks) != 200 || queries.Load() != 8 || NewReport(health.Condition{}, risks, nil).Outcome() != NotExposed {
		t.Errorf("%d risks from %d queries", len(risks), queries.Load())
	}
}

func TestAPartialAnswerDecidesNothing(t *testing.T) {
	dir := rulesDir(t, map[string]string{"a.yaml": thisEdge + "matchingRules: [{type: PromQL, promql: {promql: partial}}]"})
	u := Update{From: "2.8.3", To: "3.1.1", Arch: "amd64", Prometheus: prometheus(t, new(atomic.Int32))}
	if got := u.Judge(t.Context(), []string{dir}); got[0].Verdict != Unknown || !strings.Contains(got[0].Evidence, "a store is down") {
		t.Errorf("got %+v", got)
	}
}

func TestNoSpellingOfAVersionSkipsAFile(t *testing.T) {
	dir := rulesDir(t, map[string]string{"a.yaml": "to: 3.1.1\nfrom: ^2[.]8[.]3", "v.yaml": "to: v1.5.0\nfrom: ^v1[.]4[.]"})
	for update, want := range map[[2]string]string{
		{"2.8.3", "3.1.1"}: "exposed", {"v1.4.2", "v1.5.0"}: "exposed", {"2.7", "3.1"}: "", {"2.8", "3.10"}: "",
		{"2.8", "3.1.1"}: "unknown", {"2.8.3", "3.1"}: "unknown", {"distribution:2.8", "distribution:3.1"}: "unknown",
	} {
		got := ""
		for _, r := range (Update{From: update[0], To: update[1], Arch: "amd64"}).Judge(t.Context(), []string{dir}) {
			got += string(r.Verdict)
		}
		if got != want {
			t.Errorf("%v: got %q, want %q", update, got, want)
		}
	}
}

func FuzzRuleFile(f *testing.F) {
	f.Add(thisEdge + "name: A\nmatchingRules:\n- type: PromQL\n  promql:\n    promql: up\n- type: InUse\n")
	f.Add("to: &a 3.1.1\nfrom: *a\nmatchingRules: [~]\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		e, err := parseEdge([]byte(text))
		if err != nil {
			return
		}
		update := Update{From: "2.8.3", To: "3.1.1", Arch: "amd64"}
		update.crosses(e)
		// With nobody to ask, no file can show that a registry is safe.
		if r := update.judge(t.Context(), "f.yaml", e); r.Verdict == NotExposed || r.Name == "" || r.Evidence == "" {
			t.Errorf("got %+v", r)
		}
	})
}
