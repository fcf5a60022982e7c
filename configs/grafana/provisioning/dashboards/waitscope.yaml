apiVersion: 1

providers:
  - name: waitscope
    type: file
    options:
      path: /etc/grafana/dashboards
