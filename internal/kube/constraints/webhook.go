package constraints

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/registrygate/registry-gate/internal/kube"
)

// maxTimeoutSeconds is the longest that a webhook may hang before the request as a whole risks its own time-out.
const maxTimeoutSeconds = 15

// webhook is what validating and mutating webhooks have in common.
type webhook struct {
	// configuration is KIND/NAME, as kubectl takes it.
	configuration     string
	name              string
	rules             []admissionv1.RuleWithOperations
	namespaceSelector *metav1.LabelSelector
	objectSelector    *metav1.LabelSelector
	failurePolicy     *admissionv1.FailurePolicyType
	timeoutSeconds    *int32
	// conditional is set when it has matchConditions, which are not evaluated here.
	conditional bool
	// service is nil for a webhook that is called by URL.
	service *admissionv1.ServiceReference
}

func (w webhook) String() string { return fmt.Sprintf("webhook %s of %s", w.name, w.configuration) }

// listWebhooks returns all that it could read, and why not the rest.
func listWebhooks(ctx context.Context, client *kube.Client) ([]webhook, []error) {
	var hooks []webhook
	r := kube.Resource{Group: admissionv1.GroupName, Name: "mutatingwebhookconfigurations"}
	_, mutatingErr := kube.List(ctx, client, r, func(page *admissionv1.MutatingWebhookConfigurationList) {
		for _, c := range page.Items {
			for _, w := range c.Webhooks {
				hooks = append(hooks, webhook{"mutatingwebhookconfiguration/" + c.Name, w.Name, w.Rules, w.NamespaceSelector,
					w.ObjectSelector, w.FailurePolicy, w.TimeoutSeconds, len(w.MatchConditions) > 0, w.ClientConfig.Service})
			}
		}
	})
	r.Name = "validatingwebhookconfigurations"
	_, validatingErr := kube.List(ctx, client, r, func(page *admissionv1.ValidatingWebhookConfigurationList) {
		for _, c := range page.Items {
			for _, w := range c.Webhooks {
				hooks = append(hooks, webhook{"validatingwebhookconfiguration/" + c.Name, w.Name, w.Rules, w.NamespaceSelector,
					w.ObjectSelector, w.FailurePolicy, w.TimeoutSeconds, len(w.MatchConditions) > 0, w.ClientConfig.Service})
			}
		}
	})
	return hooks, []error{mutatingErr, validatingErr}
}

func (w webhook) failsClosed() bool {
	return w.failurePolicy == nil || *w.failurePolicy != admissionv1.Ignore
}

func (w webhook) slow() bool {
	return w.timeoutSeconds != nil && *w.timeoutSeconds > maxTimeoutSeconds
}

// intercepts reports whether the API server would call the webhook for the request, matchConditions aside.
// An error means that the answer depends on labels that could not be read.
//
// matchPolicy makes no difference: each of these resources is served in one version only.
func (w webhook) intercepts(r request) (bool, error) {
	if !slices.ContainsFunc(w.rules, r.matchesRule) {
		return false, nil
	}
	inNamespace, namespaceErr := true, error(nil)
	if r.namespace != "" {
		inNamespace, namespaceErr = selects(w.namespaceSelector, r.namespaceLabels)
		if !inNamespace && namespaceErr == nil {
			return false, nil
		}
	}
	selected, err := selects(w.objectSelector, r.objectLabels)
	if err != nil || !selected {
		return false, err
	}
	return inNamespace, namespaceErr
}

// selects reports whether the selector takes any of the objects. It reads their labels only if it must.
func selects(s *metav1.LabelSelector, source labelSource) (bool, error) {
	if s == nil {
		return true, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil || selector.Empty() {
		// The API server fails the request on a selector that it cannot parse.
		return true, nil //nolint:nilerr // that is a match, not a gap in the evidence
	}
	sets, err := source()
	if slices.ContainsFunc(sets, func(set labels.Set) bool { return selector.Matches(set) }) {
		return true, nil
	}
	return false, err
}

func (r request) matchesRule(rule admissionv1.RuleWithOperations) bool {
	scope := admissionv1.NamespacedScope
	if r.namespace == "" {
		scope = admissionv1.ClusterScope
	}
	return (rule.Scope == nil || fits(*rule.Scope, scope)) &&
		anyFits(rule.Operations, r.operation) &&
		anyFits(rule.APIGroups, r.group) &&
		anyFits(rule.APIVersions, "v1") &&
		slices.ContainsFunc(rule.Resources, r.matchesResource)
}

// matchesResource takes the two halves apart, so "*" spares subresources and "pods/*" also takes plain pods.
func (r request) matchesResource(pattern string) bool {
	wantResource, wantSub, _ := strings.Cut(pattern, "/")
	resource, sub, _ := strings.Cut(r.resource, "/")
	return fits(wantResource, resource) && fits(wantSub, sub)
}

func fits[S ~string](pattern, value S) bool { return pattern == "*" || pattern == value }

func anyFits[S ~string](patterns []S, value S) bool {
	return slices.ContainsFunc(patterns, func(pattern S) bool { return fits(pattern, value) })
}
