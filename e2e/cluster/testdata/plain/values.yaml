registry:
  image: {}
  env: []
  config:
    version: 0.1
    http: {addr: ":5000"}
    health:
      storagedriver: {enabled: true, interval: 10s, threshold: 3}
