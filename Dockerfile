FROM python:3.12-slim AS build
COPY . /src
RUN python -m venv /opt/zonewise \
    && /opt/zonewise/bin/pip install --no-cache-dir --constraint /src/requirements.txt '/src[postgres]'

FROM python:3.12-slim
RUN groupadd --gid 10001 zonewise && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp zonewise
COPY --from=build /opt/zonewise /opt/zonewise
# Only /tmp is written to, so the root file system can be read-only.
ENV PATH=/opt/zonewise/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 8470
CMD ["zonewise", "serve", "--web-only", "--host", "0.0.0.0"]
