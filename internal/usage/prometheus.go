package usage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/promql"
	"github.com/registrygate/registry-gate/internal/running"
)

// replicaUnseen is the reason when a replica that is known to exist cannot be asked.
const replicaUnseen = "ReplicaUnseen"

// source is a set of metrics that shows use: the registry's own, or the front's.
type source struct {
	// requests is a counter whose label route names the API's route. Its series appear on first use.
	requests, route string
	// present is there from the start, and so shows that the metrics work.
	present string
}

var sources = []source{
	{requests: "registry_http_requests_total", route: "handler", present: "registry_http_in_flight_requests"},
	{requests: "registry_gate_front_requests_total", route: "route", present: "registry_gate_front_requests_in_flight"},
}

// FromPrometheus judges use over the last hour. selector holds label matchers that pick the registry, and may be empty.
func FromPrometheus(ctx context.Context, client *promql.Client, selector string) health.Condition {
	if selector = strings.Trim(selector, "{} "); selector != "" {
		selector += ","
	}
	var used, present, lost []string
	for _, s := range sources {
		// This is isUse, as a selector.
		counter := fmt.Sprintf(`%s{%s%s=~"manifest|blob|blob_upload|blob_upload_chunk",code=~"2..|302|304|307",method!~"(?i)options"}`, s.requests, selector, s.route)
		gauge := s.present + "{" + selector + "}"
		// A counter that is new, or that a restart brought back to the same value, has not changed: hence the last two.
		used = append(used, fmt.Sprintf(
			"count(changes(%[1]s[1h]) > 0 or (last_over_time(%[1]s[1h]) unless %[1]s offset 1h) or "+
				"(%[1]s and on (job, instance) changes(process_start_time_seconds[1h]) > 0))", counter))
		present = append(present, "count("+gauge+")")
		lost = append(lost, "count(up{"+selector+"} == 0 and on (job, namespace) last_over_time("+gauge+"[1h]))")
	}
	for _, test := range []struct {
		queries []string
		then    health.Condition
	}{
		{used, inUse(health.True, "TrafficSeen", "Prometheus shows manifest or blob requests in the last hour")},
		{lost, inUse(health.Unknown, replicaUnseen, "Prometheus cannot scrape a target in the registry's job")},
		{present, inUse(health.False, "NoTraffic", "Prometheus scrapes the registry, and what it has of the last hour shows no manifest or blob request")},
	} {
		samples, err := client.Query(ctx, strings.Join(test.queries, " or "))
		if err != nil {
			return inUse(health.Unknown, "QueryFailed", "cannot ask Prometheus: "+err.Error())
		}
		if len(samples) > 0 {
			return test.then
		}
	}
	return inUse(health.Unknown, "NoMetrics", "Prometheus has no current metrics of the registry")
}

// FromGates judges use by the gates at these probe addresses, one for each replica. It is False only if all say so.
func FromGates(ctx context.Context, addresses []string, timeout time.Duration) health.Condition {
	var all []health.Condition
	for i, address := range addresses {
		c, err := running.Condition(ctx, address, health.InUse, timeout)
		if err != nil {
			c.Reason, c.Message = replicaUnseen, err.Error()
		}
		all = append(all, inUse(c.Status, c.Reason, fmt.Sprintf("gate %d of %d: %s", i+1, len(addresses), c.Message)))
	}
	return first(all, health.Unknown)
}

// Combine judges by sources that each see every replica. One that knows nothing gives way to one that saw no use.
func Combine(sources ...health.Condition) health.Condition {
	if len(sources) == 0 {
		return inUse(health.Unknown, "NotWatched", "there is no --running or --prometheus to ask")
	}
	return first(sources, health.False)
}

// first picks the condition that decides: use, else a replica that could hide some, else one with the status next.
func first(conditions []health.Condition, next health.Status) health.Condition {
	rank := func(c health.Condition) int {
		return slices.Index([]bool{c.Status == health.True, c.Reason == replicaUnseen, c.Status == next, true}, true)
	}
	return slices.MinFunc(conditions, func(a, b health.Condition) int { return rank(a) - rank(b) })
}
