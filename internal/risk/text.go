package risk

import (
	"fmt"
	"strings"

	"github.com/registrygate/registry-gate/internal/report"
)

// Text is the report for people, the worst first.
func (r Report) Text() string {
	var b strings.Builder
	line := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&b, "  %s%s\n", label, report.Line(strings.Join(strings.Fields(text), " ")))
		}
	}
	for _, risk := range r.Risks {
		accepted := ""
		if risk.Accepted {
			accepted = " (accepted)"
		}
		fmt.Fprintf(&b, "%s: %s%s\n", risk.Verdict, report.Line(risk.Name), accepted)
		line("", risk.Message)
		line("evidence: ", risk.Evidence)
		line("fixed in: ", risk.FixedIn)
		line("see: ", risk.URL)
	}
	if len(r.Risks) == 0 {
		b.WriteString("no rule is about this update\n")
	}
	fmt.Fprintf(&b, "in use: %s (%s)\n", r.InUse, report.Line(r.InUseEvidence))
	return b.String()
}
