apiVersion: 1
providers:
  - name: clickloop
    type: file
    options:
      path: /etc/grafana/dashboards
