"""One broker on S3 or PostgreSQL: what it keeps there, what it asks of them, and how it fails."""

import json
import shutil
import time
import urllib.request

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from services.lake import REPOSITORY, run_lake
from services.minio import KEY, Minio
from services.postgres import PASSWORD
from services.process import HOST, free_ports
from services.proxy import proxy
from support import unique, wait_until
from support.cluster import Cluster
from support.rust import assert_passes
from support.tables import LocalTable, S3Table


def new_schema(postgres):
    name = unique("run").replace("-", "_")
    postgres.create_schemas(name)
    return name


@pytest.fixture(params=["s3", "postgres", "postgres+s3"])
def engine(request, minio, postgres):
    """The settings of an empty store."""
    bucket = f"s3://lake/{unique('log')}"
    if request.param == "s3":
        return {"STORAGE_ENGINE": bucket, **minio.env}
    settings = {"STORAGE_ENGINE": postgres.url(new_schema(postgres)), **minio.env}
    return settings if request.param == "postgres" else {**settings, "SEGMENT_STORE": bucket}


def refusal(lake):
    """What a broker that must not start says."""
    with pytest.raises(RuntimeError):
        lake.start()
    assert PASSWORD not in lake.log()
    assert KEY not in lake.log()
    (error,) = (line for line in lake.log().splitlines() if line.startswith("error"))
    return error


def test_engine_passes_the_storage_suite(engine, minio):
    assert_passes("outside_engine_conforms", "--ignored", target="--lib", **engine)


