package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/registrygate/registry-gate/health"
)

// probeReplies are the answers for one snapshot, made once.
type probeReplies struct {
	snapshot                 *health.Snapshot
	ready, push, debugHealth reply
}

func (s *server) replies() *probeReplies {
	snapshot := s.options.Monitor.Snapshot()
	if p := s.cache.Load(); p != nil && p.snapshot == snapshot {
		return p
	}
	p := &probeReplies{
		snapshot:    snapshot,
		ready:       terse(snapshot.NotReady),
		push:        terse(snapshot.NoPush),
		debugHealth: distributionFormat(snapshot.NotReady),
	}
	s.cache.Store(p)
	return p
}

func (s *server) live(w http.ResponseWriter, _ *http.Request) {
	if s.options.Monitor.Snapshot().Live {
		plainOK.write(w)
		return
	}
	reply{contentType: textType, body: []byte("a check's loop has stopped turning\n")}.write(w)
}

func (s *server) ready(w http.ResponseWriter, r *http.Request) {
	p := s.replies()
	if wantsAll(r) {
		verbose(p.snapshot, p.snapshot.NotReady).write(w)
		return
	}
	p.ready.write(w)
}

func (s *server) readyPush(w http.ResponseWriter, r *http.Request) {
	p := s.replies()
	if wantsAll(r) {
		verbose(p.snapshot, p.snapshot.NoPush).write(w)
		return
	}
	p.push.write(w)
}

func (s *server) debugHealth(w http.ResponseWriter, _ *http.Request) {
	s.replies().debugHealth.write(w)
}

func (s *server) status(w http.ResponseWriter, _ *http.Request) {
	snapshot := s.options.Monitor.Snapshot()
	body, err := json.Marshal(struct {
		Version    string             `json:"version"`
		Registry   string             `json:"registry"`
		Conditions []health.Condition `json:"conditions"`
		Findings   []health.Finding   `json:"findings"`
	}{s.options.Version, s.options.Registry(), snapshot.Conditions, append([]health.Finding{}, snapshot.Findings...)})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	reply{ok: true, contentType: jsonType, body: append(body, '\n')}.write(w)
}

func wantsAll(r *http.Request) bool {
	return r.URL.RawQuery != "" && r.URL.Query().Has("verbose")
}

func terse(reasons []health.Reason) reply {
	if len(reasons) == 0 {
		return plainOK
	}
	var body []byte
	for _, r := range reasons {
		body = appendLine(body, "%s: %s", r.Name, r.Message)
	}
	return reply{contentType: textType, body: body}
}

// verbose marks what fails the route with [-], other findings with [!], and checks that found nothing with [+].
func verbose(snapshot *health.Snapshot, reasons []health.Reason) reply {
	var body []byte
	var listed []string
	for _, r := range reasons {
		body = appendLine(body, "[-] %s: %s", r.Name, r.Message)
		listed = append(listed, r.Name)
	}
	for _, f := range snapshot.Findings {
		if !slices.ContainsFunc(reasons, func(r health.Reason) bool {
			return r.Name == f.Check && strings.Contains(r.Message, f.Message)
		}) {
			body = appendLine(body, "[!] %s: %s: %s (impact: %s)", f.Check, f.Code, f.Message, f.Impact)
		}
		listed = append(listed, f.Check)
	}
	for _, c := range snapshot.Checks {
		if !slices.Contains(listed, c.Name) {
			body = appendLine(body, "[+] %s: ok", c.Name)
			listed = append(listed, c.Name)
		}
	}
	verdict := "ok\n"
	if len(reasons) > 0 {
		verdict = "not ready\n"
	}
	return reply{ok: len(reasons) == 0, contentType: textType, body: append(body, verdict...)}
}

// appendLine keeps text that came from a config or a dependency from forging a line or driving a terminal.
func appendLine(body []byte, format string, args ...any) []byte {
	line := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))
	return append(append(body, line...), '\n')
}

func distributionFormat(reasons []health.Reason) reply {
	failing := make(map[string]string, len(reasons))
	for _, r := range reasons {
		failing[r.Name] = r.Message
	}
	body, _ := json.Marshal(failing) // cannot fail for strings
	return reply{ok: len(reasons) == 0, contentType: jsonType, body: body}
}
