package harness

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

// Finding is one entry of the gate's report.
type Finding struct {
	Check, Code, Impact, Message, Setting, Source, Fix string
}

// Findings are the findings of one report.
type Findings []Finding

// Find returns the first finding with this code.
func (fs Findings) Find(code string) (Finding, bool) {
	i := slices.IndexFunc(fs, func(f Finding) bool { return f.Code == code })
	if i < 0 {
		return Finding{}, false
	}
	return fs[i], true
}

// Failures leaves out the warnings.
func (fs Findings) Failures() Findings {
	return slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return f.Impact == "none" })
}

// Impact is the worst impact: pull, push or none.
func (fs Findings) Impact() string {
	worst := "none"
	for _, f := range fs.Failures() {
		if worst != "pull" {
			worst = f.Impact
		}
	}
	return worst
}

// Report is the outcome of `check`.
type Report struct {
	Result   `json:"-"`
	OK       bool
	Findings Findings
	Steps    []struct {
		Name    string
		OK      bool
		Seconds float64
	}
}

// RunGate runs the gate with c's arguments and waits for it.
func RunGate(t T, c Cmd) Result {
	t.Helper()
	c.Path = GateBinary(t)
	return Run(t, c)
}

// Check runs `check --output json` followed by c's arguments.
func Check(t T, c Cmd) Report {
	t.Helper()
	c.Args = append([]string{"check", "--output", "json"}, c.Args...)
	report := Report{Result: RunGate(t, c)}
	if err := json.Unmarshal([]byte(report.Stdout), &report); err != nil {
		t.Fatalf("check exited %d without a JSON report: %v", report.Exit, err)
	}
	if report.Findings == nil || report.OK != (report.Exit == 0) {
		t.Fatalf("check exited %d with ok=%v and findings=%#v", report.Exit, report.OK, report.Findings)
	}
	return report
}

// Gate is a running `serve`.
type Gate struct {
	*Process
	Addr, URL string // of the probe port
}

// Serve starts `serve --listen ADDR` followed by c's arguments, and returns at once.
func Serve(t T, c Cmd) *Gate {
	t.Helper()
	addr := FreeAddr(t)
	c.Path, c.Args = GateBinary(t), append([]string{"serve", "--listen", addr}, c.Args...)
	return &Gate{Process: Start(t, c), Addr: addr, URL: "http://" + addr}
}

// WaitStatus waits until path answers with status, and returns how long that took.
func (g *Gate) WaitStatus(path string, status int) time.Duration {
	g.t.Helper()
	return g.Await(path+" to answer "+http.StatusText(status), func() bool { return Status(g.URL+path) == status })
}

// WaitReady waits until /ready answers 200.
func (g *Gate) WaitReady() *Gate {
	g.t.Helper()
	g.WaitStatus("/ready", http.StatusOK)
	return g
}

// Condition is one condition of /status.
type Condition struct {
	Type, Status, Reason, Message      string
	LastTransitionTime, LastUpdateTime time.Time
}

// GateStatus is the body of /status.
type GateStatus struct {
	Version, Registry string
	Conditions        []Condition
	Findings          Findings
}

// Condition returns the condition of this type, or the zero value.
func (s GateStatus) Condition(kind string) Condition {
	for _, c := range s.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

// Status reads /status.
func (g *Gate) Status() GateStatus {
	g.t.Helper()
	var status GateStatus
	if code, body := Get(g.URL + "/status"); code != http.StatusOK || json.Unmarshal([]byte(body), &status) != nil {
		g.t.Fatalf("/status answered %d: %s", code, body)
	}
	return status
}
