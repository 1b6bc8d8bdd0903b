{{/* What every pod of the chart shares. */}}
{{- define "registry-gate.podBasics" -}}
enableServiceLinks: false
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "hostAliases" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
tolerations: {{- include "registry-gate.tolerations" . | nindent 2 }}
{{- end -}}

{{- define "registry-gate.tolerations" -}}
{{- $tolerations := .Values.tolerations -}}
{{- if and .Values.nodeLabels.enabled .Values.nodeLabels.taint -}}
  {{- $tolerations = append $tolerations (dict "key" .Values.nodeLabels.taint "operator" "Exists" "effect" "NoSchedule") -}}
{{- end -}}
{{- toYaml $tolerations -}}
{{- end -}}

{{/* For the pods that run once. They go where the registry may go, but need not keep apart from it. */}}
{{- define "registry-gate.oneOffPod" -}}
restartPolicy: Never
automountServiceAccountToken: false
{{ include "registry-gate.podBasics" . }}
{{- with .Values.affinity.nodeAffinity }}
affinity:
  nodeAffinity: {{- toYaml . | nindent 4 }}
{{- end }}
{{- end -}}

{{- define "registry-gate.oneOffAnnotations" -}}
{{- mergeOverwrite (deepCopy .Values.podAnnotations) (default (dict) .Values.hook.podAnnotations) | toYaml -}}
{{- end -}}

{{- define "registry-gate.affinity" -}}
{{- $affinity := deepCopy .Values.affinity -}}
{{- if include "registry-gate.boundToOneNode" . -}}
  {{- /* On another node, a new pod would wait for the volume while the old pod waits for the new one. */ -}}
  {{- $ours := dict "matchLabels" (include "registry-gate.selectorLabels" (list . "registry") | fromYaml) -}}
  {{- $together := default (dict) $affinity.podAffinity -}}
  {{- $terms := default (list) $together.requiredDuringSchedulingIgnoredDuringExecution -}}
  {{- $terms = append $terms (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $ours) -}}
  {{- $_ := set $affinity "podAffinity" (set $together "requiredDuringSchedulingIgnoredDuringExecution" $terms) -}}
{{- end -}}
{{- toYaml $affinity -}}
{{- end -}}

{{- define "registry-gate.claimName" -}}
{{- default (include "registry-gate.fullname" .) .Values.persistence.existingClaim -}}
{{- end -}}

{{/* A list of the volume at persistence.mountPath; nothing if extraVolumeMounts puts its own there. */}}
{{- define "registry-gate.dataVolume" -}}
{{- $taken := false -}}
{{- range .Values.extraVolumeMounts -}}
  {{- if eq (clean .mountPath) (clean $.Values.persistence.mountPath) }}{{ $taken = true }}{{ end -}}
{{- end -}}
{{- if not $taken -}}
- name: registry-data
  {{- if .Values.persistence.enabled }}
  persistentVolumeClaim:
    claimName: {{ include "registry-gate.claimName" . }}
  {{- else }}
  emptyDir: {}
  {{- end }}
{{- end -}}
{{- end -}}

{{- define "registry-gate.volumeMounts" -}}
- name: registry-config
  mountPath: /etc/distribution/config.yml
  subPath: config.yml
  readOnly: true
{{- if include "registry-gate.dataVolume" . }}
- name: registry-data
  mountPath: {{ .Values.persistence.mountPath | quote }}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "registry-gate.env" -}}
{{- $env := include "registry-gate.userEnv" . | fromJson -}}
{{- $list := $env.list -}}
{{- if not (hasKey $env.byName "OTEL_TRACES_EXPORTER") -}}
  {{- /* Distribution 3 otherwise logs an error for every trace that it cannot send to localhost. */ -}}
  {{- $list = append $list (dict "name" "OTEL_TRACES_EXPORTER" "value" "none") -}}
{{- end -}}
{{- if and .Values.httpSecret.existingSecret (not (hasKey $env.byName "REGISTRY_HTTP_SECRET")) -}}
  {{- $reference := dict "name" .Values.httpSecret.existingSecret "key" .Values.httpSecret.key -}}
  {{- $list = append $list (dict "name" "REGISTRY_HTTP_SECRET" "valueFrom" (dict "secretKeyRef" $reference)) -}}
{{- end -}}
{{- toYaml $list -}}
{{- end -}}

{{/* Takes (list $ SECRET). The generated http.secret comes first, so that one in registry.envFrom wins. */}}
{{- define "registry-gate.envFrom" -}}
{{- $root := first . -}}
{{- $sources := $root.Values.registry.envFrom -}}
{{- if include "registry-gate.generatesHTTPSecret" $root -}}
  {{- $sources = prepend $sources (dict "secretRef" (dict "name" (last .))) -}}
{{- end -}}
{{- toYaml $sources -}}
{{- end -}}

{{/* What `check` and `serve` are both told. */}}
{{- define "registry-gate.verifyArgs" -}}
- /etc/distribution/config.yml
{{- with include "registry-gate.dialect" . }}
- --registry={{ . }}
{{- end }}
- --require={{ .Values.gate.require }}
{{- /* A read-only root fails the gate just as it fails the registry, so only a writable one needs the flag. */}}
{{- if not .Values.securityContext.readOnlyRootFilesystem }}
- --sidecar
{{- end }}
{{- end -}}

{{/* The pod template of the Deployment or DaemonSet. */}}
{{- define "registry-gate.pod" -}}
{{- $httpSecret := list . (printf "%s-http" (include "registry-gate.fullname" .)) -}}
{{- $gate := .Values.gate -}}
metadata:
  labels: {{- include "registry-gate.podLabels" (list . "registry") | nindent 4 }}
  annotations: {{- merge (deepCopy .Values.podAnnotations) (dict "kubectl.kubernetes.io/default-container" "gate") | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "registry-gate.serviceAccountName" . }}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: {{ add $gate.shutdownDelaySeconds $gate.shutdownTimeoutSeconds 10 }}
  {{- include "registry-gate.podBasics" . | nindent 2 }}
  {{- with include "registry-gate.affinity" . | fromYaml }}
  affinity: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.topologySpreadConstraints }}
  topologySpreadConstraints: {{- toYaml . | nindent 4 }}
  {{- end }}
  initContainers:
    # A native sidecar, so it stops only after the gate has finished its requests.
    - name: registry
      restartPolicy: Always
      {{- include "registry-gate.image" .Values.registry.image | nindent 6 }}
      {{- $command := .Values.registry.command }}
      {{- with $command }}
      command: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if not (regexMatch `(^|\s)serve(\s|$)` (join " " $command)) }}
      args: [serve, /etc/distribution/config.yml]
      {{- else if eq (last $command) "serve" }}
      args: [/etc/distribution/config.yml]
      {{- end }}
      env: {{- include "registry-gate.env" . | nindent 8 }}
      envFrom: {{- include "registry-gate.envFrom" $httpSecret | nindent 8 }}
      volumeMounts: {{- include "registry-gate.volumeMounts" . | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      resources: {{- toYaml .Values.registry.resources | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
  containers:
    - name: gate
      {{- include "registry-gate.gateImage" . | nindent 6 }}
      args:
        - serve
        {{- include "registry-gate.verifyArgs" . | nindent 8 }}
        - --startup-timeout=0
        - --linger=15s
        - --upstream=http://127.0.0.1:5003
        - --front=:5000
        - --shutdown-delay={{ int $gate.shutdownDelaySeconds }}s
        - --shutdown-timeout={{ int $gate.shutdownTimeoutSeconds }}s
        {{- $shared := eq (include "registry-gate.storeScope" .) "shared" }}
        {{- if and $shared (ternary (gt (int .Values.replicaCount) 1) (eq .Values.service.internalTrafficPolicy "Cluster") (eq .Values.kind "Deployment")) }}
        - --shared-uploads
        {{- end }}
        {{- if ternary (not $gate.allowEmpty) (include "registry-gate.hookComparesImages" .) $shared }}
        - {{ printf "--running=%s" (include "registry-gate.runningURL" .) | quote }}
        {{- end }}
        {{- if .Values.tls.existingSecret }}
        - --front-tls-cert=/etc/registry-gate/tls/tls.crt
        - --front-tls-key=/etc/registry-gate/tls/tls.key
        {{- end }}
        {{- if .Values.constraints.enabled }}
        {{- include "registry-gate.constraintsArgs" . | nindent 8 }}
        {{- end }}
        {{- range $gate.extraArgs }}
        - {{ quote . }}
        {{- end }}
      ports:
        - {name: registry, containerPort: 5000}
        - {name: probes, containerPort: 5002}
      env:
        # A variable, so that `drain` and `undrain` find it too.
        - name: GATE_ADMIN_SOCKET
          value: /run/registry-gate/admin.sock
        {{- include "registry-gate.env" . | nindent 8 }}
      envFrom: {{- include "registry-gate.envFrom" $httpSecret | nindent 8 }}
      volumeMounts:
        {{- include "registry-gate.volumeMounts" . | nindent 8 }}
        - {name: gate-admin, mountPath: /run/registry-gate}
        {{- if .Values.constraints.enabled }}
        - {{ include "registry-gate.apiMount" . }}
        {{- end }}
        {{- if .Values.tls.existingSecret }}
        - {name: gate-tls, mountPath: /etc/registry-gate/tls, readOnly: true}
        {{- end }}
      # An exec probe's output becomes an Event, which outlives the pod. The threshold is out of
      # reach, so that waiting out an outage restarts nothing.
      startupProbe:
        exec:
          command: [{{ quote $gate.executable }}, probe]
        periodSeconds: 2
        timeoutSeconds: 10
        failureThreshold: 10000000
      readinessProbe:
        httpGet: {path: /ready, port: probes}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 2
      livenessProbe:
        httpGet: {path: /live, port: probes}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      resources: {{- toYaml $gate.resources | nindent 8 }}
  volumes:
    - name: registry-config
      secret:
        secretName: {{ include "registry-gate.configName" . }}
    - name: gate-admin
      emptyDir: {}
    {{- if .Values.constraints.enabled }}
    {{- include "registry-gate.apiVolume" . | nindent 4 }}
    {{- end }}
    {{- with .Values.tls.existingSecret }}
    - name: gate-tls
      secret:
        secretName: {{ quote . }}
    {{- end }}
    {{- with concat (include "registry-gate.dataVolume" . | fromYamlArray) .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
