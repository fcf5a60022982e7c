# The thresholds suit interactive use; change them to suit yours.
# Test with: promtool test rules configs/alerts_test.yaml
groups:
  - name: waitscope
    rules:
      - alert: ModelServerDown
        expr: max by (instance) (waitscope_server_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The model server behind {{ $labels.instance }} does not answer.

      - alert: WaitscopeSilent
        expr: max by (instance) (max_over_time(waitscope_in_flight[1h])) unless max by (instance) (waitscope_in_flight)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No metrics are coming from {{ $labels.instance }}. Check the proxy and the collector.

      # The proxy's own count misses no wait. The server's gauge stands in where slots are not fixed.
      - alert: ModelServerQueue
        expr: |
          sum by (instance) (rate(waitscope_queue_time_seconds_total{waitscope_place="server"}[5m])) >= 1
          or sum by (instance) (avg_over_time(waitscope_server_requests_waiting[5m])) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: On average {{ $value | printf "%.1f" }} requests wait in the server behind {{ $labels.instance }}.

      - alert: GateQueue
        expr: sum by (instance) (rate(waitscope_queue_time_seconds_total{waitscope_place="gate"}[5m])) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: On average {{ $value | printf "%.1f" }} requests wait at the gate of {{ $labels.instance }}.

      # increase() misses the value that a series starts with, which here may be the whole incident.
      # So a series that is new counts in full, provided that its proxy is not new as well.
      - alert: AbandonedWaits
        expr: |
          sum by (instance) (
            (waitscope_request_abandoned_wait_seconds_count unless waitscope_request_abandoned_wait_seconds_count offset 10m)
              and on (instance) waitscope_in_flight offset 10m
            or increase(waitscope_request_abandoned_wait_seconds_count[10m])
          ) >= 3
        labels: {severity: warning}
        annotations:
          summary: In 10 minutes {{ $value | printf "%.0f" }} clients of {{ $labels.instance }} left before their first token.

      - alert: SlowFirstToken
        expr: histogram_quantile(0.95, sum by (instance, le) (rate(gen_ai_server_time_to_first_token_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One stream in twenty through {{ $labels.instance }} waits over {{ $value | printf "%.0f" }} s for its first token.

      - alert: InferenceErrors
        expr: |
          sum by (instance) (rate(waitscope_requests_total{waitscope_outcome=~"error|timeout"}[5m]))
          / sum by (instance) (rate(waitscope_requests_total{waitscope_outcome!="rejected"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Through {{ $labels.instance }}, {{ $value | humanizePercentage }} of inference requests fail.

      # Age counts only while requests flow, since --let-sleep stops scraping an idle server.
      - alert: ScrapeStale
        expr: |
          max by (instance) (
            waitscope_scrape_up == 0
            or waitscope_scrape_age_seconds > 120 and on (instance) waitscope_in_flight_peak > 0
          ) and on (instance) waitscope_server_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The server behind {{ $labels.instance }} is up but gives no fresh metrics. Run waitscope doctor.
