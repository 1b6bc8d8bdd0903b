// Package report writes findings and conditions as text for people and as JSON for programs.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/storage"
)

// Verification is the report of check and serve.
type Verification struct {
	// OK is true exactly on exit 0.
	OK       bool                 `json:"ok"`
	Findings []health.Finding     `json:"findings"`
	Steps    []storage.StepResult `json:"steps"`
	// Settings is filled for --verbose.
	Settings []Setting `json:"settings,omitempty"`
	// Undecided is set when nothing answered in time.
	Undecided bool `json:"-"`
	// Verbose adds the steps to the text.
	Verbose bool `json:"-"`
}

// Setting is one effective value of the registry's config, with any secret hidden.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// JSON writes v as one indented document.
func JSON[T any](w io.Writer, v T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// Write writes the report as JSON or as text.
func (v Verification) Write(w io.Writer, asJSON bool) error {
	if !asJSON {
		_, err := io.WriteString(w, v.Text())
		return err
	}
	// Programs may range over both without a check for null.
	v.Findings = append([]health.Finding{}, v.Findings...)
	v.Steps = append([]storage.StepResult{}, v.Steps...)
	return JSON(w, v)
}

// Text is a few short lines, the cause first.
func (v Verification) Text() string {
	var b strings.Builder
	if v.OK {
		b.WriteString(passed(v.Findings) + "\n")
	}
	for _, f := range v.Findings {
		b.WriteString(Finding(f))
	}
	if v.Undecided {
		b.WriteString("could not tell: this may pass by itself, so try again or raise --startup-timeout\n")
	}
	if v.Verbose {
		v.details(&b)
	}
	return b.String()
}

func passed(findings []health.Finding) string {
	for _, f := range findings {
		switch {
		case f.Impact == health.ImpactPull:
			return "ok to start, but the store is failing"
		case f.Impact == health.ImpactPush:
			return "ok for pulls only"
		case f.Code == health.NotVerified:
			return "ok, as far as the gate can verify"
		}
	}
	return "ok"
}

// Finding is one finding as up to three lines.
func Finding(f health.Finding) string {
	label := "error (nothing works)"
	switch f.Impact {
	case health.ImpactPush:
		label = "error (pushes fail)"
	case health.ImpactNone:
		label = "warning"
	}
	text := fmt.Sprintf("%s: %s: %s\n", label, f.Code, Line(f.Message))
	switch {
	case f.Setting != "" && f.Source != "":
		text += fmt.Sprintf("  setting: %s (%s)\n", Line(f.Setting), Line(f.Source))
	case f.Setting != "":
		text += fmt.Sprintf("  setting: %s\n", Line(f.Setting))
	case f.Source != "":
		text += fmt.Sprintf("  source: %s\n", Line(f.Source))
	}
	if f.Fix != "" {
		text += fmt.Sprintf("  fix: %s\n", Line(f.Fix))
	}
	return text
}

func (v Verification) details(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(v.Settings) > 0 {
		fmt.Fprintln(w, "\nsettings:")
	}
	for _, s := range v.Settings {
		fmt.Fprintf(w, "  %s\t%s\t%s\n", Line(s.Name), Line(s.Value), Line(s.Source))
	}
	if len(v.Steps) > 0 {
		fmt.Fprintln(w, "\nsteps:")
	}
	for _, s := range v.Steps {
		outcome := "ok"
		if !s.OK {
			outcome = "failed"
		}
		fmt.Fprintf(w, "  %s\t%s\t%.1f ms\n", s.Name, outcome, s.Seconds*1000)
	}
	_ = w.Flush()
}

// Line escapes whatever in a user's text could start a line or steer a terminal.
func Line(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
