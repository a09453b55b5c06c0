# Needs RNMF_API_KEY, POSTGRES_PASSWORD and REDIS_PASSWORD: see docs/operations.md.
name: rnmf

# Each setting is passed on by name. Given all of .env, every container would hold every secret.
x-settings: &settings
  RNMF_DATABASE_URL: postgresql://rnmf:${POSTGRES_PASSWORD:?set it to a random hex string}@postgres:5432/rnmf
  RNMF_REDIS_URL: redis://:${REDIS_PASSWORD:?set it to a random hex string}@redis:6379/0
  RNMF_LOG_LEVEL: ${RNMF_LOG_LEVEL:-}
  RNMF_MAX_UPLOAD_BYTES: ${RNMF_MAX_UPLOAD_BYTES:-}
  RNMF_MAX_JSON_BYTES: ${RNMF_MAX_JSON_BYTES:-}
  RNMF_UPLOAD_MEMORY_BYTES: ${RNMF_UPLOAD_MEMORY_BYTES:-}
  RNMF_MAX_READ_SECONDS: ${RNMF_MAX_READ_SECONDS:-}
  RNMF_MAX_QUEUED_JOBS: ${RNMF_MAX_QUEUED_JOBS:-}
  RNMF_MAX_WAIT_SECONDS: ${RNMF_MAX_WAIT_SECONDS:-}
  RNMF_MAX_WAITING_CALLERS: ${RNMF_MAX_WAITING_CALLERS:-}
  RNMF_WORKER_MEMORY_BYTES: ${RNMF_WORKER_MEMORY_BYTES:-}
  RNMF_WORKER_THREADS: ${RNMF_WORKER_THREADS:-}
  RNMF_CREW_REDIS_URLS: ${RNMF_CREW_REDIS_URLS:-}
  RNMF_MAX_RUN_SECONDS: ${RNMF_MAX_RUN_SECONDS:-}
  RNMF_MAX_FAILURES: ${RNMF_MAX_FAILURES:-}
  RNMF_LEASE_SECONDS: ${RNMF_LEASE_SECONDS:-}
  RNMF_CHECKPOINT_SECONDS: ${RNMF_CHECKPOINT_SECONDS:-}
  RNMF_SLICE_SECONDS: ${RNMF_SLICE_SECONDS:-}

x-rnmf: &rnmf
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  environment: *settings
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
      <<: *settings
      RNMF_API_KEY: ${RNMF_API_KEY:?set it to a long random string}
    ports:
      - ${RNMF_PUBLISH:-127.0.0.1:8000}:8000
    deploy:
      resources:
        limits:
          memory: ${RNMF_API_MEMORY:-4g}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *rnmf
    command: [rnmf, worker]
    deploy:
      replicas: 2
      # A worker takes all that its container may use, so each needs limits of its own.
      resources:
        limits:
          cpus: ${RNMF_WORKER_CPUS:-2}
          memory: ${RNMF_WORKER_MEMORY:-4g}
    healthcheck:
      test: [CMD, rnmf, worker, --check]
      interval: 30s
      start_period: 60s

volumes:
  database:
  kernels:
