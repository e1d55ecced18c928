# The daemon, Prometheus and Grafana, each published on this machine's loopback only. See docs/operations.md.
name: streamdet

x-hardened: &hardened
  # Docker takes any signal, even the HUP of a reload, for a stop by hand, which ends `unless-stopped`.
  restart: always
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

services:
  streamdet:
    <<: *hardened
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
      # Passed on from .env, if it is set there.
      args: [INSTALL]
    # The owner of ./data, so that the daemon can read its secret key.
    user: "${STREAMDET_USER:?set it to UID:GID of the owner of ./data}"
    mem_limit: 1g
    # A stop first judges all that sources have acknowledged.
    stop_grace_period: 70s
    volumes:
      - ./data:/data
      - ./streamdet.toml:/etc/streamdet/streamdet.toml:ro
    ports: ["127.0.0.1:5555:5555", "127.0.0.1:5556:5556", "127.0.0.1:9464:9464"]

  prometheus:
    <<: *hardened
    image: prom/prometheus:v2.53.4
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/streamdet.rules.yml:/etc/prometheus/streamdet.rules.yml:ro
      - ./streamdet.targets.yml:/etc/prometheus/streamdet.targets.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *hardened
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: "${GRAFANA_PASSWORD:?choose a password for Grafana}"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/datasource.yml:/etc/grafana/provisioning/datasources/streamdet.yml:ro
      - ../grafana/provider.yml:/etc/grafana/provisioning/dashboards/streamdet.yml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/streamdet.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  prometheus:
  grafana:
