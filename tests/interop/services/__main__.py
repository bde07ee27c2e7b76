"""Runs one service until interrupted. Once it serves, prints NAME=VALUE lines and then `READY=1`."""

import argparse
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from services.kafka import kafka
from services.minio import minio
from services.postgres import postgres


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(prog="serve", description=__doc__)
    services = parser.add_subparsers(dest="service", required=True)
    cluster = services.add_parser("kafka", help="Apache Kafka; KAFKA_JVM_OPTS sets the JVM's flags")
    cluster.add_argument("--nodes", type=int, default=1)
    cluster.add_argument("settings", nargs="*", metavar="PROPERTY=VALUE")
    store = services.add_parser("minio", help="MinIO, with the bucket `lake`")
    store.add_argument("--port", type=int)
    store.add_argument("--folder", type=Path, help="keep the data here")
    services.add_parser("postgres", help="PostgreSQL")
    return parser.parse_args()


def main() -> None:
    """Starts the service, and stops it on SIGINT or SIGTERM."""
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lake-interop-")))
        if arguments.service == "kafka":
            settings = dict(setting.split("=", 1) for setting in arguments.settings)
            cluster = stack.enter_context(kafka(folder, arguments.nodes, settings))
            variables = {"BOOTSTRAP": cluster.bootstrap, "PIDS": ",".join(map(str, cluster.pids))}
        elif arguments.service == "postgres":
            variables = {"STORAGE_ENGINE": stack.enter_context(postgres(folder)).url()}
        else:
            folder = arguments.folder or folder
            variables = stack.enter_context(minio(folder, arguments.port)).env
        for name, value in {**variables, "FOLDER": folder, "READY": 1}.items():
            print(f"{name}={value}", flush=True)
        signal.pause()


main()
