apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  config.yml: {{ toYaml .Values.registry.config | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: registry}
  ports:
    - {name: registry, port: 5000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: registry}
  template:
    metadata:
      labels: {app: registry}
      annotations:
        checksum/config: {{ toYaml .Values.registry.config | sha256sum }}
    spec:
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: registry
          image: {{ .Values.registry.image.repository }}:{{ .Values.registry.image.tag }}
          args: [serve, /etc/distribution/config.yml]
          env: {{ toJson .Values.registry.env }}
          readinessProbe:
            httpGet: {path: /, port: 5000}
            periodSeconds: 2
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/distribution}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - name: config
          secret: {secretName: {{ .Release.Name }}}
