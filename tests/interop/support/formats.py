"""Records as outside libraries encode them: fastavro, and Google's protobuf with its own protoc."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import fastavro
import pyarrow.parquet
from fastavro.types import Schema
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def avro_bytes(schema: Schema, value: object) -> bytes:
    """One value in Avro's binary encoding, with no prefix."""
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def proto_classes(folder: Path, *files: str) -> dict[str, Any]:
    """The classes of the top-level messages in `files` and their imports, by full name."""
    with tempfile.NamedTemporaryFile() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "--include_imports"]
        subprocess.run([*protoc, f"-I{folder}", f"-o{out.name}", *files], check=True)
        compiled = descriptor_pb2.FileDescriptorSet.FromString(out.read())
    return dict(message_factory.GetMessages(compiled.file, descriptor_pool.DescriptorPool()))


def read_rows(table: Path) -> list[dict[str, Any]]:
    """The rows of a table's first partition as pyarrow reads them, in the order of their offsets."""
    files = [pyarrow.parquet.ParquetFile(file) for file in sorted(table.glob("*/*.parquet"))]
    return [row for file in files for row in file.read().to_pylist(maps_as_pydicts="strict")]


def without_metadata(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows with the value's columns alone."""
    return [{k: v for k, v in row.items() if k not in ("_kafka", "_extra")} for row in rows]
