package chart

import (
	"strings"
	"testing"
)

func TestConfigKeepsItsTypes(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render(`
registry:
  image: {tag: 20260101}
  env: [{name: SIZE, value: 5368709120}, {name: SECURE, value: false}, {name: OTEL_TRACES_EXPORTER, value: otlp}]
  config:
    http: {addr: ":5000"}
    storage:
      redirect: {disable: false}
      s3: {bucket: "0123", region: "no", chunksize: 5368709120, secure: false, secretkey: "{{ a }}: #b"}`,
			"--set=registry.config.storage.s3.multipartcopychunksize=33554432")
		for _, line := range []string{
			"version: 0.1", "addr: 127.0.0.1:5003", "disable: false", `bucket: "0123"`, `region: "no"`, "secure: false",
			"chunksize: 5368709120", "multipartcopychunksize: 33554432", `secretkey: '{{ a }}: #b'`,
		} {
			if !strings.Contains(r.config(), line+"\n") {
				t.Errorf("no line %q in\n%s", line, r.config())
			}
		}
		expect(t, "env", r.registry().Env,
			`[{name: SIZE, value: "5368709120"}, {name: SECURE, value: "false"}, {name: OTEL_TRACES_EXPORTER, value: otlp}]`)
		expect(t, "the image", r.registry().Image, "registry:20260101")
	})
}

func TestNamedDriverReplacesTheDefault(t *testing.T) {
	const filesystem = "filesystem: {rootdirectory: /var/lib/registry}"
	eachHelm(t, func(t *testing.T, h helm) {
		for values, want := range map[string]string{
			`{}`: "{" + filesystem + "}",
			`{config: {storage: {delete: {enabled: true}}}}`:                     "{delete: {enabled: true}, " + filesystem + "}",
			`{config: {storage: {gcs: {bucket: b}}}}`:                            "{gcs: {bucket: b}}",
			`{config: {storage: {filesystem: null, s3: {bucket: b}}}}`:           "{s3: {bucket: b}}",
			`{config: {storage: {inmemory: null}}}`:                              "{inmemory: {}}",
			`{config: {storage: s3}}`:                                            "{s3: {}}",
			`{env: [{name: REGISTRY_STORAGE, value: azure}]}`:                    "{azure: {}}",
			`{env: {REGISTRY_STORAGE_S3_BUCKET: b}}`:                             "{s3: {}}",
			`{env: {REGISTRY_STORAGE_S3_V2_BUCKET: b}}`:                          "{s3_v2: {}}",
			`{env: [{name: REGISTRY_STORAGE_DELETE_ENABLED, value: "true"}]}`:    "{" + filesystem + "}",
			`{config: {storage: {filesystem: {rootdirectory: /var/lib/other}}}}`: "{filesystem: {rootdirectory: /var/lib/other}}",
		} {
			expect(t, "storage for "+values, at(parse(t, h.render("registry: "+values).config()), "storage"), want)
		}
	})
}

func TestConfigIsNamedByItsContent(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		name := func(flags ...string) string {
			r := h.render(s3, flags...)
			return r.configOf(r.pod()).Metadata.Name
		}
		first := name()
		if again := name("--set=replicaCount=3"); again != first {
			t.Errorf("one config has the names %s and %s", first, again)
		}
		if name("--set=registry.config.storage.s3.bucket=other") == first {
			t.Errorf("two configs have the name %s", first)
		}
	})
}

