global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - streamdet.rules.yml
  # Set its limits for your machines first.
  # - iso20816.rules.yml

# To have people notified, run Alertmanager with alertmanager.yml, and use this line.
# alerting: { alertmanagers: [{ static_configs: [{ targets: ["127.0.0.1:9093"] }] }] }

scrape_configs:
  # The rules look for this job's name.
  - job_name: streamdet
    file_sd_configs:
      - files: [streamdet.targets.yml]
