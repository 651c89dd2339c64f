# The base's Serve config, for cards of 24 GB. Each replica's CUDA context takes about 1 GiB
# beyond its gpu_memory.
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
      device: cpu
      ingress: {min_replicas: 2, max_replicas: 24}
      detect: {max_replicas: 8, device: cuda, num_cpus: 3, num_gpus: 0.5, gpu_memory: 10}
      encode: {max_replicas: 16, device: cuda, num_gpus: 0.25, gpu_memory: 4.5}
      decode: {max_replicas: 8, device: cuda, num_gpus: 0.25, gpu_memory: 4.5}
