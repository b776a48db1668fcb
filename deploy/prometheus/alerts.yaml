groups:
  - name: starcast-service
    rules:
      - alert: StarcastDown
        expr: absent(starcast_queue_depth)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Starcast instance is reporting metrics.
      - alert: StarcastServerErrors # On TEI's routes, an engine error is 424.
        expr: |
          sum by (job) (rate(starcast_requests_total{status=~"5..|424", route!~".*/health.*"}[5m]))
            / sum by (job) (rate(starcast_requests_total{route!~".*/health.*|/metrics"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests get a 5xx status or 424. See the log.
      - alert: StarcastOverloaded
        expr: |
          sum by (job) (rate(starcast_requests_total{status="429"}[5m]))
            / sum by (job) (rate(starcast_requests_total{route!~".*/health.*|/metrics"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests get 429. Add replicas.
      - alert: StarcastQueueLatency
        expr: |
          histogram_quantile(0.99, sum by (job, le) (rate(starcast_queue_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The 99th percentile of the queue wait is over 1 second. Add replicas.
      - alert: StarcastReloadFailed
        expr: sum by (job) (increase(starcast_reloads_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A new checkpoint was rejected, and the previous model is still serving.

  # Each rule compares the last hour with the preceding day, given 1,000 texts in that hour.
  - name: starcast-drift
    rules:
      - alert: StarcastConfidenceDrift
        expr: |
          sum by (job) (rate(starcast_confidence_sum[1d] offset 1h))
            / sum by (job) (rate(starcast_confidence_count[1d] offset 1h))
          - sum by (job) (rate(starcast_confidence_sum[1h]))
            / sum by (job) (rate(starcast_confidence_count[1h])) > 0.1
          and sum by (job) (increase(starcast_text_chars_count[1h])) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The mean confidence has fallen by over 0.1. Check the inputs and the model.
      - alert: StarcastAbstentionDrift
        expr: |
          sum by (job) (rate(starcast_abstentions_total[1h]))
            / sum by (job) (rate(starcast_text_chars_count[1h]))
          - sum by (job) (rate(starcast_abstentions_total[1d] offset 1h))
            / sum by (job) (rate(starcast_text_chars_count[1d] offset 1h)) > 0.1
          and sum by (job) (increase(starcast_text_chars_count[1h])) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The share of unrated texts has risen by over 10 points. Check the inputs.
