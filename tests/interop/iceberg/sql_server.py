"""Runs SQL in DuckDB or Spark, each of which has a Python of its own.

Each pickled statement on standard input is answered with its pickled rows, or its error as text.
"""

import os
import pickle
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

Engine = Callable[[str], list[tuple[Any, ...]]]


def start_duckdb() -> Engine:
    import duckdb

    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "allow_community_extensions": False}
    )
    packages = Path(sysconfig.get_path("purelib"))
    for name in ("avro", "httpfs", "iceberg"):
        (extension,) = packages.glob(f"duckdb_extension_{name}/**/*.duckdb_extension")
        database.load_extension(str(extension))
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return lambda sql: database.execute(sql).fetchall()


def start_spark() -> Engine:
    from pyspark.sql import SparkSession

    (jar,) = Path(sys.prefix).glob("jars/*.jar")
    settings = {
        "spark.driver.extraClassPath": str(jar),
        "spark.driver.host": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    return lambda sql: [tuple(row.asDict(True).values()) for row in spark.sql(sql).collect()]


def main() -> None:
    # Whatever the engine prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    engine = {"duckdb": start_duckdb, "spark": start_spark}[sys.argv[1]]()
    questions = os.fdopen(0, "rb")
    while questions.peek(1):
        try:
            pickle.dump(engine(pickle.load(questions)), answers)
        except Exception as error:  # noqa: BLE001 - whoever asked fails with it
            pickle.dump(str(error), answers)
        answers.flush()


if __name__ == "__main__":
    main()
