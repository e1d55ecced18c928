# Alerts for zones C and D of ISO 20816-3. The limits depend on the machine, so prometheus.yml does not load this file
# until you have checked them. Those below are for GROUP 2 ON A RIGID SUPPORT.
#
# Where each zone begins, as velocity RMS in mm/s from 10 to 1,000 Hz, measured on the bearing housing:
#
#   Machine                      Support    B     C     D
#   Group 2, 15 to 300 kW        rigid      1.4   2.8   4.5
#                                flexible   2.3   4.5   7.1
#   Group 1, more than 300 kW    rigid      2.3   4.5   7.1
#                                flexible   3.5   7.1   11.0
#
# Below 600 rpm the standard measures from 2 Hz, so these rules may read too low there.
#
# Set the two numbers marked "limit", and the streams that they are for: ".+" is all, and "pump.*|fan1" is some.
# For machines with other limits, copy the group and give the copy another name.
groups:
  - name: iso20816-group-2-rigid
    rules:
      # It has no upper bound, so that a machine which hovers at the edge of zone D does not keep starting the wait again.
      - alert: StreamdetVibrationZone
        expr: |
          streamdet_stream_velocity_mm_per_second{stream=~".+"} > 2.8  # limit
          unless ignoring (channel) streamdet_stream_silenced == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.stream }} has reached zone C of ISO 20816: {{ printf "%.1f" $value }} mm/s on {{ $labels.channel }}'
          description: >-
            It should not run like this for long: plan a repair.
            {{ range printf "streamdet_pages_info{instance=%q}" $labels.instance | query }}{{ .Labels.url }}/stream?name={{ urlquery $labels.stream }}{{ end }}

      - alert: StreamdetVibrationZone
        expr: |
          streamdet_stream_velocity_mm_per_second{stream=~".+"} > 4.5  # limit
          unless ignoring (channel) streamdet_stream_silenced == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.stream }} has reached zone D of ISO 20816: {{ printf "%.1f" $value }} mm/s on {{ $labels.channel }}'
          description: >-
            Vibration this strong can damage the machine: look at it now.
            {{ range printf "streamdet_pages_info{instance=%q}" $labels.instance | query }}{{ .Labels.url }}/stream?name={{ urlquery $labels.stream }}{{ end }}
