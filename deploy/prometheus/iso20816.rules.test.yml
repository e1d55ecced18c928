# promtool test rules iso20816.rules.test.yml
rule_files: [iso20816.rules.yml]
evaluation_interval: 1m

tests:
  - name: zone B, a moment in zone D and a silenced machine alert nobody
    interval: 1m
    input_series:
      - { series: 'streamdet_stream_velocity_mm_per_second{stream="good", channel="x"}', values: 2.8x10 }
      - { series: 'streamdet_stream_velocity_mm_per_second{stream="starting", channel="x"}', values: 0 9 1x8 }
      - { series: 'streamdet_stream_velocity_mm_per_second{stream="serviced", channel="x"}', values: 9x10 }
      - { series: 'streamdet_stream_silenced{stream="serviced"}', values: 1x10 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[11m])', eval_time: 10m, exp_samples: [] }

  - name: a machine that hovers at the edge of zone D is in zone C, and in zone D once it stays there
    interval: 1m
    input_series:
      - { series: 'streamdet_stream_velocity_mm_per_second{instance="a", stream="pump1", channel="x"}', values: 2.9 4.6 4.5 4.6 4.5 4.5 4.6 4.6 }
      - { series: 'streamdet_stream_silenced{instance="a", stream="pump1"}', values: 0x7 }
      - { series: 'streamdet_pages_info{instance="a", url="http://a"}', values: 1x7 }
    alert_rule_test:
      - alertname: StreamdetVibrationZone
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, stream: pump1, channel: x, severity: warning }
            exp_annotations:
              summary: "pump1 has reached zone C of ISO 20816: 4.5 mm/s on x"
              description: "It should not run like this for long: plan a repair. http://a/stream?name=pump1"
      - alertname: StreamdetVibrationZone
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: a, stream: pump1, channel: x, severity: warning }
            exp_annotations:
              summary: "pump1 has reached zone C of ISO 20816: 4.6 mm/s on x"
              description: "It should not run like this for long: plan a repair. http://a/stream?name=pump1"
          - exp_labels: { instance: a, stream: pump1, channel: x, severity: critical }
            exp_annotations:
              summary: "pump1 has reached zone D of ISO 20816: 4.6 mm/s on x"
              description: "Vibration this strong can damage the machine: look at it now. http://a/stream?name=pump1"
