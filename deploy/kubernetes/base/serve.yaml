# `serve run deploy/serve.yaml`, and the RayService's serveConfigV2. docs/cluster.md lists the args.
# Keys, the shared store and its catalog come from each node's variables.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
  keep_alive_timeout_s: 90
logging_config:
  enable_access_log: false # a search's words are in its URL
applications:
  - name: signqa
    route_prefix: /
    import_path: serving.split.app:build
    args:
      ingress: {min_replicas: 1, max_replicas: 16}
      detect: {min_replicas: 1, max_replicas: 16}
      encode: {min_replicas: 1, max_replicas: 32}
      decode: {min_replicas: 1, max_replicas: 16}
