# lake, writing its Parquet to MinIO. Every port is published on loopback only, and the passwords are
# for local use. docs/install.md describes the profiles.
#
#   docker compose up --wait
services:
  lake:
    build: .
    command: [broker]
    environment:
      ADVERTISED_LISTENER_URL: tcp://127.0.0.1:9092
      ALLOW_ANONYMOUS: "true"
      HTTP_HOSTS: lake
      STORAGE_ENGINE: ${LAKE_STORAGE_ENGINE:-file://./data}
      DATA_LAKE: s3://lake/
      AWS_ENDPOINT: http://minio:9000
      AWS_ALLOW_HTTP: "true"
      AWS_ACCESS_KEY_ID: minioadmin
      AWS_SECRET_ACCESS_KEY: minioadmin
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:8081:8081
    volumes:
      - lake:/var/lib/lake
      - ./etc/schema:/var/lib/lake/etc/schema:ro
    depends_on:
      minio:
        condition: service_healthy
      postgres:
        condition: service_healthy
        required: false
    healthcheck:
      test: [CMD, lake, status]
      interval: 5s
      retries: 30
    # Time to flush the lake.
    stop_grace_period: 30s

  minio:
    # Docker Hub no longer serves MinIO's images.
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    working_dir: /data
    # A top-level folder is a bucket: `lake` for the Parquet, and `log` for an s3:// storage engine.
    entrypoint: [sh, -c]
    command: ["mkdir -p lake log && exec minio server . --address 0.0.0.0:9000 --console-address 0.0.0.0:9001"]
    environment:
      MINIO_ROOT_USER: minioadmin
      MINIO_ROOT_PASSWORD: minioadmin
      MINIO_UPDATE: "off"
    ports:
      - 127.0.0.1:9000:9000
      - 127.0.0.1:9001:9001
    volumes:
      - minio:/data
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30

  postgres:
    profiles: [postgres]
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: lake
      POSTGRES_PASSWORD: lake
      POSTGRES_DB: lake
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP, since the server that sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, lake]
      interval: 2s
      retries: 30

  # On port 19092, which leaves 9092 to lake.
  kafka:
    profiles: [kafka]
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:19092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS: 0
      KAFKA_GROUP_CONSUMER_ASSIGNOR_OFFLOAD_ENABLE: "false"
      KAFKA_LOG_CLEANER_BACKOFF_MS: 200
      KAFKA_LOG_INITIAL_TASK_DELAY_MS: 100
      KAFKA_LOG_RETENTION_CHECK_INTERVAL_MS: 500
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
    ports:
      - 127.0.0.1:19092:19092
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-cluster.sh", "cluster-id", "--bootstrap-server", "127.0.0.1:19092"]
      interval: 5s
      retries: 30

volumes:
  lake:
  minio:
  postgres:
