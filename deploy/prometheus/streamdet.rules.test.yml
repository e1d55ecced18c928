# promtool test rules streamdet.rules.test.yml
rule_files: [streamdet.rules.yml]
evaluation_interval: 1m

tests:
  - name: every rule is quiet for ten healthy minutes, and fires when its series goes wrong
    interval: 1m
    input_series:
      - { series: 'up{job="streamdet"}', values: 1x10 0x20 }
      - { series: 'streamdet_ready', values: 1x10 0x20 }
      - { series: 'streamdet_storage_ok', values: 1x10 0x20 }
      - { series: 'streamdet_config_ok', values: 1x10 0x20 }
      - { series: 'streamdet_lag_seconds', values: 0x10 60+60x20 }
      - { series: 'streamdet_stream_alarm{instance="a", stream="pump1"}', values: 0x10 1x20 }
      - { series: 'streamdet_stream_severity{instance="a", stream="pump1"}', values: 0x10 1 2 3x18 }
      - { series: 'streamdet_stream_severity{instance="a", stream="serviced"}', values: 3x31 }
      - { series: 'streamdet_stream_silenced{instance="a", stream="serviced"}', values: 1x31 }
      - { series: 'streamdet_stream_stale{instance="a", stream="serviced"}', values: 1x31 }
      - { series: 'streamdet_silenced_open_alarms{instance="a"}', values: 0x31 }
      - { series: 'streamdet_silenced_open_alarms{instance="b"}', values: 0x31 }
      - { series: 'streamdet_silenced_open_alarms{instance="c"}', values: 1x31 }
      - { series: 'streamdet_open_alarms{instance="c", kind="change"}', values: 1x31 }
      - { series: 'streamdet_open_alarms{instance="a", kind="change"}', values: 0x10 1x20 }
      - { series: 'streamdet_stream_stale{instance="a", stream="pump2"}', values: 0x10 1x20 }
      - { series: 'streamdet_streams{instance="a", state="stale"}', values: 0x10 1x20 }
      - { series: 'streamdet_stream_alarm{instance="b", stream="fan1"}', values: 0x31 }
      - { series: 'streamdet_open_alarms{instance="b", kind="change"}', values: 0x10 1x20 }
      - { series: 'streamdet_streams{instance="b", state="stale"}', values: 0x10 1x20 }
      - { series: 'streamdet_alarms_total{kind="change"}', values: 3x10 4+1x20 }
      - { series: 'streamdet_rejected_total{reason="shape"}', values: 3x10 4+1x20 }
      - { series: 'streamdet_lost_messages_total', values: 3x10 4+1x20 }
      - { series: 'streamdet_plugin_events_total{outcome="delivered"}', values: 0+1x31 }
      - { series: 'streamdet_plugin_events_total{outcome="failed"}', values: 3x10 4+1x20 }
      - { series: 'streamdet_fits_total{result="ok"}', values: 0+1x31 }
      - { series: 'streamdet_fits_total{result="failed"}', values: 0x10 1x20 }
      - { series: 'streamdet_worker_restarts_total', values: 0x10 1x20 }
      - { series: 'streamdet_refused_clients_total', values: 0x10 1+1x20 }
      - { series: 'streamdet_streams{instance="a", state="H0"}', values: 1x31 }
      - { series: 'streamdet_streams{instance="b", state="H0"}', values: 1x31 }
      - { series: 'streamdet_streams{instance="c", state="H0"}', values: 1x10 0x20 }
      - { series: 'streamdet_evictions_total', values: 0x10 1x20 }
      - { series: 'streamdet_unjudged_samples_total', values: 0x10 100+100x20 }
      - { series: 'streamdet_sender_restarts_total{instance="a"}', values: 0x10 60+60x20 }
      - { series: 'streamdet_workers_stalled', values: 0x10 1x20 }
      - { series: 'streamdet_connections_turned_away_total', values: 0x10 1+1x20 }
      - { series: 'streamdet_storage_errors_total{kind="dropped"}', values: 0x10 1x20 }
      - { series: 'streamdet_plugin_queued{role="sink"}', values: 0x10 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="StreamdetAlarm"}', value: 1 }
          - { labels: '{alertname="StreamdetUnlistedAlarm"}', value: 1 }
          - { labels: '{alertname="StreamdetAlarmRaised"}', value: 1 }
          - { labels: '{alertname="StreamdetStreamStale"}', value: 1 }
          - { labels: '{alertname="StreamdetUnlistedStale"}', value: 1 }
          - { labels: '{alertname="StreamdetDown"}', value: 1 }
          - { labels: '{alertname="StreamdetNotReady"}', value: 1 }
          - { labels: '{alertname="StreamdetBehind"}', value: 1 }
          - { labels: '{alertname="StreamdetRejecting"}', value: 1 }
          - { labels: '{alertname="StreamdetLosingMessages"}', value: 1 }
          - { labels: '{alertname="StreamdetStorageFailing"}', value: 1 }
          - { labels: '{alertname="StreamdetConfigRefused"}', value: 1 }
          - { labels: '{alertname="StreamdetPluginFailing"}', value: 1 }
          - { labels: '{alertname="StreamdetFitFailing"}', value: 1 }
          - { labels: '{alertname="StreamdetWorkerRestarted"}', value: 1 }
          - { labels: '{alertname="StreamdetClientRefused"}', value: 1 }
          - { labels: '{alertname="StreamdetStreamEvicted"}', value: 1 }
          - { labels: '{alertname="StreamdetNoStreams"}', value: 1 }
          - { labels: '{alertname="StreamdetSamplesUnjudged"}', value: 1 }
          - { labels: '{alertname="StreamdetSenderRestarting"}', value: 1 }
          - { labels: '{alertname="StreamdetWorkerStalled"}', value: 1 }
          - { labels: '{alertname="StreamdetOutOfFiles"}', value: 1 }
          - { labels: '{alertname="StreamdetStateDamaged"}', value: 1 }
          - { labels: '{alertname="StreamdetSinkBehind"}', value: 1 }

  - name: an alarm's alert has its finding and link, and stays the same alert when the finding changes
    interval: 1m
    input_series:
      - { series: 'streamdet_stream_severity{instance="a", stream="pump1"}', values: 1 1 2 3 }
      - series: 'streamdet_stream_open_alarm{instance="a", stream="pump1", kind="change", severity="notice", finding="x is higher", url="http://a/alarm?id=1"}'
        values: 1 stale
      - series: 'streamdet_stream_open_alarm{instance="a", stream="pump1", kind="change", severity="notice", finding="y is higher", url="http://a/alarm?id=1"}'
        values: _ 1 1 stale
      - series: 'streamdet_stream_open_alarm{instance="a", stream="pump1", kind="sensor", severity="warning", finding="z is stuck", url="http://a/alarm?id=2"}'
        values: _ _ 2 stale
      - series: 'streamdet_stream_open_alarm{instance="a", stream="pump1", kind="change", severity="danger", finding="y is higher", url="http://a/alarm?id=1"}'
        values: _ _ _ 3
      - series: 'streamdet_stream_open_alarm{instance="b", stream="pump1", kind="change", severity="danger", finding="another plant", url="http://b/alarm?id=3"}'
        values: 3x3
    promql_expr_test:
      # The value is the time at which the alert began.
      - expr: ALERTS_FOR_STATE
        eval_time: 1m
        exp_samples:
          - { labels: 'ALERTS_FOR_STATE{alertname="StreamdetAlarm", instance="a", stream="pump1", severity="info"}', value: 0 }
          - { labels: 'ALERTS_FOR_STATE{alertname="StreamdetAbsent", job="streamdet", severity="critical"}', value: 0 }
    alert_rule_test:
      - alertname: StreamdetAlarm
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: a, stream: pump1, severity: info }
            exp_annotations:
              summary: "pump1 has an open alarm (notice): y is higher"
              description: "Notice: y is higher http://a/alarm?id=1\n"
      - alertname: StreamdetAlarm
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: a, stream: pump1, severity: warning }
            exp_annotations:
              summary: "pump1 has an open alarm (warning): z is stuck"
              description: "Notice: y is higher http://a/alarm?id=1\nWarning: z is stuck http://a/alarm?id=2\n"
      - alertname: StreamdetAlarm
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: a, stream: pump1, severity: critical }
            exp_annotations:
              summary: "pump1 has an open alarm (danger): y is higher"
              description: "Danger: y is higher http://a/alarm?id=1\n"

  - name: the alert of a stream that is not watched has the reason and a link
    interval: 1m
    input_series:
      - { series: 'streamdet_stream_stale{instance="a", stream="hall/fan&1"}', values: 1x3 }
      - { series: 'streamdet_stream_stale_reason{instance="a", stream="hall/fan&1", explanation="its messages have stopped"}', values: 1x3 }
      - { series: 'streamdet_pages_info{instance="a", url="http://a"}', values: 1x3 }
    alert_rule_test:
      - alertname: StreamdetStreamStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: a, stream: hall/fan&1, severity: warning }
            exp_annotations:
              summary: "hall/fan&1 is not being watched: its messages have stopped"
              description: "It has had no decision for too long. http://a/stream?name=hall%2Ffan%261"

  - name: a daemon that is not listed, learns for ever, or started on damaged state does not pass in silence
    interval: 1m
    input_series:
      - { series: 'streamdet_streams{state="learning"}', values: 1x70 }
      - { series: 'streamdet_storage_errors_total{kind="damaged"}', values: 1x70 }
      - { series: 'streamdet_process_start_time_seconds', values: 0x70 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="StreamdetAbsent"}', value: 1 }
          - { labels: '{alertname="StreamdetStateDamaged"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="StreamdetAbsent"}', value: 1 }
          - { labels: '{alertname="StreamdetNotJudgedYet"}', value: 1 }

  - name: a restart of a minute alerts nobody
    interval: 1m
    input_series:
      - { series: 'up{job="streamdet"}', values: 1x4 0 1x10 }
      - { series: 'streamdet_ready', values: 1x4 _ 0 1x9 }
      - { series: 'streamdet_rejected_total{reason="shape"}', values: 7x4 _ 0x10 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[15m])', eval_time: 15m, exp_samples: [] }
