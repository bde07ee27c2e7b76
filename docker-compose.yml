# MinIO for DATA_LAKE=s3://lake/, and a real Kafka to compare lake with. Both listen on loopback only.
#
#   docker compose up --wait
#   LAKE_TEST_MINIO=127.0.0.1:9000 LAKE_TEST_KAFKA=127.0.0.1:19092 tests/interop/run
services:
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A top-level folder of the data directory is a bucket.
    entrypoint: ["sh", "-c", "mkdir -p /data/lake && exec minio server /data --console-address :9001"]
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
      test: ["CMD", "mc", "ready", "local"]
      interval: 2s
      retries: 30

  # On port 19092, which leaves 9092 to lake.
  kafka:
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
  minio:
