global:
  scrape_interval: 5s

scrape_configs:
  - job_name: boxsieve
    static_configs:
      - targets: ["boxsieve:9464"]
