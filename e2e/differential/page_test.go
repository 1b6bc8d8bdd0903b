package differential

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

var update = flag.Bool("update", false, "run the registry's own health check on every case, and rewrite the tables in docs/agreement.md")

const tablesMark = "<!-- The suite writes everything below this line. -->\n"

// What the registry's own storage check makes of a case.
const (
	stockExits = "exits"
	stockLate  = "200, then 503"
	stockGreen = "200"
)

// stockPatience is longer than any driver's retries, but for those that never end.
const stockPatience = 60 * time.Second

// stockCheck runs the registry with its storage check on, at a short interval.
func (r *rig) stockCheck() string {
	debug, c := h.FreeAddr(r.t), r.cmd()
	c.Env = append(c.Env, "REGISTRY_HTTP_DEBUG_ADDR="+debug, "REGISTRY_HTTP_DEBUG_PROMETHEUS_ENABLED=true",
		"REGISTRY_HEALTH_STORAGEDRIVER={enabled: true, interval: 100ms, threshold: 1}")
	registry, started := h.TryRegistry(r.t, r.version, c)
	if !started {
		return stockExits
	}
	stats := regexp.MustCompile(`registry_storage_action_seconds_count{action="Stat".*} (\d+)`)
	for start := time.Now(); time.Since(start) < stockPatience; time.Sleep(100 * time.Millisecond) {
		_, metrics := h.Get("http://" + debug + "/metrics")
		switch status := h.Status("http://" + debug + "/debug/health"); {
		case status == http.StatusServiceUnavailable:
			return stockLate
		case registry.Exited():
			return stockExits
		}
		if found := stats.FindStringSubmatch(metrics); found != nil {
			if checks, _ := strconv.Atoi(found[1]); checks >= 4 {
				break
			}
		}
	}
	return stockGreen
}

// TestPageIsCurrent takes the stock check's results from the page itself, unless -update measures them anew.
func TestPageIsCurrent(t *testing.T) {
	path := filepath.Join(h.Root(t), "docs", "agreement.md")
	content, err := os.ReadFile(path)
	h.Must(t, err)
	prose, tables, _ := strings.Cut(string(content), tablesMark)
	if *update {
		stock := measureStock(t)
		if !t.Failed() {
			h.Must(t, os.WriteFile(path, []byte(prose+tablesMark+render(func(r run) string { return stock[r.name()] })), 0o644))
		}
		return
	}
	want := render(func(r run) string {
		_, section, _ := strings.Cut(tables, "### "+r.group.title+"\n")
		for line := range strings.Lines(section) {
			if cells := strings.Split(line, " | "); cells[0] == "| "+r.c.name && strings.Contains(cells[1], r.number()) {
				return cells[3]
			}
		}
		return "?"
	})
	if tables != want {
		t.Error("docs/agreement.md is out of date: run this test with -update")
	}
}

func measureStock(t *testing.T) map[string]string {
	var mu sync.Mutex
	stock := map[string]string{}
	t.Run("stock", func(t *testing.T) {
		for _, run := range allRuns() {
			t.Run(run.name(), func(t *testing.T) {
				t.Parallel()
				result := newRig(t, run).stockCheck()
				mu.Lock()
				defer mu.Unlock()
				stock[run.name()] = result
			})
		}
	})
	return stock
}

func render(stock func(run) string) string {
	var b strings.Builder
	b.WriteString("\n## Results\n\nOn registry 3.1, leaving out the exceptions:\n\n")
	b.WriteString("| | Odd but working | Broken | Registry exits | Stock check fails late | Stock check stays 200 | Gate fails at start-up |\n")
	b.WriteString("|---|--:|--:|--:|--:|--:|--:|\n")
	var total [6]int
	row := func(title string, counts [6]int) {
		fmt.Fprintf(&b, "| %s | %s |\n", title, strings.ReplaceAll(strings.Trim(fmt.Sprint(counts), "[]"), " ", " | "))
	}
	for _, g := range groups {
		var counts [6]int
		counts[1], counts[0] = g.tally()
		for _, c := range g.cases {
			if r := g.runs(c)[0]; r.want.exit() != 0 {
				counts[2+max(0, slices.Index([]string{stockExits, stockLate, stockGreen}, stock(r)))]++
				counts[5]++
			}
		}
		row(g.title, counts)
		for i, n := range counts {
			total[i] += n
		}
	}
	row("**All**", total)

	b.WriteString("\n## Exceptions\n\nThe gate passes a registry that fails a pull or a push for these reasons only.\n\n| Exception | Why |\n|---|---|\n")
	for _, x := range exceptions {
		fmt.Fprintf(&b, "| %s | %s |\n", x.name, x.why)
	}

	b.WriteString("\n## Cases\n")
	for _, g := range groups {
		fmt.Fprintf(&b, "\n### %s\n\n| Case | Version | Real registry | Stock check | `registry-gate check` |\n|---|---|---|---|---|\n", g.title)
		for _, c := range g.cases {
			b.WriteString(rows(g.runs(c), stock))
		}
	}
	return b.String()
}

// rows gives the runs of one case a row each, or one between them if they went alike.
func rows(runs []run, stock func(run) string) string {
	outcome := func(r run) string { return fmt.Sprintf("%s | %s | %s", r.want.verdict, stock(r), r.want.describe()) }
	if len(runs) == 2 && outcome(runs[0]) == outcome(runs[1]) {
		return fmt.Sprintf("| %s | %s, %s | %s |\n", runs[0].c.name, runs[0].number(), runs[1].number(), outcome(runs[0]))
	}
	var lines string
	for _, r := range runs {
		lines += fmt.Sprintf("| %s | %s | %s |\n", r.c.name, r.number(), outcome(r))
	}
	return lines
}

func (e expectation) describe() string {
	switch {
	case e.exception != nil:
		return "passes (exception: " + e.exception.name + ")"
	case e.verdict != verdictWorks:
		return fmt.Sprintf("exit %d, `%s`, %s", e.exit(), e.code, e.verdict.impact())
	case e.code != "":
		return "passes, warning `" + e.code + "`"
	}
	return "passes"
}
