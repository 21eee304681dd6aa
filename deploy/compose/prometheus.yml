global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/alerts.yml]

scrape_configs:
  - job_name: clickloop
    authorization:
      credentials_file: /run/secrets/monitor-token
    # A service's name resolves to all its containers, so `--scale` needs no change here.
    dns_sd_configs:
      - names: [api, bandit, deers, trainer]
        type: A
        port: 8080
        refresh_interval: 5s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: role
