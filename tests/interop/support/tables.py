"""A table of the lake as outside readers see it, on disk or in MinIO."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas
from pyarrow import fs

from services.minio import BUCKET, KEY, Minio

Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class LocalTable:
    """The table in `folder`."""

    folder: Path

    def exists(self) -> bool:
        """Whether it has a file yet."""
        return any(self.folder.glob("*/*.parquet"))

    def query(self, sql: str) -> Rows:
        """Runs `sql` in DuckDB, where the table is the view `lake`."""
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.read_parquet(f"{self.folder}/*/*.parquet").create_view("lake")
            return database.sql(sql).fetchall()

    def frame(self) -> pandas.DataFrame:
        """The whole table, as pandas reads its folder."""
        return pandas.read_parquet(self.folder)


@dataclass(frozen=True)
class S3Table:
    """The table under `prefix` in MinIO's bucket."""

    minio: Minio
    prefix: str

    def exists(self) -> bool:
        """Whether it has a file yet."""
        selector = fs.FileSelector(f"{BUCKET}/{self.prefix}", allow_not_found=True, recursive=True)
        return any(entry.is_file for entry in self.minio.filesystem().get_file_info(selector))

    def query(self, sql: str) -> Rows:
        """Runs `sql` in DuckDB's shell, where the table is the view `lake`.

        DuckDB on PyPI would download its S3 extension. conda-forge ships one, which is unsigned.
        """
        script = f"""
            SET autoinstall_known_extensions = false;
            LOAD httpfs;
            .output /dev/null
            CREATE SECRET (
                TYPE s3, KEY_ID '{KEY}', SECRET '{KEY}', REGION 'us-east-1',
                ENDPOINT '{self.minio.address}', URL_STYLE 'path', USE_SSL false);
            .output
            CREATE VIEW lake AS FROM 's3://{BUCKET}/{self.prefix}/*/*.parquet';
            {sql};
        """
        done = subprocess.run(
            ["duckdb", "-unsigned", "-bail", "-jsonlines"],
            input="\n".join(line.strip() for line in script.splitlines()),
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return [tuple(json.loads(line).values()) for line in done.stdout.splitlines()]

    def frame(self) -> pandas.DataFrame:
        """The whole table, as pandas reads its folder."""
        return pandas.read_parquet(f"{BUCKET}/{self.prefix}", filesystem=self.minio.filesystem())


Table = LocalTable | S3Table
