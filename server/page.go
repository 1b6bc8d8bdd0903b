package server

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page and its style
	"encoding/base64"
	"html/template"
	"net/http"
	"slices"
	"time"

	"github.com/registrygate/registry-gate/health"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"when":          func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"took":          func(d time.Duration) time.Duration { return d.Round(10 * time.Microsecond) },
		"worst":         health.Worst,
		"conditionTone": conditionTone,
		"changeTone":    changeTone,
		"impactTone":    impactTone,
	}).Parse(pageHTML))

	// pagePolicy allows the page's own style sheet and nothing else, should escaping ever fail.
	pagePolicy = func() string {
		sum := sha256.Sum256([]byte(pageCSS))
		return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
			"'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
	}()
)

// tone is a class of the style sheet.
type tone string

const (
	good    tone = "good"
	caution tone = "caution"
	bad     tone = "bad"
	neutral tone = "neutral"
)

type pageData struct {
	*health.Snapshot
	Style             template.CSS
	Version, Registry string
	Now               time.Time
	Verdict, Summary  string
	Tone              tone
	Newest            []health.Change
}

func (s *server) page(w http.ResponseWriter, _ *http.Request) {
	snapshot := s.options.Monitor.Snapshot()
	data := pageData{
		Snapshot: snapshot, Style: template.CSS(pageCSS), Version: s.options.Version, Registry: s.options.Registry(),
		Now: time.Now(), Newest: slices.Clone(snapshot.Changes),
	}
	slices.Reverse(data.Newest)
	data.Verdict, data.Summary, data.Tone = verdict(snapshot)

	var body bytes.Buffer
	if err := pageTemplate.Execute(&body, data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Security-Policy", pagePolicy)
	reply{ok: len(snapshot.NotReady) == 0, contentType: htmlType, body: body.Bytes()}.write(w)
}

func verdict(s *health.Snapshot) (headline, summary string, t tone) {
	worst := health.Worst(s.Findings)
	switch {
	case len(s.NotReady) > 0 && worst == health.ImpactPull:
		return "Not ready", "This replica should get no traffic.", bad
	case len(s.NotReady) > 0:
		return "Not ready", "This replica should get no traffic.", caution
	case worst == health.ImpactPull:
		return "Ready, but pulls are failing", "The gate is set to stay ready through this fault.", bad
	case worst == health.ImpactPush:
		return "Ready for pulls only", "Pushes are failing.", caution
	case len(s.NoPush) > 0:
		return "Ready", "Pulls work. The registry is set up to take no pushes.", good
	default:
		return "Ready", "Pulls and pushes work.", good
	}
}

func impactTone(i health.Impact) tone {
	if i == health.ImpactNone {
		return caution
	}
	return bad
}

func conditionTone(c health.Condition) tone {
	switch {
	case c.Type == health.Draining && c.Status == health.True:
		return caution
	case c.Type == health.Draining, c.Type == health.HoldsImages, c.Type == health.InUse, c.Reason == "ReadOnly":
		return neutral
	case c.Status == health.True:
		return good
	case c.Status == health.False:
		return bad
	default:
		return caution
	}
}

func changeTone(c health.Change) tone {
	switch c.State {
	case "passing", "ready":
		return good
	case "failing", "not ready":
		return bad
	case "warning":
		return caution
	default:
		return neutral
	}
}
