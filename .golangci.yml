version: "2"
run:
  timeout: 15m
  build-tags: [disable_grpc_modules]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    misspell:
      # The tests' misspelt bucket.
      ignore-rules: [regsitry]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
