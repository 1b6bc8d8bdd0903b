apiVersion: v2
name: registry-gate
description: A Distribution container registry behind a gate that proves its storage works
type: application
version: 0.1.0
appVersion: 0.1.0
# The registry is a native sidecar.
kubeVersion: ">=1.29.0-0"
keywords: [registry, distribution, oci, readiness]
