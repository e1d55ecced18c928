groups:
  - name: streamdet-machines
    rules:
      - alert: StreamdetAlarm
        expr: streamdet_stream_alarm == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.stream }} has an open alarm"
          description: "`streamdet events --open` says which kind, and in which channels."

      - alert: StreamdetUnlistedAlarm
        expr: sum without (kind) (streamdet_open_alarms) > 0 unless sum without (stream) (streamdet_stream_alarm) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A stream without series of its own has an open alarm on {{ $labels.instance }}"
          description: "`streamdet events --open` names it. limits.metric_streams bounds the series."

      # An alarm can be raised and cleared between two scrapes.
      - alert: StreamdetAlarmRaised
        expr: increase(streamdet_alarms_total[5m]) > 0
        labels: { severity: info }
        annotations:
          summary: "A {{ $labels.kind }} alarm was raised on {{ $labels.instance }}"
          description: "`streamdet events --since 10min` lists it."

      - alert: StreamdetStreamStale
        expr: streamdet_stream_stale == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} has fallen silent"
          description: "Its machine is not being watched. Check the sensor and its sender."

      - alert: StreamdetUnlistedStale
        expr: sum without (state) (streamdet_streams{state="stale"}) > 0 unless sum without (stream) (streamdet_stream_stale) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A stream without series of its own has fallen silent on {{ $labels.instance }}"
          description: "The live page lists stale streams first."

  - name: streamdet-daemon
    rules:
      - alert: StreamdetDown
        expr: up{job="streamdet"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer"
          description: "No machine is being watched. Read its log."

      - alert: StreamdetNotReady
        expr: streamdet_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The daemon at {{ $labels.instance }} is not serving"
          description: "It is stuck in starting or stopping. Read its log."

      - alert: StreamdetBehind
        expr: streamdet_lag_seconds > 30
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The daemon at {{ $labels.instance }} is behind its senders"
          description: "Decisions are late. Add workers, or lengthen the hop."

      - alert: StreamdetRejecting
        expr: increase(streamdet_rejected_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses messages: {{ $labels.reason }}"
          description: "The log names the stream and the cause."

      - alert: StreamdetLosingMessages
        expr: increase(streamdet_lost_messages_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages for {{ $labels.instance }} never came"
          description: "Use a sender that resends, or give it a larger buffer."

      - alert: StreamdetStorageFailing
        expr: streamdet_storage_ok == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The daemon at {{ $labels.instance }} cannot write its state"
          description: "Detection goes on, but a restart would lose alarms. Check the disk."

      - alert: StreamdetConfigRefused
        expr: streamdet_config_ok == 0
        labels: { severity: warning }
        annotations:
          summary: "The daemon at {{ $labels.instance }} refused a reload"
          description: "It runs on the old config, and may fail at its next start. Run `streamdet serve --check`."

      - alert: StreamdetPluginFailing
        expr: increase(streamdet_plugin_events_total{outcome=~"failed|dropped"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.role }} {{ $labels.plugin }} on {{ $labels.instance }} is failing"
          description: "Samples or alarms are not getting through it. The log has the cause."

      - alert: StreamdetFitFailing
        expr: increase(streamdet_fits_total{result="failed"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A stream on {{ $labels.instance }} could not learn its baseline"
          description: "It decides nothing until it has. The log has the cause."

      - alert: StreamdetWorkerRestarted
        expr: increase(streamdet_worker_restarts_total[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A worker on {{ $labels.instance }} was replaced"
          description: "Check the log and the memory limit."

      - alert: StreamdetClientRefused
        expr: increase(streamdet_refused_clients_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses a client's key"
          description: "The log has its address and key."
