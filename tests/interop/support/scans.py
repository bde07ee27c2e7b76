"""How much of a table's files DuckDB reads for a query."""

from pathlib import Path

import duckdb

from support.tables import Rows


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    """A database with no cache of files, where the view `lake` is the table in `folder`."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_external_file_cache = false")
    database.read_parquet(f"{folder}/*/*.parquet", union_by_name=True).create_view("lake")
    return database


def scan(folder: Path, sql: str) -> tuple[Rows, int]:
    """The query's rows, and the bytes that Linux counts this process as reading meanwhile."""
    with connect(folder) as database:
        before = _bytes_read()
        return database.sql(sql).fetchall(), _bytes_read() - before


def _bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().partition("rchar:")[2].split()[0])
