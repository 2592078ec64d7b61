# On a running cluster whose nodes have BEC_RAY_TOKEN:  serve deploy cluster/serve.yaml
# It needs 4 CPUs when idle, and up to 4 × replicas.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1  # Serve's default is every interface
  port: 8000
applications:
  - name: bec-ray
    import_path: bec_ray.distributed.serve.app:build_app
    route_prefix: /
    args:  # the flags of `bec-ray serve`, with `lab` for --config
      replicas: 4
      max_body_mb: 64
      timeout_s: 120
