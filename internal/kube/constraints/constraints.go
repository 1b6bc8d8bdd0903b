// Package constraints advises on what would break a registry's rollout or stop its pods from coming back.
// It only reads from the cluster.
package constraints

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/kube"
	"github.com/registrygate/registry-gate/internal/storehttp"
)

// verdict is a condition without its type and times. Its message has a line for each thing found.
type verdict struct {
	status          health.Status
	reason, message string
}

// Evaluate returns the conditions MaintenancePreconditionsSatisfied and RolloutSafe. What cannot be
// read makes them Unknown, with the cause.
func Evaluate(ctx context.Context, cluster kube.Options, o Options) []health.Condition {
	client, err := kube.NewClient(cluster)
	if err != nil {
		v := verdict{health.Unknown, "NoClusterAccess", cause(err)}
		return conditions(v, v)
	}
	w, err := getWorkload(ctx, client, cmp.Or(o.Namespace, client.Namespace()), o.Workload)
	if err != nil {
		return conditions(unknown(err), unknown(err))
	}
	rollout := verdict{w.rollout.Status, w.rollout.Reason, w.String() + ": " + w.rollout.Message}
	return conditions(maintenance(ctx, client, w, o), rollout)
}

// Pending returns the conditions as they stand before the first evaluation.
func Pending() []health.Condition {
	v := verdict{health.Unknown, "NotEvaluated", "the cluster has not been read yet"}
	return conditions(v, v)
}

func conditions(maintenance, rollout verdict) []health.Condition {
	now := time.Now().UTC().Truncate(time.Second)
	condition := func(kind string, v verdict) health.Condition {
		return health.Condition{Type: kind, Status: v.status, Reason: v.reason, Message: v.message, LastTransitionTime: now, LastUpdateTime: now}
	}
	return []health.Condition{
		condition(health.MaintenancePreconditionsSatisfied, maintenance),
		condition(health.RolloutSafe, rollout),
	}
}

// unknown takes its reason from the first error.
func unknown(errs ...error) verdict {
	var lines []string
	for _, err := range errs {
		lines = append(lines, cause(err))
	}
	reason := "APIError"
	switch err := errs[0]; {
	case apierrors.IsForbidden(err):
		reason = "Forbidden"
	case apierrors.IsUnauthorized(err):
		reason = "Unauthorized"
	case apierrors.IsNotFound(err):
		reason = "NotFound"
	case kube.Unreachable(err):
		reason = "APIUnreachable"
	}
	return verdict{health.Unknown, reason, strings.Join(slices.Compact(lines), "\n")}
}

func cause(err error) string { return storehttp.Clean(err.Error()) }
