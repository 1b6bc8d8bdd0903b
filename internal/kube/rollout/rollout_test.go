package rollout

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

const (
	safe    = "StrategySafe"
	unready = "PassesWithoutReadyPod"
	stops   = "StopsOldPodsFirst"
)

func TestDeploymentRollout(t *testing.T) {
	for spec, want := range map[string]string{
		`{}`:                           safe,
		`{replicas: 0}`:                unready,
		`{paused: true}`:               unready,
		`{strategy: {type: Recreate}}`: stops,
		`{replicas: 1, strategy: {rollingUpdate: {maxUnavailable: 1}}}`:                unready,
		`{replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}}`:   safe,
		`{replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 5}}}`:                unready,
		`{replicas: 3, strategy: {rollingUpdate: {maxUnavailable: 100%}}}`:             unready,
		`{replicas: 3, strategy: {rollingUpdate: {maxUnavailable: 99%}}}`:              safe,
		`{replicas: 1, strategy: {rollingUpdate: {maxUnavailable: 25%, maxSurge: 0}}}`: unready,
	} {
		if got := Deployment(decode[appsv1.DeploymentSpec](t, spec)); got.Reason != want {
			t.Errorf("%s: got %v, want %s", spec, got, want)
		}
	}
}

func TestDaemonSetRollout(t *testing.T) {
	const surge = `{rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}}`
	for _, c := range []struct {
		strategy string
		nodes    int
		want     string
	}{
		{surge, 1, safe},
		{surge, 0, unready},
		{`{}`, 1, unready},
		{`{}`, 3, stops},
		{`{type: OnDelete}`, 3, unready},
		{`{rollingUpdate: {maxUnavailable: 70%}}`, 3, unready},
	} {
		if got := DaemonSet(decode[appsv1.DaemonSetUpdateStrategy](t, c.strategy), c.nodes); got.Reason != c.want {
			t.Errorf("%s on %d nodes: got %v, want %s", c.strategy, c.nodes, got, c.want)
		}
	}
}

func TestStatefulSetRollout(t *testing.T) {
	for spec, want := range map[string]string{
		`{}`:            stops,
		`{replicas: 0}`: unready,
		`{replicas: 2}`: safe,
		`{replicas: 2, updateStrategy: {type: OnDelete}}`:                     unready,
		`{replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}`:      safe,
		`{replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}}}`:      unready,
		`{replicas: 2, updateStrategy: {rollingUpdate: {maxUnavailable: 2}}}`: stops,
	} {
		if got := StatefulSet(decode[appsv1.StatefulSetSpec](t, spec)); got.Reason != want {
			t.Errorf("%s: got %v, want %s", spec, got, want)
		}
	}
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &v); err != nil {
		t.Fatal(err)
	}
	return v
}
