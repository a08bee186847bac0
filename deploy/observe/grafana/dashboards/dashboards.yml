apiVersion: 1
providers:
  - { name: pymusic, type: file, options: { path: /etc/grafana/provisioning/dashboards } }
