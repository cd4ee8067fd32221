# See docs/deployment.md. Secrets and settings go in .env, beside this file.
name: zonewise

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-zonewise: &zonewise
  <<: *service
  build: .
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  # Long enough for a call to a silent cluster to time out, and its job to be handed over.
  stop_grace_period: 60s
  env_file: [{path: .env, required: false}]
  environment:
    SECRET_KEY: ${SECRET_KEY:?make one with openssl rand -hex 32}
    DATABASE_URL: postgres://zonewise:${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}@postgres/zonewise
    REDIS_URL: redis://redis/0
    ZONEWISE_HEARTBEAT_FILE: /tmp/heartbeat
  volumes:
    - ${KUBECONFIG_DIR:?a folder with a kubeconfig that user 10001 can read}:/kube:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  # The file is touched only while Redis answers.
  healthcheck:
    test: [CMD, sh, -c, 'find "$$ZONEWISE_HEARTBEAT_FILE" -mmin -1 | grep -q .']
    interval: 10s
    start_period: 60s

services:
  migrate:
    <<: *zonewise
    command: zonewise prepare --wait 300
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck: {disable: true}

  web:
    <<: *zonewise
    command: zonewise serve --web-only --host 0.0.0.0 --port 8470
    ports: ["${ZONEWISE_LISTEN:-127.0.0.1:8470}:8470"]
    healthcheck:
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  worker:
    <<: *zonewise
    command: celery --app dashboard.celery --quiet worker --without-gossip --without-heartbeat --concurrency 16
    deploy: {replicas: 2}

  beat:
    <<: *zonewise
    command: celery --app dashboard.celery --quiet beat

  postgres:
    <<: *service
    image: postgres:18
    environment:
      POSTGRES_USER: zonewise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256m
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, zonewise]
      interval: 3s
      retries: 20

  # Nothing in Redis is worth keeping, so it saves nothing, and drops a queue that no worker is reading.
  redis:
    <<: *service
    image: redis:8
    command: [redis-server, --save, "", --maxmemory, 64mb, --maxmemory-policy, allkeys-lru]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 3s
      retries: 20

volumes:
  postgres:
