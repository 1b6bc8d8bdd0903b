# A registry whose config is rendered by init containers, among other things.
apiVersion: v1
kind: ConfigMap
metadata: {name: templates, namespace: images}
data:
  config.tpl: |
    version: 0.1
    --- is no separator here
---
apiVersion:   v1   # odd spacing stays
kind: Secret
metadata:
  name: keys
stringData: {key: 'first'}
--- # Source: images/templates/deployment.yaml
# a comment before the manifest
apiVersion: apps/v1
kind: Deployment
metadata:
  name: images
  namespace: images
  labels: &labels {app: images, azure.workload.identity/use: "true"}
spec:
  replicas: 2
  selector: {matchLabels: {app: images}}
  template:
    metadata:
      labels: *labels
      annotations: {iam.amazonaws.com/role: images, prometheus.io/scrape: "true"}
    spec:
      futureField: {large: 9007199254740993, text: "on", digits: "0123"}
      serviceAccountName: images
      securityContext: {runAsUser: 1000}
      affinity:
        podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname}]}
      initContainers:
        - {name: fetch, image: "tools:1", volumeMounts: [{name: scratch, mountPath: /out}, {name: keys, mountPath: /keys}]}
        - {name: migrate, image: "tools:1", volumeMounts: [{name: config, mountPath: /config, readOnly: true}]}
        - name: render
          image: tools:1
          volumeMounts: [{name: templates, mountPath: /in}, {name: scratch, mountPath: /more}, {name: config, mountPath: /out}]
      containers:
        - name: server
          image: mirror.example.com:5000/library/registry:2.8.3
          env:
            - {name: PATH, value: /opt/bin}
            - {name: REGISTRY_HTTP_SECRET, valueFrom: {secretKeyRef: {name: keys, key: key}}}
            - {name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {containerName: server, resource: limits.memory}}}
          envFrom: [{secretRef: {name: made-elsewhere}}]
          securityContext: {readOnlyRootFilesystem: true}
          resources: {limits: {memory: 1Gi}}
          volumeMounts: [{name: config, mountPath: /etc/docker/registry/, readOnly: true}]
        - {name: exporter, image: "exporter:1", ports: [{containerPort: 5002}], volumeMounts: [{name: disk, mountPath: /disk}]}
      volumes:
        - {name: templates, configMap: {name: templates, defaultMode: 0440}}
        - {name: keys, projected: {sources: [{secret: {name: keys}}]}}
        - {name: scratch, emptyDir: {}}
        - {name: config, emptyDir: {}}
        - {name: disk, persistentVolumeClaim: {claimName: disk}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: collect}
spec: {template: {spec: {containers: [{name: registry, image: "registry:2.8.3", args: [garbage-collect, /c.yml]}]}}}
---
---
just some text
