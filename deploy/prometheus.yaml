global:
  scrape_interval: 5s

rule_files:
  - monitoring/alerts.yaml

scrape_configs:
  - job_name: boxsieve
    static_configs:
      - targets: ["boxsieve:9464"]
