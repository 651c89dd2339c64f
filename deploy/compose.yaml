# One machine, with its monitoring. Every port is on loopback. See docs/deployment.md.
name: signqa

services:
  signqa:
    image: signqa:0.1.0-cpu
    build: {context: .., dockerfile: deploy/docker/cpu.Dockerfile}
    environment:
      SIGNQA_API_KEY: ${SIGNQA_API_KEY:?set it to a random key}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    init: true
    shm_size: 256m
    stop_grace_period: 45s
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      start_period: 2m

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [api_key]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana-source.yaml:/etc/grafana/provisioning/datasources/signqa.yaml:ro
      - ./monitoring/grafana-folder.yaml:/etc/grafana/provisioning/dashboards/signqa.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/signqa.json:ro
    restart: unless-stopped

secrets:
  api_key: {environment: SIGNQA_API_KEY}

volumes:
  data:
  metrics:
