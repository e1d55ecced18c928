# Findings and links are looked up in the annotations. As labels, each change in them would end the alert and start another.
groups:
  - name: streamdet-machines
    rules:
      - alert: StreamdetAlarm
        expr: streamdet_stream_severity == 1 unless streamdet_stream_silenced == 1
        labels: { severity: info }
        annotations: &alarm
          summary: >-
            {{ $labels.stream }} has an open alarm
            {{- range printf "topk(1, streamdet_stream_open_alarm{instance=%q, stream=%q})" $labels.instance $labels.stream | query }}
            ({{ .Labels.severity }}): {{ .Labels.finding }}{{ end }}
          # A stream can have an alarm about its machine and one about its sensor at once.
          description: |-
            {{ range printf "streamdet_stream_open_alarm{instance=%q, stream=%q}" $labels.instance $labels.stream | query | sortByLabel "kind" -}}
            {{ title .Labels.severity }}: {{ .Labels.finding }} {{ .Labels.url }}
            {{ end }}

      - alert: StreamdetAlarm
        expr: streamdet_stream_severity == 2 unless streamdet_stream_silenced == 1
        labels: { severity: warning }
        annotations: *alarm

      - alert: StreamdetAlarm
        expr: streamdet_stream_severity == 3 unless streamdet_stream_silenced == 1
        labels: { severity: critical }
        annotations: *alarm

      - alert: StreamdetUnlistedAlarm
        expr: sum without (kind) (streamdet_open_alarms) > streamdet_silenced_open_alarms unless sum without (stream) (streamdet_stream_alarm unless streamdet_stream_silenced == 1) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A stream without series of its own has an open alarm on {{ $labels.instance }}"
          description: >-
            limits.metric_streams bounds the series. `streamdet events --open` names the stream, and so does the live page:
            {{ range printf "streamdet_pages_info{instance=%q}" $labels.instance | query }}{{ .Labels.url }}/{{ end }}

      # An alarm can be raised and cleared between two scrapes.
      - alert: StreamdetAlarmRaised
        expr: increase(streamdet_alarms_total[5m]) > 0
        labels: { severity: info }
        annotations:
          summary: "A {{ $labels.kind }} alarm was raised on {{ $labels.instance }}"
          description: >-
            `streamdet events --since 10min` lists it, and so does the live page:
            {{ range printf "streamdet_pages_info{instance=%q}" $labels.instance | query }}{{ .Labels.url }}/{{ end }}

      - alert: StreamdetStreamStale
        expr: streamdet_stream_stale == 1 unless streamdet_stream_silenced == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.stream }} is not being watched
            {{- range printf "streamdet_stream_stale_reason{instance=%q, stream=%q}" $labels.instance $labels.stream | query }}:
            {{ .Labels.explanation }}{{ end }}
          description: >-
            It has had no decision for too long.
            {{ range printf "streamdet_pages_info{instance=%q}" $labels.instance | query }}{{ .Labels.url }}/stream?name={{ urlquery $labels.stream }}{{ end }}

      - alert: StreamdetUnlistedStale
        expr: sum without (state) (streamdet_streams{state="stale"}) > 0 unless sum without (stream) (streamdet_stream_stale) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A stream without series of its own is not being watched on {{ $labels.instance }}"
          description: >-
            The live page lists stale streams after those with alarms:
            {{ range printf "streamdet_pages_info{instance=%q}" $labels.instance | query }}{{ .Labels.url }}/{{ end }}

      - alert: StreamdetNotJudgedYet
        expr: streamdet_streams{state=~"learning|waiting"} > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "A stream on {{ $labels.instance }} has been {{ $labels.state }} for an hour"
          description: >-
            It is not judged until it has a model and a whole window. The live page shows how far it is:
            {{ range printf "streamdet_pages_info{instance=%q}" $labels.instance | query }}{{ .Labels.url }}/{{ end }}

      # An evicted stream has no series, so its other alerts end as if it had recovered.
      - alert: StreamdetStreamEvicted
        expr: increase(streamdet_evictions_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has forgotten a stream"
          description: "Name a stream exactly in the config, and it stays stale instead."

      - alert: StreamdetNoStreams
        expr: sum without (state) (streamdet_streams) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has no streams"
          description: "No machine is being watched. Check the senders."

      - alert: StreamdetSamplesUnjudged
        expr: increase(streamdet_unjudged_samples_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gave up samples for lack of a model"
          description: "The log names the stream."

      - alert: StreamdetSenderRestarting
        expr: increase(streamdet_sender_restarts_total[10m]) > 10 * sum without (state) (streamdet_streams)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Senders to {{ $labels.instance }} keep starting again"
          description: "Two senders may be using one name, so that their machines are mixed."

  - name: streamdet-daemon
    rules:
      - alert: StreamdetAbsent
        expr: absent(up{job="streamdet"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus knows of no streamdet daemon"
          description: "No machine is being watched. List the daemons in streamdet.targets.yml."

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

      - alert: StreamdetWorkerStalled
        expr: streamdet_workers_stalled > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A worker on {{ $labels.instance }} does not answer"
          description: "Its streams are not being judged. It is replaced after two minutes."

      - alert: StreamdetOutOfFiles
        expr: increase(streamdet_connections_turned_away_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} turns clients away for lack of open files"
          description: "Raise its limit: LimitNOFILE in the systemd unit."

      # Damage is mostly found at the start, before the first scrape, where `increase` cannot see it.
      - alert: StreamdetStateDamaged
        expr: increase(streamdet_storage_errors_total{kind=~"damaged|dropped"}[1h]) > 0 or (streamdet_storage_errors_total{kind="damaged"} > 0 and ignoring (kind) time() - streamdet_process_start_time_seconds < 3600)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost stored state"
          description: "A stream may have started afresh. Read the log, and check the storage."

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

      - alert: StreamdetSinkBehind
        expr: streamdet_plugin_queued{role="sink"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The sink {{ $labels.plugin }} on {{ $labels.instance }} is not keeping up"
          description: "Events have been waiting for it for ten minutes."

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
