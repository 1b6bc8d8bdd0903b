package risk

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/promql"
)

// parallelFiles also bounds the queries that Prometheus gets at once.
const parallelFiles = 8

// Update is what rule files are judged against.
type Update struct {
	From, To string
	// Arch is the suffix of a version that has none.
	Arch string
	// Prometheus is nil if there is none.
	Prometheus *promql.Client
	InUse      health.Condition
}

// Judge returns a risk for each file under paths that is about this update, and for each that cannot be read.
func (u Update) Judge(ctx context.Context, paths []string) []Risk {
	var risks []Risk
	var files []string
	for _, path := range paths {
		found, err := ruleFiles(filepath.Clean(path))
		if err != nil {
			risks = append(risks, unreadable(path, err))
			continue
		}
		files = append(files, found...)
	}
	slices.Sort(files)
	files = slices.Compact(files)

	judged := make([][]Risk, len(files))
	var group errgroup.Group
	group.SetLimit(parallelFiles)
	for i, name := range files {
		group.Go(func() error {
			if e, err := readEdge(name); err != nil {
				judged[i] = []Risk{unreadable(name, err)}
			} else if u.crosses(e) {
				judged[i] = []Risk{u.judge(ctx, name, e)}
			} else if u.mayCross(e) {
				r := describe(name, e)
				r.Verdict, r.Evidence = Unknown, "it is about some patch releases of this update: give --from and --to in full"
				judged[i] = []Risk{r}
			}
			return nil
		})
	}
	_ = group.Wait() // no file's trouble stops the others
	return append(risks, slices.Concat(judged...)...)
}

func (u Update) crosses(e edge) bool {
	from, to := u.withArch(u.From), u.withArch(u.To)
	_, arch, _ := strings.Cut(to, "+")
	return Update{Arch: arch}.withArch(e.To) == to && (e.from.MatchString(from) || strings.HasPrefix(u.From, "v") && e.from.MatchString("v"+from))
}

var withoutPatch = regexp.MustCompile(`^\d+\.\d+$`)

// mayCross reports whether a file is about an update that versions without a patch number may stand for.
func (u Update) mayCross(e edge) bool {
	if to := bare(u.To); withoutPatch.MatchString(to) && strings.HasPrefix(bare(e.To), to+".") {
		u.To = e.To
	}
	if !withoutPatch.MatchString(bare(u.From)) {
		return u.crosses(e)
	}
	minor := u.From
	for patch := range 100 {
		if u.From = fmt.Sprintf("%s.%d", minor, patch); u.crosses(e) {
			return true
		}
	}
	return false
}

func (u Update) withArch(version string) string {
	version = bare(version)
	if strings.Contains(version, "+") {
		return version
	}
	return version + "+" + u.Arch
}

// bare leaves the number of v3.1.1 or distribution:3.1.1.
func bare(version string) string {
	return strings.TrimPrefix(strings.TrimPrefix(version, "distribution:"), "v")
}

func describe(file string, e edge) Risk {
	return Risk{
		Name:    cmp.Or(e.Name, strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))),
		Message: strings.TrimSpace(e.Message), URL: e.URL, FixedIn: e.FixedIn,
	}
}

func (u Update) judge(ctx context.Context, file string, e edge) Risk {
	r := describe(file, e)
	if len(e.Rules) == 0 {
		r.Verdict, r.Evidence = Exposed, filepath.Base(file)+" has no rules, and so blocks this update outright"
		return r
	}
	var undecided []string
	for _, rule := range e.Rules {
		verdict, evidence := u.evaluate(ctx, rule)
		evidence = cmp.Or(rule.Type, "a rule without a type") + ": " + evidence
		if verdict != Unknown {
			r.Verdict, r.Evidence = verdict, evidence
			return r
		}
		undecided = append(undecided, evidence)
	}
	r.Verdict, r.Evidence = Unknown, strings.Join(undecided, "; ")
	return r
}

func (u Update) evaluate(ctx context.Context, r rule) (Verdict, string) {
	switch r.Type {
	case "Always":
		return Exposed, "it applies to every registry"
	case "PromQL":
		return u.query(ctx, r.PromQL.Query)
	case "InUse":
		switch u.InUse.Status {
		case health.True:
			return Exposed, u.InUse.Message
		case health.False:
			return NotExposed, u.InUse.Message
		}
		return Unknown, u.InUse.Message
	}
	return Unknown, "skipped, as the gate does not know this type"
}

func (u Update) query(ctx context.Context, query string) (Verdict, string) {
	switch {
	case strings.TrimSpace(query) == "":
		return Unknown, "promql.promql is missing"
	case u.Prometheus == nil:
		return Unknown, "there is no --prometheus to ask"
	}
	samples, err := u.Prometheus.Query(ctx, query)
	switch {
	case err != nil:
		return Unknown, err.Error()
	case len(samples) == 0:
		return Unknown, "no data"
	case len(samples) > 1:
		return Unknown, fmt.Sprintf("%d samples, not one", len(samples))
	case samples[0].Histogram != nil:
		return Unknown, "a histogram, not 1 or 0"
	}
	evidence := fmt.Sprintf("%s is %s", samples[0].Metric, samples[0].Value)
	switch samples[0].Value {
	case 1:
		return Exposed, evidence
	case 0:
		return NotExposed, evidence
	}
	return Unknown, evidence + ", not 1 or 0"
}
