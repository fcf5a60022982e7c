global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: collector
    honor_labels: true # keep each proxy's own job and instance
    static_configs:
      - targets: [collector:8889]
