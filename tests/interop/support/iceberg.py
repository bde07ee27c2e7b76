"""An Iceberg table as outside readers see it: PyIceberg, DuckDB and Spark."""

import os
import pickle
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pyarrow import fs
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable

from services.minio import KEY, Minio
from support.programs import CACHE

Rows = list[tuple[Any, ...]]

SERVER = Path(__file__).parents[1] / "iceberg" / "sql_server.py"


@dataclass(frozen=True)
class Sql:
    """A running DuckDB or Spark."""

    questions: IO[bytes]
    answers: IO[bytes]

    def __call__(self, sql: str) -> Rows:
        pickle.dump(sql, self.questions)
        self.questions.flush()
        rows: Rows | str = pickle.load(self.answers)
        assert not isinstance(rows, str), rows
        return rows


@contextmanager
def sql_engine(name: str, folder: Path) -> Iterator[Sql]:
    """Starts `duckdb` or `spark`, which may leave files in `folder`."""
    command: list[str | Path] = [CACHE / name / "bin" / "python", SERVER, name]
    env = {
        "HOME": str(folder),
        "PATH": f"{CACHE / name / 'bin'}:{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "TZ": "UTC",
    }
    with subprocess.Popen(
        command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdin
        assert child.stdout
        yield Sql(child.stdin, child.stdout)


@dataclass(frozen=True)
class IcebergTable:
    """The table in a folder, or under an `s3://` prefix of `minio`."""

    location: str
    duckdb: Sql
    minio: Minio | None = None

    def __post_init__(self) -> None:
        if self.minio:
            self.duckdb(f"""CREATE OR REPLACE SECRET (
                TYPE s3, KEY_ID '{KEY}', SECRET '{KEY}', REGION 'us-east-1',
                ENDPOINT '{self.minio.address}', URL_STYLE 'path', USE_SSL false)""")
            # DuckDB otherwise asks twice for the version hint, and fails if it changed between.
            self.duckdb("SET force_download = true")

    @property
    def properties(self) -> dict[str, str]:
        """What PyIceberg needs to reach the files."""
        if not self.minio:
            return {}
        return {
            "s3.endpoint": f"http://{self.minio.address}",
            "s3.access-key-id": KEY,
            "s3.secret-access-key": KEY,
            "s3.region": "us-east-1",
        }

    def files(self) -> list[str]:
        """Every file in its folder, live or not, from that folder on."""
        store, root = fs.LocalFileSystem(), self.location.removeprefix("s3://")
        if self.minio:
            store = self.minio.filesystem()
        found = store.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=True))
        return sorted(each.path.removeprefix(f"{root}/") for each in found if each.is_file)

    def exists(self) -> bool:
        """Whether a reader can open it yet."""
        return "metadata/version-hint.text" in self.files()

    def query(self, sql: str) -> Rows:
        """Runs a SELECT in DuckDB, where the table is `lake`."""
        location = self.location.replace("'", "''")
        return self.duckdb(f"WITH lake AS NOT MATERIALIZED (FROM iceberg_scan('{location}')) {sql}")

    def open(self) -> StaticTable:
        """Its newest version, as PyIceberg finds it from the folder."""
        return StaticTable.from_metadata(self.location, self.properties)

    def live_files(self) -> list[Any]:
        """The data files of its newest snapshot."""
        return [task.file for task in self.open().scan().plan_files()]

    def catalog(self, http: str, login: tuple[str, str] | None = None) -> RestCatalog:
        """PyIceberg's client for the catalog on a broker's HTTP port."""
        properties: dict[str, Any] = {"uri": f"http://{http}/iceberg", **self.properties}
        if login:
            basic = {"username": login[0], "password": login[1]}
            properties["auth"] = {"type": "basic", "basic": basic}
        return RestCatalog("lake", **properties)

    def row_count(self) -> int:
        """The rows that DuckDB sees, having checked that they are a gapless start of each partition."""
        partitions = self.query("""
            SELECT count(*), max(_kafka.offset) + 1, sum(_kafka.offset)
            FROM lake GROUP BY _kafka.topic_id, _kafka.partition""")
        for rows, end_offset, offset_sum in partitions:
            assert (rows, offset_sum) == (end_offset, rows * (rows - 1) // 2), partitions
        return sum(rows for rows, _, _ in partitions)
