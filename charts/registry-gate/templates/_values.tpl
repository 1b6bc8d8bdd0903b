{{/* Helm drops a key that is left without a value, as when its entries are commented out. This puts it back, empty. */}}
{{- define "registry-gate.fillValues" -}}
{{- $maps := list "podLabels" "podAnnotations" "nodeSelector" "affinity" "securityContext" "podSecurityContext" "persistence.annotations"
  "service.annotations" "ingress.annotations" "serviceAccount.annotations" "serviceMonitor.labels" "prometheusRule.labels" -}}
{{- $lists := list "extraVolumes" "extraVolumeMounts" "tolerations" "registry.command" "registry.env" "registry.envFrom" "gate.extraArgs"
  "ingress.hosts" "ingress.tls" "constraints.registryHosts" -}}
{{- range $path := concat $maps $lists -}}
  {{- $parent := ternary (get $.Values (first (splitList "." $path))) $.Values (contains "." $path) -}}
  {{- $key := last (splitList "." $path) -}}
  {{- if not (get $parent $key) }}{{ $_ := set $parent $key (ternary (dict) (list) (has $path $maps)) }}{{ end -}}
{{- end -}}
{{- end -}}
