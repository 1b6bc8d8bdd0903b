// Package rollout judges whether a workload's update strategy lets Helm catch a bad upgrade without an outage.
//
// The arithmetic is that of Helm's readiness check (Helm 3, and Helm 4 with --wait=legacy), which
// is content with the wanted number of pods less maxUnavailable.
package rollout

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/registrygate/registry-gate/health"
)

// Verdict is the RolloutSafe condition without its type and times.
type Verdict struct {
	Status          health.Status
	Reason, Message string
}

const surgeRemedy = "set maxUnavailable: 0 and maxSurge: 1"

func safeRollout(format string, args ...any) Verdict {
	return Verdict{health.True, "StrategySafe", fmt.Sprintf(format, args...)}
}

func passesUnready(format string, args ...any) Verdict {
	return Verdict{health.False, "PassesWithoutReadyPod", fmt.Sprintf(format, args...)}
}

func stopsFirst(format string, args ...any) Verdict {
	return Verdict{health.False, "StopsOldPodsFirst", fmt.Sprintf(format, args...)}
}

// Deployment judges a Deployment.
func Deployment(spec appsv1.DeploymentSpec) Verdict {
	replicas := orOne(spec.Replicas)
	switch {
	case spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return stopsFirst("the strategy Recreate stops every old pod before a new one starts; use RollingUpdate and %s", surgeRemedy)
	case replicas == 0:
		return passesUnready("with no replicas, Helm passes any upgrade; set replicas to 1 or more")
	case spec.Paused:
		return passesUnready("the rollout is paused, so Helm passes an upgrade that starts no pod; run kubectl rollout resume")
	}
	var update appsv1.RollingUpdateDeployment
	if spec.Strategy.RollingUpdate != nil {
		update = *spec.Strategy.RollingUpdate
	}
	quarter := intstr.FromString("25%")
	unavailable := scaled(update.MaxUnavailable, quarter, replicas, false)
	if unavailable == 0 && scaled(update.MaxSurge, quarter, replicas, true) == 0 {
		unavailable = 1 // as the controller has it, so that the rollout can move
	}
	if unavailable >= replicas {
		return passesUnready("maxUnavailable comes to %d with replicas: %d, so Helm passes with no pod ready; %s", unavailable, replicas, surgeRemedy)
	}
	return safeRollout("a rollout keeps %d of %d pods ready, and Helm waits for as many new ones", replicas-unavailable, replicas)
}

// DaemonSet judges a DaemonSet that runs on so many nodes.
func DaemonSet(strategy appsv1.DaemonSetUpdateStrategy, nodes int) Verdict {
	if strategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return passesUnready("with the strategy OnDelete, Helm passes an upgrade that starts no pod; use RollingUpdate and %s", surgeRemedy)
	}
	if nodes == 0 {
		return passesUnready("it runs on no node, so Helm passes any upgrade; check its node selector and tolerations")
	}
	var update appsv1.RollingUpdateDaemonSet
	if strategy.RollingUpdate != nil {
		update = *strategy.RollingUpdate
	}
	if unavailable := scaled(update.MaxUnavailable, intstr.FromInt32(1), nodes, true); unavailable >= nodes {
		return passesUnready("maxUnavailable comes to %d of %d nodes, so Helm passes with no pod ready; %s", unavailable, nodes, surgeRemedy)
	}
	if scaled(update.MaxSurge, intstr.FromInt32(0), nodes, true) == 0 {
		return stopsFirst("without maxSurge, each node's pod stops before its new one starts; %s (a hostPort rules that out)", surgeRemedy)
	}
	return safeRollout("each node keeps its old pod until the new one is ready")
}

// StatefulSet judges a StatefulSet.
func StatefulSet(spec appsv1.StatefulSetSpec) Verdict {
	replicas := orOne(spec.Replicas)
	var update appsv1.RollingUpdateStatefulSetStrategy
	if spec.UpdateStrategy.RollingUpdate != nil {
		update = *spec.UpdateStrategy.RollingUpdate
	}
	unavailable := max(1, scaled(update.MaxUnavailable, intstr.FromInt32(1), replicas, false))
	switch {
	case spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return passesUnready("with the strategy OnDelete, Helm passes an upgrade that starts no pod; use RollingUpdate")
	case replicas == 0:
		return passesUnready("with no replicas, Helm passes any upgrade; set replicas to 2 or more")
	case update.Partition != nil && int(*update.Partition) >= replicas:
		return passesUnready("partition: %d spares every pod, so Helm passes an upgrade that starts none; lower it", *update.Partition)
	case unavailable >= replicas:
		return stopsFirst("a StatefulSet stops a pod before it replaces it, here %d of %d at once; run at least %d replicas, or use a Deployment", replicas, replicas, unavailable+1)
	}
	return safeRollout("a rollout keeps %d of %d pods ready, and Helm waits for all", replicas-unavailable, replicas)
}

func orOne(replicas *int32) int {
	if replicas == nil {
		return 1
	}
	return int(*replicas)
}

// scaled turns a number or a percentage into a number of pods.
func scaled(value *intstr.IntOrString, fallback intstr.IntOrString, total int, roundUp bool) int {
	n, err := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, fallback), total, roundUp)
	if err != nil {
		return total // the API server admits no such value; Helm would assume the same
	}
	return n
}
