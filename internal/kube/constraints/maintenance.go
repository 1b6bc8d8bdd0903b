package constraints

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/kube"
)

// evidence is what has been found against maintenance.
type evidence struct {
	deadlocks, offenders []string
	// gaps are the reads that failed.
	gaps []error
}

func (e *evidence) missed(errs ...error) {
	for _, err := range errs {
		if err != nil && !slices.ContainsFunc(e.gaps, func(gap error) bool { return gap.Error() == err.Error() }) {
			e.gaps = append(e.gaps, err)
		}
	}
}

// maintenance says whether the registry's pods could come back once they are down.
func maintenance(ctx context.Context, client *kube.Client, w *workload, o Options) verdict {
	var e evidence
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return unknown(err)
	}
	pods, err := listPods(ctx, client, w.meta.Namespace, selector)
	e.missed(err)
	// The pods count as well as the template, because a mutating webhook may rewrite images.
	registry := hosts(o.RegistryHosts)
	if image := registry.imageIn(append([]corev1.PodSpec{w.template.Spec}, specsOf(pods)...)); image != "" {
		e.deadlocks = append(e.deadlocks, fmt.Sprintf(
			"the pods of %s pull %s from this registry, so once they are down nothing can bring them back; pull it from another registry", w, image))
	}

	requests := registryRequests(inNamespace(ctx, client, w.meta.Namespace), w, pods)
	if o.System {
		requests = append(requests, systemRequests(ctx, client)...)
	}
	hooks, errs := listWebhooks(ctx, client)
	e.missed(errs...)
	for _, hook := range hooks {
		hit := e.intercepted(hook, requests)
		if len(hit) == 0 {
			continue
		}
		var image string
		if hook.service != nil && len(registry) > 0 {
			specs, err := backendOf(ctx, client, hook.service)
			e.missed(err)
			image = registry.imageIn(specs)
		}
		if image == "" {
			e.offenders = append(e.offenders, fmt.Sprintf("%s; %s", offence(hook, hit), remedy(hook, hit)))
			continue
		}
		e.deadlocks = append(e.deadlocks, fmt.Sprintf(
			"%s, and its own pods pull %s from this registry, so once both are down neither can come back; pull it from another registry, and %s",
			offence(hook, hit), image, remedy(hook, hit)))
	}
	return e.verdict(w, o)
}

// intercepted returns the requests that the webhook could hold up.
func (e *evidence) intercepted(hook webhook, requests []request) []request {
	if !hook.failsClosed() && !hook.slow() {
		return nil
	}
	var hit []request
	for _, r := range requests {
		ok, err := hook.intercepts(r)
		e.missed(err)
		if ok {
			hit = append(hit, r)
		}
	}
	return hit
}

// verdict lets what was found outweigh what could not be read.
func (e *evidence) verdict(w *workload, o Options) verdict {
	lines := slices.Concat(e.deadlocks, e.offenders)
	switch {
	case len(lines) > 0:
		for _, gap := range e.gaps {
			lines = append(lines, "there may be more: "+cause(gap))
		}
		reason := "ProblematicWebhooks"
		if len(e.deadlocks) > 0 {
			reason = "RegistryDeadlock"
		}
		return verdict{health.False, reason, strings.Join(lines, "\n")}
	case len(e.gaps) > 0:
		return unknown(e.gaps...)
	}
	message := fmt.Sprintf("no admission webhook can stop the pods of %s from being recreated", w)
	if o.System {
		message += ", or a node from joining"
	}
	if len(o.RegistryHosts) == 0 {
		message += "; without --registry-host, images were not checked for a deadlock"
	}
	return verdict{health.True, "NoProblematicWebhooks", message}
}

func offence(hook webhook, hit []request) string {
	var faults []string
	if hook.failsClosed() {
		faults = append(faults, "fails closed")
	}
	if hook.slow() {
		faults = append(faults, fmt.Sprintf("has a timeout of %d s", *hook.timeoutSeconds))
	}
	verb := "matches"
	if hook.conditional {
		verb = "may match (it has matchConditions)"
	}
	var places []string
	for _, namespace := range distinct(hit, func(r request) string { return r.namespace }) {
		here := slices.DeleteFunc(slices.Clone(hit), func(r request) bool { return r.namespace != namespace })
		place := strings.Join(distinct(here, func(r request) string { return r.resource }), ", ")
		if namespace != "" {
			place += " in " + namespace
		}
		places = append(places, place)
	}
	return fmt.Sprintf("%s %s and %s %s", hook, strings.Join(faults, ", "), verb, strings.Join(places, " and "))
}

func remedy(hook webhook, hit []request) string {
	var settings []string
	if hook.failsClosed() {
		settings = append(settings, "failurePolicy: Ignore")
	}
	if hook.slow() {
		settings = append(settings, fmt.Sprintf("timeoutSeconds: %d or less", maxTimeoutSeconds))
	}
	var exemptions []string
	namespaces := distinct(hit, func(r request) string { return r.namespace })
	if i := slices.Index(namespaces, ""); i >= 0 {
		// A namespaceSelector never exempts an object that is in no namespace.
		exemptions = append(exemptions, "take nodes out of its rules")
		namespaces = slices.Delete(namespaces, i, i+1)
	}
	if len(namespaces) > 0 {
		exemptions = append(exemptions, fmt.Sprintf("add {key: %s, operator: NotIn, values: [%s]} to its namespaceSelector",
			corev1.LabelMetadataName, strings.Join(namespaces, ", ")))
	}
	return fmt.Sprintf("set %s, or %s", strings.Join(settings, " and "), strings.Join(exemptions, " and "))
}

// distinct returns one field of the requests, in order and without repeats.
func distinct(requests []request, field func(request) string) []string {
	var values []string
	for _, r := range requests {
		if value := field(r); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}
