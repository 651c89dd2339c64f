apiVersion: 1
providers:
  - {name: signqa, type: file, options: {path: /etc/grafana/dashboards}}
