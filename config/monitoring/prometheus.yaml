# Scrapes a box whose topology has `metrics: 127.0.0.1:7401` under `control`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: sumbox  # the alert SumboxDown looks for this name
    static_configs:
      - targets: ["127.0.0.1:7401"]
