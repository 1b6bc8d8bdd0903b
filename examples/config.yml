# A registry on a local directory. `make run` serves the gate on it.
version: 0.1
storage:
  filesystem:
    rootdirectory: examples/data
http:
  addr: 127.0.0.1:5000
  secret: for-local-trials-only
