groups:
  - name: basics
    rules:
      # It always fires, so its absence tells the triage team that monitoring is broken.
      - alert: Watchdog
        expr: vector(1)
      - alert: TargetDown
        expr: up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} cannot be scraped"
