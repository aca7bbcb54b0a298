# One server and Prometheus, reachable from this machine only:
#     docker compose --file deploy/compose.yaml up --build
# Add `--file deploy/compose.gpu.yaml` to give the server the GPUs.
name: boxsieve

services:
  boxsieve:
    image: boxsieve
    build: ..
    environment:
      BOXSIEVE_LOG_FORMAT: json
      BOXSIEVE_METRICS_PORT: "9464"
    ports:
      - 127.0.0.1:50051:50051
    read_only: true
    tmpfs:
      - /tmp
    volumes:
      - kernels:/var/cache/boxsieve
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The server drains for up to 25 s, and Compose would wait only 10.
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring:/etc/prometheus/monitoring:ro
      - metrics:/prometheus
    restart: unless-stopped

volumes:
  kernels:
  metrics:
