package harness

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Memory is a field of the child's /proc/PID/status, such as VmRSS, in MiB.
func (p *Process) Memory(field string) float64 {
	p.t.Helper()
	_, rest, _ := strings.Cut(p.proc("status"), "\n"+field+":")
	var kib float64
	_, err := fmt.Sscan(rest, &kib)
	Must(p.t, err)
	return kib / 1024
}

// CPU is the processor time that the child has used, in user and kernel mode.
func (p *Process) CPU() time.Duration {
	p.t.Helper()
	const tick = 10 * time.Millisecond
	stat := p.proc("stat")
	var used time.Duration
	for _, field := range strings.Fields(stat[strings.LastIndex(stat, ")"):])[12:14] {
		ticks, err := strconv.Atoi(field)
		Must(p.t, err)
		used += time.Duration(ticks) * tick
	}
	return used
}

func (p *Process) proc(file string) string {
	p.t.Helper()
	if _, err := os.Stat("/proc/self"); err != nil {
		Missing(p.t, "Linux's /proc")
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Pid(), file))
	Must(p.t, err)
	return string(text)
}

// Metric is the value of a series without labels in the gate's /metrics.
func (g *Gate) Metric(name string) float64 {
	g.t.Helper()
	_, page := Get(g.URL + "/metrics")
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	var value float64
	if _, err := fmt.Sscan(rest, &value); err != nil {
		g.t.Fatalf("no metric %s in:\n%s", name, tail(page, 2000))
	}
	return value
}
