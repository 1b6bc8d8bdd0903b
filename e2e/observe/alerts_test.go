// Package observe tests what people and Prometheus see of the gate.
package observe

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	h "github.com/registrygate/registry-gate/e2e/harness"
)

func TestMain(m *testing.M) { h.RunTests(m) }

func promtool(t *testing.T, c h.Cmd) {
	t.Helper()
	c.Path = h.Tool(t, "promtool")
	if r := h.Run(t, c); r.Exit != 0 {
		t.Errorf("promtool %v:\n%s%s", c.Args, r.Stdout, r.Stderr)
	}
}

func expiringTLS(t *testing.T) string {
	cert := h.NewCert(t, h.CertOptions{NotAfter: time.Now().Add(9 * 24 * time.Hour)})
	return fmt.Sprintf("http:\n  tls:\n    certificate: %s\n    key: %s\n", cert.CertFile, cert.KeyFile)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, h.Cmd{Args: []string{"test", "rules", "testdata/alerts_test.yaml"}})
}

// wantAlerts holds a real scrape still for 20 minutes, so that rules and metrics cannot drift apart unseen.
func wantAlerts(t *testing.T, gate *h.Gate, names ...string) {
	t.Helper()
	_, scrape := h.Get(gate.URL + "/metrics")
	var own, test strings.Builder
	fmt.Fprintf(&test, "rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n", filepath.Join(h.Root(t), "charts/registry-gate/files/alerts.yaml"))
	for line := range strings.Lines(scrape) {
		if strings.Contains(line, "registry_gate_") {
			own.WriteString(line)
		}
		if i := strings.LastIndexByte(line, ' '); strings.HasPrefix(line, "registry_gate_") {
			fmt.Fprintf(&test, "  - {series: %q, values: %s+0x20}\n", line[:i], strings.TrimSpace(line[i:]))
		}
	}
	test.WriteString("  promql_expr_test:\n  - eval_time: 20m\n    expr: count by (alertname) (ALERTS)\n    exp_samples:\n")
	for _, name := range names {
		fmt.Fprintf(&test, "    - {labels: '{alertname=%q}', value: 1}\n", name)
	}
	promtool(t, h.Cmd{Args: []string{"check", "metrics"}, Stdin: strings.NewReader(own.String())})
	promtool(t, h.Cmd{Args: []string{"test", "rules", h.File(t, "test.yaml", test.String())}})
}

func TestAlertsFireOnTheGatesOwnMetrics(t *testing.T) {
	t.Parallel()
	root, down := h.TempDir(t), filepath.Join(h.TempDir(t), "down")
	config := h.Config(t, h.FilesystemStorage(root), expiringTLS(t), fmt.Sprintf("health: {file: [{file: %s, interval: 50ms}]}\n", down))
	gate := h.Serve(t, h.Cmd{Args: []string{config}}).WaitReady()
	wantAlerts(t, gate, "RegistryCertificateExpiring")

	h.Must(t, os.WriteFile(down, nil, 0o600))
	gate.WaitStatus("/ready", http.StatusServiceUnavailable)
	wantAlerts(t, gate, "RegistryCertificateExpiring", "RegistryPullsFailing")
}

func TestOnlyThePushAlertFiresWhenWritesAreRefused(t *testing.T) {
	t.Parallel()
	gcs := h.StartGCS(t)
	proxy := h.NewProxy(t, gcs.URL)
	config := h.Config(t, gcs.Storage(gcs.Bucket(t)))
	gate := h.Serve(t, h.Cmd{Args: []string{"--push-interval", "200ms", config}, Env: gcs.Env(t, proxy.URL)}).WaitReady()
	wantAlerts(t, gate)

	proxy.Inject(h.Writes, h.GCSError(http.StatusForbidden, "forbidden", "no storage.objects.create"))
	gate.WaitStatus("/ready/push", http.StatusServiceUnavailable)
	wantAlerts(t, gate, "RegistryPushesFailing")
}
