FROM python:3.12-slim
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint requirements.txt '.[postgres]' \
    && useradd --uid 10001 --create-home zonewise
WORKDIR /home/zonewise
USER 10001
EXPOSE 8470
CMD ["zonewise", "serve", "--web-only", "--host", "0.0.0.0"]
