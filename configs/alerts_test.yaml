# Each rule gets a proxy that should set it off and one that should not.
rule_files:
  - alerts.yaml

tests:
  - name: a server that stays down, and one that only restarts
    interval: 1m
    input_series:
      - {series: 'waitscope_server_up{instance="down"}', values: 1 0x10}
      - {series: 'waitscope_server_up{instance="restarted"}', values: 1 1 1 1 0 0 1x5}
    alert_rule_test:
      - {alertname: ModelServerDown, eval_time: 2m, exp_alerts: []}
      - alertname: ModelServerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: down, severity: critical}
            exp_annotations: {summary: "The model server behind down does not answer."}

  - name: a proxy that stops reporting, and an idle one
    interval: 1m
    input_series:
      - {series: 'waitscope_in_flight{instance="gone"}', values: 0 0 0 stale}
      - {series: 'waitscope_in_flight{instance="idle"}', values: 0x10}
    alert_rule_test:
      - {alertname: WaitscopeSilent, eval_time: 4m, exp_alerts: []}
      - alertname: WaitscopeSilent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: gone, severity: critical}
            exp_annotations: {summary: "No metrics are coming from gone. Check the proxy and the collector."}

  - name: a queue by our count, one by the gauge, and a light one
    interval: 1m
    input_series:
      - {series: 'waitscope_queue_time_seconds_total{instance="counted", waitscope_place="server"}', values: 0+120x20}
      - {series: 'waitscope_server_requests_waiting{instance="counted"}', values: 0x20}
      - {series: 'waitscope_server_requests_waiting{instance="scraped"}', values: 3x20}
      - {series: 'waitscope_queue_time_seconds_total{instance="light", waitscope_place="server"}', values: 0+6x20}
      - {series: 'waitscope_queue_time_seconds_total{instance="light", waitscope_place="gate"}', values: 0+600x20}
    alert_rule_test:
      - {alertname: ModelServerQueue, eval_time: 5m, exp_alerts: []}
      - alertname: ModelServerQueue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: counted, severity: warning}
            exp_annotations: {summary: "On average 2.0 requests wait in the server behind counted."}
          - exp_labels: {instance: scraped, severity: warning}
            exp_annotations: {summary: "On average 3.0 requests wait in the server behind scraped."}

  - name: a queue at the gate, and one at the server
    interval: 1m
    input_series:
      - {series: 'waitscope_queue_time_seconds_total{instance="gated", waitscope_place="gate"}', values: 0+240x20}
      - {series: 'waitscope_queue_time_seconds_total{instance="open", waitscope_place="server"}', values: 0+240x20}
    alert_rule_test:
      - {alertname: GateQueue, eval_time: 5m, exp_alerts: []}
      - alertname: GateQueue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: gated, severity: warning}
            exp_annotations: {summary: "On average 4.0 requests wait at the gate of gated."}

  - name: clients that leave steadily, all at once in a new series, and long ago
    interval: 1m
    input_series:
      - {series: 'waitscope_request_abandoned_wait_seconds_count{instance="steady"}', values: 0+1x20}
      - {series: 'waitscope_in_flight{instance="burst"}', values: 0x20}
      - {series: 'waitscope_request_abandoned_wait_seconds_count{instance="burst"}', values: _x15 6x5}
      - {series: 'waitscope_in_flight{instance="old"}', values: _x15 0x5}
      - {series: 'waitscope_request_abandoned_wait_seconds_count{instance="old"}', values: _x15 50x5}
    alert_rule_test:
      - {alertname: AbandonedWaits, eval_time: 1m, exp_alerts: []}
      - alertname: AbandonedWaits
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: steady, severity: warning}
            exp_annotations: {summary: "In 10 minutes 10 clients of steady left before their first token."}
          - exp_labels: {instance: burst, severity: warning}
            exp_annotations: {summary: "In 10 minutes 6 clients of burst left before their first token."}

  - name: slow and quick first tokens
    interval: 1m
    input_series:
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="slow", le="10"}', values: 0x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="slow", le="30"}', values: 0+10x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="slow", le="+Inf"}', values: 0+10x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="quick", le="10"}', values: 0+10x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="quick", le="+Inf"}', values: 0+10x20}
    alert_rule_test:
      - {alertname: SlowFirstToken, eval_time: 5m, exp_alerts: []}
      - alertname: SlowFirstToken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: slow, severity: warning}
            exp_annotations: {summary: "One stream in twenty through slow waits over 29 s for its first token."}

  - name: errors count, and refusals and cancellations do not
    interval: 1m
    input_series:
      - {series: 'waitscope_requests_total{instance="failing", waitscope_outcome="ok"}', values: 0+30x20}
      - {series: 'waitscope_requests_total{instance="failing", waitscope_outcome="error"}', values: 0+10x20}
      - {series: 'waitscope_requests_total{instance="failing", waitscope_outcome="rejected"}', values: 0+1000x20}
      - {series: 'waitscope_requests_total{instance="fine", waitscope_outcome="ok"}', values: 0+30x20}
      - {series: 'waitscope_requests_total{instance="fine", waitscope_outcome="rejected"}', values: 0+30x20}
      - {series: 'waitscope_requests_total{instance="fine", waitscope_outcome="cancelled"}', values: 0+30x20}
    alert_rule_test:
      - {alertname: InferenceErrors, eval_time: 3m, exp_alerts: []}
      - alertname: InferenceErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: failing, severity: warning}
            exp_annotations: {summary: "Through failing, 25% of inference requests fail."}

  - name: a refused scrape, a stuck one, a sleeping server and a dead one
    interval: 1m
    input_series:
      - {series: 'waitscope_server_up{instance="refused"}', values: 1x20}
      - {series: 'waitscope_scrape_up{instance="refused"}', values: 0x20}
      - {series: 'waitscope_server_up{instance="stuck"}', values: 1x20}
      - {series: 'waitscope_scrape_age_seconds{instance="stuck"}', values: 0+60x20}
      - {series: 'waitscope_in_flight_peak{instance="stuck"}', values: 2x20}
      - {series: 'waitscope_server_up{instance="asleep"}', values: 1x20}
      - {series: 'waitscope_scrape_age_seconds{instance="asleep"}', values: 0+60x20}
      - {series: 'waitscope_in_flight_peak{instance="asleep"}', values: 0x20}
      - {series: 'waitscope_server_up{instance="dead"}', values: 0x20}
      - {series: 'waitscope_scrape_up{instance="dead"}', values: 0x20}
    alert_rule_test:
      - {alertname: ScrapeStale, eval_time: 3m, exp_alerts: []}
      - alertname: ScrapeStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: refused, severity: warning}
            exp_annotations: {summary: "The server behind refused is up but gives no fresh metrics. Run waitscope doctor."}
          - exp_labels: {instance: stuck, severity: warning}
            exp_annotations: {summary: "The server behind stuck is up but gives no fresh metrics. Run waitscope doctor."}
