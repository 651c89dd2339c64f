# For compose.yaml.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: signqa
    authorization: {credentials_file: /run/secrets/api_key}
    static_configs: [{targets: ["signqa:8000"]}]
