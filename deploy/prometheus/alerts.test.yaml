# Run with `promtool test rules alerts.test.yaml`.
rule_files: [alerts.yaml]
tests:
  - name: No alert fires during two healthy hours, and each fires in the faulty hours that follow
    interval: 1m
    input_series:
      - series: starcast_queue_depth{job="api"}
        values: 0x120 stale
      - series: starcast_requests_total{job="api", route="/predict", status="200"}
        values: 0+100x240
      - series: starcast_requests_total{job="api", route="/predict", status="429"}
        values: 0x120 0+10x120
      - series: starcast_requests_total{job="api", route="/predict", status="504"}
        values: 0x120 0+1x120
      - series: starcast_requests_total{job="api", route="/hf/predict", status="424"}
        values: 0x120 0+1x120
      - series: starcast_requests_total{job="api", route="/health/ready", status="503"}
        values: 0+30x240
      - series: starcast_queue_seconds_bucket{job="api", le="1.0"}
        values: 0+100x120 12000+90x120
      - series: starcast_queue_seconds_bucket{job="api", le="2.5"}
        values: 0+100x240
      - series: starcast_queue_seconds_bucket{job="api", le="+Inf"}
        values: 0+100x240
      - series: starcast_reloads_total{job="api", outcome="failed"}
        values: 0x200 1x40
      - series: starcast_confidence_sum{job="api", model="a"}
        values: 0+70x120 8400+45x120
      - series: starcast_confidence_count{job="api", model="a"}
        values: 0+100x240
      - series: starcast_abstentions_total{job="api", model="a", reason="empty"}
        values: 0+2x120 240+30x120
      - series: starcast_text_chars_count{job="api"}
        values: 0+102x120 12240+130x120
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 115m
        exp_samples: []
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 205m
        exp_samples: [{labels: "{}", value: 7}]
