# See docs/deployment.md.
name: zonewise

x-zonewise: &zonewise
  build: .
  restart: unless-stopped
  environment:
    SECRET_KEY: ${SECRET_KEY:?make one with openssl rand -hex 32}
    DATABASE_URL: postgres://zonewise:${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}@postgres/zonewise
    REDIS_URL: redis://redis/0
    ALLOWED_HOSTS: ${ALLOWED_HOSTS:-}
  volumes:
    - ${KUBECONFIG_DIR:?a folder with a kubeconfig that user 10001 can read}:/kube:ro

services:
  web:
    <<: *zonewise
    command: zonewise serve --web-only --host 0.0.0.0
    ports: ["127.0.0.1:8470:8470"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz')"]
      interval: 5s
      retries: 20

  # The web process migrates the database, so these wait for it.
  worker:
    <<: *zonewise
    command: celery --app dashboard.celery worker
    depends_on:
      web: {condition: service_healthy}

  beat:
    <<: *zonewise
    command: celery --app dashboard.celery beat
    depends_on:
      web: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: zonewise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, zonewise]
      interval: 3s
      retries: 20

  redis:
    image: redis:7
    restart: unless-stopped

volumes:
  postgres:
