# An OpenTelemetry Collector that takes OTLP from any number of proxies, and offers their metrics
# to Prometheus. It listens on every interface without a key, as suits a container's own network.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400

exporters:
  prometheus:
    endpoint: 0.0.0.0:8889
    enable_open_metrics: true # the text format that has exemplars
    metric_expiration: 1m # how long a series outlives its last export
  # Logs a line for each batch. To keep spans and logs, name your backend's exporter in its place.
  debug:

service:
  pipelines:
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus]
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [debug]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [debug]
