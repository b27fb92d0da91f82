# Two nodes on PostgreSQL and a ClickHouse server, at 127.0.0.1:8000 and 127.0.0.1:8001.
# This file has not been run: the machines that Assay is tested on have no Docker.
#
#   for name in ASSAY_SECRET_KEY ASSAY_API_KEY POSTGRES_PASSWORD CLICKHOUSE_PASSWORD; do
#     echo "$name=$(openssl rand -hex 32)"
#   done > .env
#   docker compose up

x-node: &node
  build: .
  restart: unless-stopped
  stop_grace_period: 60s
  environment:
    ASSAY_SECRET_KEY: ${ASSAY_SECRET_KEY:?see the top of compose.yaml}
    ASSAY_API_KEY: ${ASSAY_API_KEY:?}
    ASSAY_PUBLIC_URL: ${ASSAY_PUBLIC_URL:-http://127.0.0.1:8000}
    ASSAY_DATABASE_URL: postgresql://assay:${POSTGRES_PASSWORD:?}@postgres/assay
    ASSAY_CLICKHOUSE_URL: http://assay:${CLICKHOUSE_PASSWORD:?}@clickhouse:8123/assay
  depends_on:
    postgres: { condition: service_healthy }
    clickhouse: { condition: service_healthy }

services:
  first:
    <<: *node
    ports: ["127.0.0.1:8000:8000"]

  second:
    <<: *node
    ports: ["127.0.0.1:8001:8000"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: ["postgres", "-c", "max_wal_size=8GB"]
    environment:
      POSTGRES_USER: assay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "assay"]
      interval: 5s
      retries: 24

  clickhouse:
    image: clickhouse/clickhouse-server:26.12
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: assay
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?}
    ulimits:
      nofile: 262144
    volumes: ["clickhouse:/var/lib/clickhouse"]
    healthcheck:
      test: ["CMD", "wget", "--quiet", "--spider", "http://clickhouse:8123/ping"]
      interval: 5s
      retries: 24

volumes:
  postgres:
  clickhouse:
