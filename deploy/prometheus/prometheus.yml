# Example. Make the token with: zonewise token create prometheus --role viewer --days 365 > zonewise-token
rule_files: [rules.yml]

scrape_configs:
  - job_name: zonewise
    scrape_interval: 30s
    authorization:
      credentials_file: zonewise-token
    static_configs:
      - targets: ["127.0.0.1:8470"]