def test_broker_with_an_empty_disk_serves_everything(engine, minio, new_lake):
    prefix = unique("tables")
    settings = {**engine, "DATA_LAKE": f"s3://lake/{prefix}"}
    first = new_lake(**settings).start()
    orders = REPOSITORY / "etc/data/orders.jsonl"
    first.run("cat", "produce", "orders", orders)
    first.run("cat", "consume", "orders", "--group", "audit", "--max-messages", "40")
    producer = Producer({"bootstrap.servers": first.bootstrap, "transactional.id": "till"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", orders.read_text().splitlines()[0])
    assert producer.flush() == 0
    first.kill()

    second = new_lake(**settings, LISTENER_URL=f"tcp://{first.bootstrap}")
    second.bootstrap = first.bootstrap
    shutil.rmtree(second.schemas)
    second.start()
    producer.commit_transaction()
    assert len(json.loads(second.run("cat", "consume", "orders", "--group", "audit"))) == 61
    with pytest.raises(AssertionError, match="INVALID_RECORD"):
        Cluster(second.bootstrap).produce("orders", [(None, "{}")])
    second.flush()
    table = S3Table(minio, f"{prefix}/orders")
    assert table.query("SELECT count(*), count(DISTINCT _kafka.offset) FROM lake") == [(101, 101)]
    assert PASSWORD not in first.log() + second.log()
    assert not (second.folder / "data").exists()


def test_each_broker_answers_with_what_another_has_just_stored(engine, minio, new_lake, tmp_path):
    brokers = [new_lake(**engine, DATA_LAKE=str(tmp_path / "lake")).start() for _ in range(2)]
    for turn in range(4):
        writer, reader = brokers[turn % 2], brokers[1 - turn % 2]
        schema = json.dumps({"type": "record", "name": f"R{turn}", "fields": []})
        body = json.dumps({"schema": schema}).encode()
        with urllib.request.urlopen(
            f"http://{writer.http}/subjects/s{turn}/versions", body
        ) as reply:
            number = json.load(reply)["id"]
        with urllib.request.urlopen(f"http://{reader.http}/schemas/ids/{number}") as reply:
            assert f"R{turn}" in json.load(reply)["schema"]
        writer.run("cat", "produce", f"t{turn}", stdin=b"1\n2\n")
        writer.run("cat", "consume", f"t{turn}", "--group", f"g{turn}", "--max-messages", "1")
        assert (
            reader.run("cat", "consume", f"t{turn}", "--group", f"g{turn}", "--format=values")
            == "2\n"
        )
    listed = json.loads(brokers[0].run("group", "list", "--json"))
    assert len(listed) == 4
    brokers[0].run("topic", "create", "orders")
    assert b"stop all but one" in run_lake("rebuild", "orders", broker=brokers[0].bootstrap).stderr
    assert "writes to" in refusal(new_lake(**engine))


def test_new_schema_holds_at_once_on_every_broker_and_older_files_do_not_undo_it(
    minio, new_lake, tmp_path
):
    settings = {"STORAGE_ENGINE": f"s3://lake/{unique('log')}", "DATA_LAKE": str(tmp_path / "lake")}
    first, second, bare = (new_lake(**settings, **minio.env) for _ in range(3))

    def position(*names):
        fields = [{"name": name, "type": "double", "default": 0} for name in names]
        return json.dumps({"type": "record", "name": "Position", "fields": fields})

    for broker in (first, second):
        (broker.schemas / "pos.avsc").write_text(position("lat", "lon"))
        broker.start()
    cluster = Cluster(second.bootstrap)
    cluster.topic(2, name="pos")
    (first.schemas / "pos.avsc").write_text(position("lon", "lat", "height"))
    wait_until("the new file", lambda: "now has" in first.log())
    bare.start().stop()
    second.run("topic", "alter", "pos", "--config", "schema.framing=confluent")
    cluster.topic(2, name="rides")
    time.sleep(2)

    registry = SchemaRegistryClient({"url": f"http://{first.http}"})
    producer = Producer({"bootstrap.servers": second.bootstrap, "linger.ms": 0})
    errors = []
    for topic, extra in (
        ("pos", ["height"]),
        ("rides", []),
        ("rides", ["a"]),
        ("rides", ["a", "b"]),
    ):
        serialize = AvroSerializer(registry, position("lon", "lat", *extra))
        value = serialize({"lat": 51.5, "lon": -0.1}, SerializationContext(topic, "value"))
        for partition in range(2):
            producer.produce(
                topic, value, partition=partition, on_delivery=lambda e, _: errors.append(e)
            )
        producer.flush()
    assert errors == [None] * 8
    second.flush()
    assert (
        LocalTable(tmp_path / "lake/pos").query("SELECT lat, lon FROM lake") == [(51.5, -0.1)] * 2
    )


def test_writes_to_s3_follow_time_and_not_partitions(minio, new_lake):
    with proxy(minio.address) as network:
        lake = new_lake(STORAGE_ENGINE=f"s3://lake/{unique('log')}", **Minio(network.address).env)
        topic = Cluster(lake.start().bootstrap).topic(200)
        producer = Producer({"bootstrap.servers": lake.bootstrap, "linger.ms": 0})

        def requests_a_second(work):
            network.requests.clear()
            started = time.monotonic()
            work()
            return {name: n / (time.monotonic() - started) for name, n in network.requests.items()}

        def trickle():
            for number in range(800):
                producer.produce(topic, b"x" * 100, partition=number % 200)
                time.sleep(0.005)
            assert producer.flush() == 0

        assert requests_a_second(trickle)["PUT"] < 12
        idle = requests_a_second(lambda: time.sleep(6))
        assert idle.keys() == {"PUT", "GET"}
        assert max(idle.values()) < 1


def test_store_that_cannot_be_used_gives_one_clear_error(minio, postgres, new_lake):
    nowhere = f"{HOST}:{free_ports(1)[0]}"
    url, bucket = postgres.url(new_schema(postgres)), f"s3://lake/{unique('log')}"
    new_lake(STORAGE_ENGINE=url, SEGMENT_STORE=bucket, **minio.env).start().stop()
    for cause, settings in {
        "the bucket does not exist": {"STORAGE_ENGINE": "s3://absent/"},
        "s3://missing: the bucket does not exist": {"DATA_LAKE": "s3://missing/"},
        "access is denied": {"STORAGE_ENGINE": bucket, "AWS_SECRET_ACCESS_KEY": "wrong"},
        "cannot be reached": {"STORAGE_ENGINE": bucket, **Minio(nowhere).env},
        "password authentication failed": {"STORAGE_ENGINE": url.replace(PASSWORD, PASSWORD * 2)},
        "Connection refused": {"STORAGE_ENGINE": postgres.url(address=nowhere)},
        "made with a --segment-store": {"STORAGE_ENGINE": url},
        "does not hold the records": {"STORAGE_ENGINE": url, "SEGMENT_STORE": f"{bucket}-other"},
        "records of another journal": {
            "STORAGE_ENGINE": postgres.url(new_schema(postgres)),
            "SEGMENT_STORE": bucket,
        },
    }.items():
        assert cause in refusal(new_lake(**minio.env | settings))


def test_postgres_is_reached_over_verified_tls(minio, postgres, new_lake):
    url = f"{postgres.url(new_schema(postgres))}&application_name=verified&sslmode=verify-full"
    assert "certificate" in refusal(new_lake(STORAGE_ENGINE=url))
    new_lake(STORAGE_ENGINE=f"{url}&sslrootcert={postgres.authority}").start()
    encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
    wait_until(
        "TLS",
        lambda: postgres.psql(f"{encrypted} WHERE application_name = 'verified'").stdout == "t\n",
    )


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", ["s3", "postgres"])
def test_engine_passes_the_end_to_end_suite(kind, minio, postgres):
    if kind == "s3":
        engine = f"s3://lake/{unique('e2e')}/{{}}"
    else:
        prefix = new_schema(postgres)
        postgres.create_schemas(*(f"{prefix}_{number}" for number in range(500)))
        engine = postgres.url(f"{prefix}_{{}}")
    keys = {f"LAKE_TEST_{name}": value for name, value in minio.env.items()}
    # The checker's own tests say nothing of the engine.
    assert_passes("--skip=local_disk", "--skip=checker_catches", LAKE_TEST_ENGINE=engine, **keys)
