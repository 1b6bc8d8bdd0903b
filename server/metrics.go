package server

import (
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/registrygate/registry-gate/health"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("registry_gate_"+name, help, labels, nil)
}

// Every label's value comes from the config or from a fixed list, so no client can add a series.
var (
	buildInfo     = describe("build_info", "Always 1.", "version", "goversion", "registry")
	readyMetric   = describe("ready", "1 if /ready answers 200.")
	conditionInfo = describe("condition", "1 for the status that a condition has, 0 for the other two.", "type", "status")
	findingInfo   = describe("finding", "1 for each current finding.", "check", "code", "impact")
	checkPassing  = describe("check_passing", "1 if a check has a fresh result with nothing worse than a warning.", "check", "impact")
	checkDuration = describe("check_duration_seconds", "How long a check's latest run took.", "check", "impact")
	checkSuccess  = describe("check_last_success_timestamp_seconds", "When a check last passed; 0 if never.", "check", "impact")
)

// collector reads a snapshot at each scrape, so a finding's series ends when the finding does.
type collector struct{ options Options }

func (collector) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{buildInfo, readyMetric, conditionInfo, findingInfo, checkPassing, checkDuration, checkSuccess} {
		ch <- d
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	type series struct {
		desc   *prometheus.Desc
		labels string
	}
	sent := map[series]bool{}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		for i, label := range labels {
			labels[i] = strings.ToValidUTF8(label, "?")
		}
		if key := (series{d, strings.Join(labels, "\xff")}); !sent[key] {
			sent[key] = true
			ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
		}
	}

	s := c.options.Monitor.Snapshot()
	gauge(buildInfo, 1, c.options.Version, runtime.Version(), c.options.Registry())
	gauge(readyMetric, oneIf(len(s.NotReady) == 0))
	for _, condition := range s.Conditions {
		for _, status := range []health.Status{health.True, health.False, health.Unknown} {
			gauge(conditionInfo, oneIf(condition.Status == status), condition.Type, string(status))
		}
	}
	for _, f := range s.Findings {
		gauge(findingInfo, 1, f.Check, string(f.Code), string(f.Impact))
	}
	// In proxy mode a store's two probes share their labels. One that fails must be the one shown.
	for _, check := range slices.Concat(slices.DeleteFunc(slices.Clone(s.Checks), passes), s.Checks) {
		gauge(checkPassing, oneIf(passes(check)), check.Name, string(check.Impact))
		gauge(checkDuration, check.Duration.Seconds(), check.Name, string(check.Impact))
		gauge(checkSuccess, max(0, float64(check.LastSuccess.UnixMilli())/1000), check.Name, string(check.Impact))
	}
}

func passes(c health.CheckStatus) bool {
	return health.Worst(c.Findings) == health.ImpactNone
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
