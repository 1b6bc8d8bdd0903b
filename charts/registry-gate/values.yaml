# docs/kubernetes.md explains what the chart does with these.

# Deployment, or DaemonSet for a registry on every node.
kind: Deployment
replicaCount: 1
# New pods started at once in a rollout. maxUnavailable is always 0: with more, Helm can report
# success while no pod is ready.
maxSurge: 1

registry:
  # Neither image may be served by this registry.
  image:
    repository: registry
    tag: "3.1.1"
    digest: ""
    pullPolicy: IfNotPresent
  # Replaces the image's entrypoint. `serve /etc/distribution/config.yml` follows unless it is there already.
  command: []
  # The registry's config.yml. If neither it nor `env` names a storage driver, images go to
  # persistence.mountPath. The chart sets http.addr.
  config:
    version: 0.1
    log:
      level: info
    http:
      headers:
        X-Content-Type-Options: [nosniff]
  # Variables for the registry, the gate and the hook alike, as Kubernetes' list or as a map.
  # (It has no default, since Helm warns when a map replaces a list.)
  # env:
  #   - name: REGISTRY_STORAGE_S3_SECRETKEY
  #     valueFrom: {secretKeyRef: {name: s3-keys, key: secret}}
  envFrom: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

gate:
  image:
    # Required: build the Dockerfile and push the image somewhere else.
    repository: ""
    # Default: the chart's appVersion.
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # The program's name or path in that image, for the startup probe.
  executable: registry-gate
  # Whose rules apply: distribution:2.8, distribution:3.0, distribution:3.1 or gitlab. Default: by registry.image.tag.
  registry: ""
  # push, or pull to accept a store that cannot be written.
  require: push
  # Permit an upgrade to a store without images while the running registry holds some.
  allowEmpty: false
  # The probe address of the release in service. Default: http://<Service>.<namespace>.svc:5002
  runningURL: ""
  # A stopping pod serves on for the delay, until it has left every load balancer, and then gives open requests the timeout.
  shutdownDelaySeconds: 10
  shutdownTimeoutSeconds: 60
  # More flags for `serve`. A flag that the hook needs too goes in registry.env, as GATE_*.
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# The Job that checks the new config before an install or upgrade changes anything.
hook:
  # auto leaves it out where it cannot have the pod's volume or identity; always and never override that.
  mode: auto
  # How long it retries a store that does not answer.
  startupTimeoutSeconds: 30
  # For the whole Job, with scheduling and the image pull.
  activeDeadlineSeconds: 240
  # Laid over podAnnotations, for the hook and `helm test`. A mesh's sidecar would keep them from ending.
  podAnnotations:
    sidecar.istio.io/inject: "false"
    linkerd.io/inject: disabled

# Signs upload state, so all replicas need the same. Generated once, unless registry.config,
# registry.env or registry.envFrom has one. Argo CD needs an existing Secret.
httpSecret:
  existingSecret: ""
  key: http-secret

# A claim for the filesystem driver. Without it, that driver's images last only as long as the pod.
persistence:
  enabled: false
  existingClaim: ""
  mountPath: /var/lib/registry
  # Describe an existing claim here too. Without ReadWriteMany, all pods are kept on one node.
  accessModes: [ReadWriteOnce]
  size: 10Gi
  # "-" asks for no class.
  storageClass: ""
  # Leave the claim when the release is uninstalled.
  keep: true
  annotations: {}

# Mounted in the registry, the gate and the hook alike.
extraVolumes: []
extraVolumeMounts: []

service:
  # NodePort and LoadBalancer add a second Service, <name>-external, without the probe port.
  type: ClusterIP
  port: 5000
  probePort: 5002
  clusterIP: ""
  # Local keeps a DaemonSet's clients on their own node.
  internalTrafficPolicy: Cluster
  externalTrafficPolicy: Cluster
  nodePort: 0
  loadBalancerSourceRanges: []
  # For the external Service if there is one.
  annotations: {}

tls:
  # A kubernetes.io/tls Secret, to serve HTTPS on the registry's port. A renewal needs no restart.
  existingSecret: ""

ingress:
  enabled: false
  className: ""
  # Lift the controller's limit on request bodies here, or large layers fail.
  annotations: {}
  hosts: []
  path: /
  tls: []

serviceAccount:
  create: true
  name: ""
  annotations: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# A controller that marks each node by the readiness of its registry pod, for kind: DaemonSet. See docs/node-labels.md.
nodeLabels:
  enabled: false
  # Required: the key that is "true" on nodes with a ready pod, such as example.com/registry-ready.
  label: ""
  # The key of a NoSchedule taint for the other nodes. The chart's own pods tolerate it.
  taint: ""
  # The nodes to mark, as kubectl's --selector. Default: those of nodeSelector.
  nodeSelector: ""
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# Reports admission webhooks that could keep the pods from coming back. See docs/constraints.md.
constraints:
  enabled: false
  # The names by which images refer to this registry. With any, the gate may read all namespaces' pods.
  registryHosts: []

# These two need the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# The registry and the gate always run as the same user.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

nameOverride: ""
fullnameOverride: ""
podLabels: {}
podAnnotations: {}
imagePullSecrets: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
hostAliases: []