func TestHTTPSecretIsGeneratedOnlyIfNoneIsGiven(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render(`registry: {envFrom: [{secretRef: {name: mine}}]}`)
		if secret := r.get("Secret", "-http").Data["REGISTRY_HTTP_SECRET"]; len(secret) < 32 {
			t.Errorf("the generated secret is %q", secret)
		}
		expect(t, "envFrom", r.registry().EnvFrom, `[{secretRef: {name: r-registry-gate-http}}, {secretRef: {name: mine}}]`)

		// With nothing random in it, a render is the same every time, as Argo CD needs.
		for _, values := range []string{
			`httpSecret: {existingSecret: mine}`, `registry: {config: {http: {secret: s}}}`, `registry: {env: {REGISTRY_HTTP_SECRET: s}}`,
		} {
			if r := h.render(values); r.has("Secret", "-http") || len(r.registry().EnvFrom) > 0 {
				t.Errorf("%s: a secret is generated too", values)
			}
		}
		expect(t, "the variable", h.render(`httpSecret: {existingSecret: mine}`).registry().Env[1],
			`{name: REGISTRY_HTTP_SECRET, valueFrom: {secretKeyRef: {name: mine, key: http-secret}}}`)
	})
}

func TestUnsafeValuesAreRefused(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		for values, want := range map[string]string{
			`replicaCount: 0`:            "replicaCount must be at least 1",
			`maxSurge: 0`:                "maxSurge must be",
			`maxSurge: 0%`:               "maxSurge must be",
			`maxUnavailable: 1`:          "maxUnavailable",
			`strategy: {type: Recreate}`: "strategy",
			`{persistence: {enabled: true}, registry: {config: {storage: {filesystem: {rootdirectory: /typo}}}}}`: "not on the claim",
			`registry: {image: {tag: 3.0}}`:                   "in quotes",
			`gate: {image: {tag: 1.10}}`:                      "in quotes",
			`registry: {env: {GATE_REQUIRE: pull}}`:           "gate.require",
			`replicaCount: 2`:                                 "a store that the replicas share",
			`persistence: {existingClaim: c}`:                 "needs persistence.enabled",
			`persistence: {accessModes: [ReadWriteOncePod]}`:  "accessModes",
			`{kind: DaemonSet, persistence: {enabled: true}}`: "ReadWriteMany",
			`ingress: {enabled: true}`:                        "ingress.hosts",
			`gate: {require: nothing}`:                        "require",
			`gate: {registry: "distribution:9"}`:              "registry",
			`registry: {env: {REGISTRY_HTTP_ADDR: ":80"}}`:    "remove REGISTRY_HTTP_ADDR",
			`registry: {config: {http: {tls: {key: k}}}}`:     "tls.existingSecret",
		} {
			if _, err := h.template(values); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want an error with %q", values, err, want)
			}
		}
		if _, err := h.run("", "template", chartPath); err == nil || !strings.Contains(err.Error(), "gate.image.repository is required") {
			t.Errorf("without the gate's image: got %v", err)
		}
	})
}

func TestKeysLeftEmptyCountAsEmpty(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render(`{podLabels: , podAnnotations: , nodeSelector: , affinity: , securityContext: , podSecurityContext: , extraVolumes: ,
extraVolumeMounts: , tolerations: , hostAliases: , registry: {command: , env: , envFrom: , resources: }, gate: {extraArgs: , resources: },
persistence: {enabled: true, annotations: }, service: {annotations: }, serviceAccount: {annotations: }, hook: {mode: always, podAnnotations: },
ingress: {enabled: true, hosts: [a], tls: , annotations: }, serviceMonitor: {enabled: true, labels: }, prometheusRule: {enabled: true, labels: }}`)
		if !r.has("Job", "-check") {
			t.Error("there is no hook")
		}
	})
}

func TestAHostPathTiesADeploymentToOneNode(t *testing.T) {
	eachHelm(t, func(t *testing.T, h helm) {
		r := h.render(`{replicaCount: 2, extraVolumes: [{name: v, hostPath: {path: /images}}], extraVolumeMounts: [{name: v, mountPath: /var/lib/registry}]}`)
		if at(r.get("Deployment", "").tree, "spec", "template", "spec", "affinity", "podAffinity") == nil || r.has("Job", "-check") {
			t.Error("the pods or the hook may run on other nodes")
		}
	})
}
