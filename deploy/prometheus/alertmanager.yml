# Mails each alert with its words and its link. Put in your own mail server and addresses.
global:
  smtp_smarthost: localhost:25
  smtp_from: streamdet@example.com
  # For a server on another machine, delete this line, and set smtp_auth_username and smtp_auth_password_file.
  smtp_require_tls: false

route:
  receiver: maintenance
  # One thread for each machine. An alarm that gets worse then reads as worse, and not as resolved.
  group_by: [alertname, instance, stream]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h

receivers:
  - name: maintenance
    email_configs:
      - to: maintenance@example.com
        send_resolved: true
        headers:
          Subject: >-
            {{ with .Alerts.Firing }}{{ (index . 0).Annotations.summary }}
            {{- else }}Resolved: {{ (index .Alerts 0).Annotations.summary }}{{ end }}
        html: ""
        text: |
          {{ range or .Alerts.Firing .Alerts }}{{ if eq .Status "resolved" }}Resolved: {{ end }}{{ .Annotations.summary }}
          {{ .Annotations.description }}
          {{ end }}

inhibit_rules:
  # Zone D of ISO 20816 lies beyond zone C, so both alerts fire.
  - source_matchers: [alertname = StreamdetVibrationZone, severity = critical]
    target_matchers: [alertname = StreamdetVibrationZone, severity = warning]
    equal: [instance, stream, channel]
