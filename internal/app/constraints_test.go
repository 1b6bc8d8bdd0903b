package app

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/kube/constraints"
	"github.com/registrygate/registry-gate/internal/kube/kubetest"
)

var registryWorkload = constraints.Options{Workload: "deployment/registry"}

func registryDeployment(strategy appsv1.DeploymentStrategyType) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "registry"},
		Spec:       appsv1.DeploymentSpec{Strategy: appsv1.DeploymentStrategy{Type: strategy}},
	}
}

func TestConstraintsExitStatus(t *testing.T) {
	for _, c := range []struct {
		strategy  appsv1.DeploymentStrategyType
		forbidden string
		want      string
		strict    int
	}{
		{"RollingUpdate", "", "True True", 0},
		{"Recreate", "", "True False", ExitNo},
		{"RollingUpdate", "pods", "Unknown True", ExitUnknown},
		{"Recreate", "pods", "Unknown False", ExitNo},
	} {
		api := kubetest.Start(t, registryDeployment(c.strategy))
		api.Intercept(func(r kubetest.Request) int {
			if r.Resource == c.forbidden {
				return http.StatusForbidden
			}
			return 0
		})
		for strict, want := range map[bool]int{false: 0, true: c.strict} {
			var out strings.Builder
			o := ConstraintsOptions{Cluster: api.Options, Registry: registryWorkload, Strict: strict, JSON: true}
			status, _ := Status(Constraints(t.Context(), Env{Stdout: &out, Log: logrus.New()}, o))
			var printed struct{ Conditions [2]health.Condition }
			if err := json.Unmarshal([]byte(out.String()), &printed); err != nil {
				t.Fatal(err)
			}
			if got := string(printed.Conditions[0].Status + " " + printed.Conditions[1].Status); got != c.want || status != want {
				t.Errorf("%+v, strict %t: exit %d with %s", c, strict, status, &out)
			}
		}
	}
}

func TestConstraintsText(t *testing.T) {
	api := kubetest.Start(t, registryDeployment("Recreate"))
	var out strings.Builder
	if err := Constraints(t.Context(), Env{Stdout: &out, Log: logrus.New()}, ConstraintsOptions{Cluster: api.Options, Registry: registryWorkload}); err != nil {
		t.Fatal(err)
	}
	const want = `MaintenancePreconditionsSatisfied: True (NoProblematicWebhooks)
  no admission webhook can stop the pods of deployment/registry from being recreated; without --registry-host, images were not checked for a deadlock
RolloutSafe: False (StopsOldPodsFirst)
  deployment/registry: the strategy Recreate stops every old pod before a new one starts; use RollingUpdate and set maxUnavailable: 0 and maxSurge: 1
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestConstraintsUsage(t *testing.T) {
	for want, o := range map[string]constraints.Options{
		"--workload is required":           {},
		`--workload "registry" must be`:    {Workload: "registry"},
		`--workload "ds/../x" must be`:     {Workload: "ds/../x"},
		`--workload "pod/a": the kind`:     {Workload: "pod/a"},
		`--workload "ds.x.io/a": the kind`: {Workload: "ds.x.io/a"},
		`--namespace "A" is no`:            {Workload: "ds/a", Namespace: "A"},
		"--registry-host takes HOST":       {Workload: "ds/a", RegistryHosts: []string{"https://example.com"}},
		"--registry-host takes HOST or":    {Workload: "ds/a", RegistryHosts: []string{""}},
	} {
		status, message := Status(Constraints(t.Context(), Env{}, ConstraintsOptions{Registry: o}))
		if status != ExitUsage || !strings.HasPrefix(message, want) {
			t.Errorf("got %d %q, want %q", status, message, want)
		}
	}
}

func TestServedConstraintsAreRefreshed(t *testing.T) {
	api := kubetest.Start(t, registryDeployment("RollingUpdate"))
	o := ServedConstraints{Enabled: true, Cluster: api.Options, Registry: registryWorkload, Interval: time.Millisecond}
	reasons := make(chan string)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		o.refresh(t.Context(), Env{Log: logrus.New()}, func(c health.Condition) {
			if c.Type == health.RolloutSafe {
				select {
				case reasons <- c.Reason:
				case <-t.Context().Done():
				}
			}
		})
	})
	// One evaluation may already have been under way at the change.
	next := func(want string) {
		t.Helper()
		if got := <-reasons; got != want {
			if got = <-reasons; got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	}
	next("NotEvaluated")
	next("StrategySafe")
	api.Put(registryDeployment("Recreate"))
	next("StopsOldPodsFirst")
	api.Stop()
	next("APIUnreachable")
}
