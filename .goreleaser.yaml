version: 2
project_name: registry-gate
builds:
  - main: ./cmd/registry-gate
    env: [CGO_ENABLED=0]
    tags: [disable_grpc_modules]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - formats: [tar.gz]
    files: [README.md, docs/*, helm-plugin/*]
checksum:
  name_template: checksums.txt
