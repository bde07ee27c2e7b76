"""Fixtures: a lake for each test, and one real Kafka, MinIO and PostgreSQL for the whole run."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from services import kafka as kafka_service
from services import minio as minio_service
from services import postgres as postgres_service
from services.lake import Lake
from services.minio import Minio
from services.postgres import Postgres

pytest.register_assert_rewrite("support")

from support.cluster import Cluster
from support.iceberg import Sql, sql_engine
from support.programs import CACHE

# AWS's SDK, inside pyarrow, would otherwise ask the cloud's metadata address for a region.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# The tests of retention and compaction cannot wait the minutes that Kafka does by default.
PROMPT_CLEANING = {
    "log.initial.task.delay.ms": "100",
    "log.retention.check.interval.ms": "500",
    "log.cleaner.backoff.ms": "200",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--against-kafka",
        action="store_true",
        help="point the `cluster` fixture at real Kafka, to check the tests themselves",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    """Gives all the tests that need a service to one worker, so that it is started once."""
    needs = {"kafka": "kafka", "minio": "minio"}
    if config.getoption("--against-kafka"):
        needs["cluster"] = "kafka"
    for item in items:
        if group := next((needs[name] for name in needs if name in item.fixturenames), None):
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """Real Apache Kafka: the one at LAKE_TEST_KAFKA, or a new one."""
    if bootstrap := os.environ.get("LAKE_TEST_KAFKA"):
        yield Cluster(bootstrap)
    else:
        folder = tmp_path_factory.mktemp("kafka")
        with kafka_service.kafka(folder, settings=PROMPT_CLEANING) as started:
            yield Cluster(started.bootstrap)


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    """Real MinIO with the bucket `lake`: the one at LAKE_TEST_MINIO, or a new one."""
    if address := os.environ.get("LAKE_TEST_MINIO"):
        yield Minio(address)
    else:
        with minio_service.minio(tmp_path_factory.mktemp("minio")) as started:
            yield started


@pytest.fixture(scope="session")
def postgres(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Postgres]:
    """Real PostgreSQL."""
    with postgres_service.postgres(tmp_path_factory.mktemp("postgres")) as started:
        yield started


@pytest.fixture(scope="session")
def duckdb_iceberg(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sql]:
    """DuckDB with its Iceberg extension."""
    with sql_engine("duckdb", tmp_path_factory.mktemp("duckdb")) as started:
        yield started


@pytest.fixture(scope="session")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sql]:
    """Spark with Iceberg's runtime, if `install spark` has been run."""
    if not (CACHE / "spark.installed").exists():
        pytest.skip("Spark is installed only by `tests/interop/install spark`")
    with sql_engine("spark", tmp_path_factory.mktemp("spark")) as started:
        yield started


@pytest.fixture
def new_lake(tmp_path: Path) -> Iterator[Callable[..., Lake]]:
    """Makes brokers, not yet started, from settings such as `DATA_LAKE="s3://lake/"`."""
    made: list[Lake] = []

    def make(**settings: str) -> Lake:
        made.append(Lake(tmp_path / f"broker-{len(made)}", settings))
        return made[-1]

    yield make
    for broker in made:
        broker.kill()
        print(broker.log())
    assert not any("panicked" in broker.log() for broker in made)


@pytest.fixture
def lake(new_lake: Callable[..., Lake]) -> Lake:
    """A started broker with default settings."""
    return new_lake().start()


@pytest.fixture
def cluster(request: pytest.FixtureRequest) -> Cluster:
    """`lake`, for a test that real Kafka must pass too."""
    if request.config.getoption("--against-kafka"):
        return request.getfixturevalue("kafka")
    return Cluster(request.getfixturevalue("lake").bootstrap)
