global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - streamdet.rules.yml

scrape_configs:
  # The rules look for this job's name.
  - job_name: streamdet
    file_sd_configs:
      - files: [streamdet.targets.yml]
