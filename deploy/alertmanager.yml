route:
  receiver: caseboard
  # The triage team does its own grouping, so alerts are passed on quickly.
  group_by: [alertname]
  group_wait: 1s
  group_interval: 30s
  repeat_interval: 1h
  routes:
    - matchers: ['alertname="Watchdog"']
      repeat_interval: 1m

receivers:
  - name: caseboard
    webhook_configs:
      - url: http://caseboard:8470/v1/hooks/alertmanager
        send_resolved: true
        http_config:
          authorization:
            credentials_file: /run/secrets/publish_token
