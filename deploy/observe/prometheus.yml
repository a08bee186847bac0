global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: pymusic
    static_configs:
      - targets:
          - gateway:9000
          # Begin generated targets
          - strangler:9000
          - monolith:9000
          - podcasts:9000
          - musician:9000
          - payments:9000
          - notifications:9000
          - console:9000
          - card-sandbox:9000
          # End generated targets
    relabel_configs:
      - source_labels: [__address__]
        regex: ([^:]+):.*
        target_label: service
