# waitscope serve --config waitscope.yaml
#
# A flag beats a variable, and a variable beats this file. Every setting is in docs/config.md.
# The server's key never stands here: it comes from WAITSCOPE_UPSTREAM_KEY.

upstream: http://127.0.0.1:8080
server: auto

# Use :8090 to take clients from other machines.
listen: 127.0.0.1:8090
admin_listen: 127.0.0.1:8091

scrape_interval: 1s
history_max_age: 63d
history_max_mb: 1024

# Hold requests beyond the server's slots here, and share the slots fairly among keys.
# max_concurrent: auto

# Behind nginx or Caddy: keep silent streams open, and take the client's address from X-Forwarded-For.
# keep_alive: 15s
# trusted_proxies: [127.0.0.1]

# Send metrics and spans to an OpenTelemetry Collector.
# otlp_endpoint: localhost:4317

# Be told when requests start late, and when that is over. See docs/alerts.md.
# objectives:
#   - name: interactive
#     share: 95%
#     start_within: 2s
#     window: 10m
# webhooks:
#   - format: alertmanager
#     url: http://127.0.0.1:9093
#   - format: slack
#     url_env: SLACK_WEBHOOK_URL
# dashboard_url: https://gpu.example:8091

# A chat front end has one key for a whole team; this header tells its users apart.
# user_header: X-OpenWebUI-User-Name

# Web pages that may call the proxy from a browser.
# cors_origins:
#   - https://chat.example.com

# What a million tokens cost, for `waitscope report --csv`. An entry without a model is for all others.
# prices:
#   - model: llama-3.1-70b
#     input: 0.60
#     cached: 0.15
#     output: 2.40

# Routes that the built-in table leaves to admins.
# routes:
#   - method: GET
#     path: /slots
#     role: client

# Keys for a machine whose data folder is read-only. `waitscope keys new NAME --no-store` prints one.
# keys:
#   - name: reports
#     hash: sha256:0000000000000000000000000000000000000000000000000000000000000000
#     tokens_per_day: 1000000
