package chart

import (
	"slices"
	"strings"
	"testing"
)

func TestHook(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render(s3+`
podLabels: {team: a, app.kubernetes.io/component: registry}
podAnnotations: {role: r, linkerd.io/inject: enabled}`, "--is-upgrade")
		job := r.get("Job", "-check")
		expect(t, "the Job's annotations", job.Metadata.Annotations, `
helm.sh/hook: pre-install,pre-upgrade
helm.sh/hook-weight: "0"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
helm.sh/hook-output-log-policy: hook-failed`)
		expect(t, "the weight of its config", r.configOf(r.hook()).Metadata.Annotations["helm.sh/hook-weight"], `"-10"`)
		expect(t, "its retries", at(job.tree, "spec", "backoffLimit"), "0")
		expect(t, "its arguments", r.hook().Spec.Containers[0].Args, `[check, /etc/distribution/config.yml,
"--registry=distribution:3.1", --require=push, --startup-timeout=30s, "--running=http://r-registry-gate.ns.svc:5002"]`)
		expect(t, "its pod's labels, which the Service must not select", r.hook().Metadata.Labels,
			`{app.kubernetes.io/name: registry-gate, app.kubernetes.io/instance: r, app.kubernetes.io/component: check, team: a}`)
		expect(t, "its pod's annotations", r.hook().Metadata.Annotations,
			`{role: r, linkerd.io/inject: disabled, sidecar.istio.io/inject: "false"}`)
		for _, o := range r.objects {
			if hook := o.Metadata.Annotations["helm.sh/hook"]; strings.Contains(hook, "rollback") || hook != "" && o.Kind == "ServiceAccount" {
				t.Errorf("%s %s is a hook on %s", o.Kind, o.Metadata.Name, hook)
			}
		}

		args := h.render(s3 + "\ngate: {allowEmpty: true}").hook().Spec.Containers[0].Args
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--running") }) {
			t.Errorf("with gate.allowEmpty the arguments are %v", args)
		}
	})
}

func TestHookRunsOnlyWithThePodsVolumeAndIdentity(t *testing.T) {
	const (
		leftOut = "(left out)"
		keyless = "registry: {config: {storage: {gcs: {bucket: b}}}}"
		role    = "\nserviceAccount: {annotations: {iam.gke.io/gcp-service-account: a}}"
	)
	eachHelm(t, func(t *testing.T, h helm) {
		for _, test := range []struct {
			values  string
			upgrade bool
			account string
		}{
			{"", false, ""},
			{s3, false, ""},
			{s3, true, "r-registry-gate"},
			{s3 + "\npersistence: {enabled: true}", false, ""},
			{s3 + "\nhook: {mode: never}", false, leftOut},
			{s3 + "\nextraVolumes: [{name: v, persistentVolumeClaim: {claimName: c}}]", true, leftOut},
			{keyless, false, leftOut},
			{keyless, true, "r-registry-gate"},
			{keyless + role, true, leftOut},
			{keyless + "\nserviceAccount: {create: false, name: mine}", false, "mine"},
			{keyless + "\nhook: {mode: always}", false, ""},
			{"persistence: {enabled: true}", true, leftOut},
			{"persistence: {enabled: true, existingClaim: c}", false, leftOut},
			{"persistence: {enabled: true, accessModes: [ReadWriteMany]}", false, leftOut},
			{"persistence: {enabled: true, accessModes: [ReadWriteMany], existingClaim: c}", false, ""},
		} {
			var flags []string
			if test.upgrade {
				flags = []string{"--is-upgrade"}
			}
			got := leftOut
			if r := h.render(test.values, flags...); r.has("Job", "-check") {
				got = r.hook().Spec.ServiceAccountName
			}
			if got != test.account {
				t.Errorf("%s (upgrade: %t): the hook's account is %q, want %q", test.values, test.upgrade, got, test.account)
			}
		}
	})
}
