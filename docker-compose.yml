# Postgres, the API and workers. docs/operations.md gives the steps, from the password to the first key.
name: treestill

x-treestill: &treestill
  build: .
  # Reaps and forwards signals, so that a stop drains and no killed child lingers.
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &environment
    TREESTILL_DATABASE_URL: postgresql://treestill@postgres:5432/treestill
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD=... in a file named .env}
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: treestill
      POSTGRES_DB: treestill
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, treestill]
      interval: 5s
      retries: 12

  api:
    <<: *treestill
    command: [serve, --workers, "0"]
    environment:
      <<: *environment
      # Without it, a key is made in the volume below. Workers do not get it.
      TREESTILL_SIGNING_KEY: ${TREESTILL_SIGNING_KEY:-}
    volumes:
      - signing-key:/data
    ports:
      - ${TREESTILL_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as http; http.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *treestill
    command: [worker, --pulse-file, /tmp/pulse]
    healthcheck:
      test: [CMD, sh, -c, "find /tmp/pulse -mmin -1 | grep -q ."]
      interval: 30s
      start_period: 60s

volumes:
  database:
  signing-key:
