# Makes `registry-gate inject` a post-renderer of Helm 4. The program must be on PATH.
apiVersion: v1
type: postrenderer/v1
name: registry-gate
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: registry-gate
      args: [inject]
