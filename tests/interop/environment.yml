channels:
  - conda-forge
dependencies:
  - docker-compose
  - duckdb-cli=1.5.1
  - duckdb-extension-httpfs=1.5.1
  - minio-server=2025.01.20.14.49.07
  - postgresql
