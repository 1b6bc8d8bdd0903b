package risks

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

// replica is a real registry with its metrics on.
type replica struct {
	*h.Registry
	config, metrics string
}

func startReplica(t *testing.T) *replica {
	r := &replica{metrics: h.FreeAddr(t)}
	r.config = h.Config(t, h.FilesystemStorage(h.TempDir(t)), "http:\n  debug: {addr: '"+r.metrics+"', prometheus: {enabled: true}}\n")
	r.Registry = h.StartRegistry(t, h.V31, h.Cmd{Args: []string{r.config}})
	return r
}

func job(name, target, labels string) string {
	return fmt.Sprintf("- job_name: %s\n  static_configs: [{targets: ['%s'], labels: {%s}}]\n", name, target, labels)
}

func startPrometheus(t *testing.T, jobs ...string) *h.Server {
	return h.StartPrometheus(t, "global: {scrape_interval: 1s}\nscrape_configs:\n"+strings.Join(jobs, ""))
}

func awaitSample(t *testing.T, prometheus *h.Server, query string) {
	t.Helper()
	h.Eventually(t, query, func() bool {
		_, body := h.Get(prometheus.URL + "/api/v1/query?query=" + url.QueryEscape(query))
		return strings.Contains(body, `"value"`)
	})
}

func rule(t *testing.T, rules string) string {
	return h.File(t, "trap.yaml", "to: 3.1.1\nfrom: ^2[.]8[.]\nname: Trap\nmatchingRules:\n"+rules)
}

// onAzureAndUsed has the shape of OpenShift's Azure risk: a product of two factors, each 0 only on evidence.
const onAzureAndUsed = `- type: PromQL
  promql:
    promql: |
      topk(1, group by (provider) (up{job="JOB", provider="azure"}) or 0 * group by (provider) (up{job="JOB"}))
      * on () group_left ()
      topk(1,
        group(max_over_time(registry_http_requests_total{job="JOB", handler="manifest", code="200"}[1h]))
        or 0 * group(max_over_time(registry_http_in_flight_requests{job="JOB"}[1h])))
`

func TestAgainstARealPrometheus(t *testing.T) {
	t.Parallel()
	pulled, probed, restarted, lost := startReplica(t), startReplica(t), startReplica(t), startReplica(t)
	frontAddr := h.FreeAddr(t)
	gate := h.Serve(t, h.Cmd{Args: []string{lost.config, "--upstream", lost.URL, "--front", frontAddr}}).WaitReady()
	prometheus := startPrometheus(t,
		job("pulled", pulled.metrics, "provider: azure"), job("elsewhere", pulled.metrics, "provider: aws"),
		job("probed", probed.metrics, "provider: azure"), job("restarted", restarted.metrics, ""),
		job("unscraped", h.FreeAddr(t), "provider: azure"), job("gate", gate.Addr, ""),
		job("half", probed.metrics, "")+job("half2", h.FreeAddr(t), "job: half"),
		job("pair", probed.metrics, "")+job("pair2", lost.metrics, "job: pair"))
	inUse := rule(t, "- type: InUse\n")
	use := func(job, want string, exit int, verdict string) {
		t.Helper()
		got := risks(t, nil, "--rules", inUse, "--prometheus", prometheus.URL, "--prometheus-selector", `job="`+job+`"`)
		if got.want(t, exit, "Trap="+verdict); got.InUse != want {
			t.Errorf("%s: in use is %s, want %s", job, got.InUse, want)
		}
	}

	image := h.Image(1000)
	for _, r := range []*replica{pulled, restarted} {
		h.Must(t, h.Push(t.Context(), r.Addr+"/app:v1", image))
		h.Must(t, h.Pull(t.Context(), r.Addr+"/app:v1", image))
	}
	h.Get(probed.URL + "/v2/")
	h.Get(probed.URL + "/v2/app/manifests/absent")
	awaitSample(t, prometheus, `count(registry_http_requests_total{handler="manifest", method="get"}) >= 5 and on () count(up) == 10`)
	awaitSample(t, prometheus, `count(up == 1) == 8`)

	use("pulled", "True", 1, "exposed")
	use("probed", "False", 0, "not_exposed")
	use("unscraped", "Unknown", 3, "unknown")
	use("no such job", "Unknown", 3, "unknown")
	use("pair", "False", 0, "not_exposed")
	use("gate", "False", 0, "not_exposed")
	use("half", "Unknown", 3, "unknown")
	risks(t, nil, "--rules", inUse, "--prometheus", prometheus.URL, "--prometheus-selector", `job="probed"`, "--running", "http://"+h.FreeAddr(t)).
		want(t, 3, "Trap=unknown")

	for job, want := range map[string]struct {
		exit              int
		verdict, evidence string
	}{
		"pulled": {1, "exposed", `{provider="azure"} is 1`}, "elsewhere": {0, "not_exposed", `{provider="aws"} is 0`},
		"probed": {0, "not_exposed", `{provider="azure"} is 0`}, "unscraped": {3, "unknown", "no data"},
	} {
		got := risks(t, nil, "--prometheus", prometheus.URL, "--rules", rule(t, strings.ReplaceAll(onAzureAndUsed, "JOB", job)))
		if evidence := got.want(t, want.exit, "Trap="+want.verdict).Risks[0].Evidence; !strings.Contains(evidence, want.evidence) {
			t.Errorf("%s: the evidence is %q", job, evidence)
		}
	}

	restarted.Kill()
	h.StartRegistry(t, h.V31, h.Cmd{Args: []string{restarted.config}})
	awaitSample(t, prometheus, `up{job="restarted"} == 1 unless on (job) registry_http_requests_total{handler="manifest"}`)
	use("restarted", "True", 1, "exposed")

	// One idle replica says nothing of another that cannot be seen.
	lost.Kill()
	awaitSample(t, prometheus, `up{job="pair"} == 0`)
	use("pair", "Unknown", 3, "unknown")

	h.StartRegistry(t, h.V31, h.Cmd{Args: []string{lost.config}, Env: []string{"REGISTRY_HTTP_ADDR=" + lost.Addr}})
	h.Must(t, h.Push(t.Context(), frontAddr+"/app:v1", image))
	awaitSample(t, prometheus, `registry_gate_front_requests_total{route="manifest", code="201"}`)
	use("gate", "True", 1, "exposed")
}

func TestUseFromTheRunningGates(t *testing.T) {
	t.Parallel()
	registry, inUse := startReplica(t), rule(t, "- type: InUse\n")
	start := func(window, until string, use bool) string {
		front := h.FreeAddr(t)
		gate := h.Serve(t, h.Cmd{Args: []string{registry.config, "--upstream", registry.URL, "--front", front, "--usage-window", window}}).WaitReady()
		if use {
			h.Must(t, h.Push(t.Context(), front+"/app:v1", h.Image(1000)))
		}
		gate.Await("InUse "+until, func() bool { return gate.Status().Condition("InUse").Status == until })
		return gate.URL
	}
	idle, young, busy, gone := start("1s", "False", false), start("1h", "Unknown", false), start("1h", "True", true), "http://"+h.FreeAddr(t)
	risks(t, nil, "--rules", inUse, "--running", idle, "--running", idle).want(t, 0, "Trap=not_exposed")
	risks(t, nil, "--rules", inUse, "--running", young, "--running", idle).want(t, 3, "Trap=unknown")
	risks(t, nil, "--rules", inUse, "--running", idle, "--running", gone).want(t, 3, "Trap=unknown")
	risks(t, nil, "--rules", inUse, "--running", gone, "--running", busy, "--running", idle).want(t, 1, "Trap=exposed")
}

func TestManyFilesBehindTLSAndAToken(t *testing.T) {
	t.Parallel()
	const token = "e2e-prometheus-token"
	proxy := h.NewTLSProxy(t, startPrometheus(t, job("none", h.FreeAddr(t), "")).URL, h.NewCert(t, h.CertOptions{}))
	proxy.Inject(func(r *http.Request) bool { return r.Header.Get("Authorization") != "Bearer "+token }, h.Reply(http.StatusUnauthorized, "text/plain", "no"))
	const files, distinct, aboutUse = 2000, 20, 3
	dir := h.TempDir(t)
	for i := range files {
		text := fmt.Sprintf("to: 3.1.1\nfrom: ^2[.]8[.](3|%d)[+].*$\nname: Risk%d\nmessage: What goes wrong.\nmatchingRules:\n"+
			"- type: PromQL\n  promql: {promql: 'vector(%d * 0)'}\n", i, i, i%distinct)
		h.Must(t, os.WriteFile(fmt.Sprintf("%s/%d.yaml", dir, i), []byte(text), 0o644))
	}
	ask, trust := []string{"--rules", dir, "--prometheus", proxy.URL}, []string{"--prometheus-ca", h.CAFile(t)}

	got := risks(t, nil, append(append(ask, trust...), "--prometheus-token-file", h.File(t, "token", token+"\n"))...)
	if got.Exit != 0 || len(got.Risks) != files || proxy.Count() != distinct+aboutUse || strings.Contains(got.Stdout+got.Stderr, token) {
		t.Errorf("exit %d, %d risks, %d queries: %s", got.Exit, len(got.Risks), proxy.Count(), got.Stderr)
	}
	t.Logf("%d files took %s, Prometheus' time included", files, got.Took)

	if got := risks(t, nil, append(ask, trust...)...); got.Exit != 3 || !strings.Contains(got.Risks[0].Evidence, "401") {
		t.Errorf("without the token: exit %d, %+v", got.Exit, got.Risks[0])
	}
}
