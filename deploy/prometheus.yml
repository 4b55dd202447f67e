global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml
  - monitoring/rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: caseboard
    authorization:
      credentials_file: /run/secrets/read_token
    static_configs:
      - targets: ["daemon-1:8470", "daemon-2:8470"]
  # Your own services go here.
