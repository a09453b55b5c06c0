# Needs RNMF_API_KEY, POSTGRES_PASSWORD and REDIS_PASSWORD: see docs/operations.md.
name: rnmf

x-connections: &connections
  RNMF_DATABASE_URL: postgresql://rnmf:${POSTGRES_PASSWORD:?set it to a random hex string}@postgres:5432/rnmf
  RNMF_REDIS_URL: redis://:${REDIS_PASSWORD:?set it to a random hex string}@redis:6379/0

x-rnmf: &rnmf
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  environment: *connections
  volumes:
    - kernels:/var/cache/rnmf
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rnmf
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a random hex string}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rnmf]
      interval: 2s
      retries: 30

  # Redis holds nothing that cannot be lost, so it keeps nothing on disk.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it to a random hex string}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it to a random hex string}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *rnmf
    command: [rnmf, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *rnmf
    command: [rnmf, serve, --host, 0.0.0.0, --port, "8000", --workers, "0"]
    environment:
      <<: *connections
      RNMF_API_KEY: ${RNMF_API_KEY:?set it to a long random string}
    ports:
      - ${RNMF_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *rnmf
    command: [rnmf, worker]
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, rnmf, worker, --check]
      interval: 30s
      start_period: 60s

volumes:
  database:
  kernels:
