# A service, a worker, PostgreSQL and S3 on one host. docs/cluster.md says how to start it.
name: apple

x-apple: &apple
  build: .
  init: true
  restart: unless-stopped
  environment:
    APPLE_DATABASE_URL: postgresql://apple@postgres/apple
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    APPLE_BLOB_URL: s3://apple/registry?endpoint=http://s3:8333
    AWS_ACCESS_KEY_ID: apple
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in .env}
    APPLE_KEYS: /srv/keys
    APPLE_JOURNAL: /srv/journal/journal
    APPLE_JOBS: "false" # the service leaves them to the workers, which ignore this
  volumes:
    - keys:/srv/keys
    - journal:/srv/journal
  depends_on:
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }

services:
  service:
    <<: *apple
    command: [serve, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:9092:9092

  worker:
    <<: *apple
    command: [worker]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: apple
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, apple]
      interval: 2s
      retries: 60

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Its other ports ask for no key, so only S3's leaves the container.
    command: [server, -dir=/data, -ip=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    environment:
      AWS_ACCESS_KEY_ID: apple
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in .env}
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60

volumes:
  keys: # mirror it, and never snapshot it
  journal:
  postgres:
  s3:
