# Two replicas, PostgreSQL, a bucket and a nightly job. docs/deploying.md says how to start it.
name: nearkin

x-nearkin: &nearkin
  environment:
    NEARKIN_API_KEY: ${NEARKIN_API_KEY:?}
    NEARKIN_QUERY_KEY: ${NEARKIN_QUERY_KEY:?}
    NEARKIN_STORE: s3://nearkin/store
    NEARKIN_EVENTS: postgresql://nearkin:${POSTGRES_PASSWORD:?}@postgres/nearkin
    AWS_ENDPOINT_URL: http://bucket:8333
    AWS_ACCESS_KEY_ID: nearkin
    AWS_SECRET_ACCESS_KEY: ${BUCKET_SECRET:?}
  read_only: true
  init: true
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    make-bucket: { condition: service_completed_successfully }

x-replica: &replica
  <<: *nearkin
  build: { context: ., target: serving }
  volumes: [/data, /tmp]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]

services:
  # Two services, since Compose can give two copies of one the same port of a range.
  replica-1:
    <<: *replica
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:50052:50051"]

  nightly:
    <<: *nearkin
    build: { context: ., target: full }
    image: nearkin:full
    command: [serve, --config, /job/job.toml, --retrain-every, 1d]
    volumes: ["./examples:/job:ro", /data, /tmp]

  postgres:
    image: docker.io/library/postgres:15
    environment:
      POSTGRES_USER: nearkin
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["events:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nearkin]
      interval: 2s
      retries: 30

  bucket:
    image: docker.io/chrislusf/seaweedfs:4.48
    # Only S3's two ports ask for keys, so the others stay inside its container. Its gRPC port does
    # so from release 4.46 on, and only where there is a signing key.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0,
              -s3.port.iceberg=0, -s3.port.lance=0, -master.volumeSizeLimitMB=1024, -volume.max=0]
    environment:
      AWS_ACCESS_KEY_ID: nearkin
      AWS_SECRET_ACCESS_KEY: ${BUCKET_SECRET:?}
      WEED_JWT_FILER_SIGNING_KEY: ${BUCKET_SECRET:?}
    volumes: ["bucket:/data"]
    restart: unless-stopped

  make-bucket:
    image: docker.io/chrislusf/seaweedfs:4.48
    network_mode: service:bucket
    environment:
      WEED_JWT_FILER_SIGNING_KEY: ${BUCKET_SECRET:?}
    entrypoint: [sh, -c]
    command:
      - |
        ask() { echo "$$1" | weed shell -master=127.0.0.1:9333; }
        until ask s3.bucket.list | grep -w nearkin; do ask 's3.bucket.create -name nearkin'; sleep 1; done

volumes:
  events:
  bucket:
