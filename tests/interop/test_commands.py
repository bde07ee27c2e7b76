"""lake's own client and commands: on real Kafka, with a node killed, into pandas and with MinIO."""

import io
import json
import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pandas as pd
from confluent_kafka import Producer

from services import kafka as kafka_service
from services.lake import run_lake
from support import PATIENCE_SECONDS, unique, wait_until
from support.cluster import Cluster


def lake_output(bootstrap, command):
    done = run_lake(*command.split(), broker=bootstrap)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def test_commands_of_lake_alone_say_so_on_kafka(kafka):
    topic = kafka.topic()
    for command in ["flush", f"rebuild {topic}", f"topic delete {topic} --purge-lake"]:
        done = run_lake(*command.split(), broker=kafka.bootstrap)
        assert done.returncode == 1
        assert b"is not lake" in done.stderr
    assert kafka.partitions(topic) == [0]
    status = json.loads(lake_output(kafka.bootstrap, "status --json"))
    assert status["cluster_id"] == kafka.admin.list_topics().cluster_id


def test_time_range_of_all_partitions_loads_into_pandas(cluster):
    topic = cluster.topic(3, {"retention.ms": "-1"})
    midnight = datetime(2026, 3, 1, tzinfo=UTC)
    producer = Producer({"bootstrap.servers": cluster.bootstrap})
    for hour in range(24):
        click = json.dumps({"hour": hour, "id": 2**60 + hour, "context": {"page": "/é"}})
        timestamp = int((midnight + timedelta(hours=hour)).timestamp() * 1000)
        producer.produce(topic, click, f"USER-{hour}", partition=hour % 3, timestamp=timestamp)
    assert producer.flush(PATIENCE_SECONDS) == 0
    consume = f"cat consume {topic} --since 2026-03-01T12:00:00Z --until 2026-03-01T16:00:00Z"

    output = lake_output(cluster.bootstrap, f"{consume} --format values")
    clicks = pd.read_json(io.BytesIO(output), lines=True, dtype=False)
    assert sorted(clicks["id"]) == [2**60 + hour for hour in (12, 13, 14, 15)]

    output = lake_output(cluster.bootstrap, f"{consume} --meta")
    assert list(pd.read_json(io.BytesIO(output)).columns) == ["key", "value", "meta"]
    clicks = pd.json_normalize(json.loads(output)).sort_values("value.hour")
    assert list(clicks["key"]) == ["USER-12", "USER-13", "USER-14", "USER-15"]
    assert list(clicks["meta.partition"]) == [0, 1, 2, 0]
    assert list(pd.to_datetime(clicks["meta.timestamp"]).dt.hour) == [12, 13, 14, 15]
    assert set(clicks["value.context.page"]) == {"/é"}


def test_compare_reads_a_lake_in_minio(minio, new_lake):
    lake = new_lake(DATA_LAKE=f"s3://lake/{unique('run')}", **minio.env).start()
    lake.run("retail", "produce", "--count", "120")
    lake.run("retail", "consume", "--exit-at-end")
    (lake.folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in lake.settings.items()))
    measured = json.loads(lake.run("retail", "compare", "--json"))
    assert measured["parquet"]["events"] == measured["json"]["events"] == 120
    assert measured["parquet"]["sum"] == measured["json"]["sum"]


def test_nothing_is_lost_or_repeated_when_a_node_of_three_is_killed(tmp_path):
    """The node that dies leads partitions, coordinates the group and is the bootstrap address."""
    quick_failover = {"broker.session.timeout.ms": "6000", "broker.heartbeat.interval.ms": "500"}
    with kafka_service.kafka(tmp_path, 3, quick_failover) as nodes:
        cluster, group = Cluster(nodes.bootstrap), "numbers-json-writer"
        create = "topic create numbers --partitions 6 --replication-factor 3"
        lake_output(nodes.bootstrap, f"{create} --config min.insync.replicas=2")
        lake_output(nodes.bootstrap, f"group reset {group} --topic numbers --to earliest")
        doomed = cluster.admin.describe_consumer_groups([group])[group].result().coordinator
        children = []

        def start(command, **streams):
            arguments = [
                os.environ["LAKE"],
                *command.split(),
                f"--broker={doomed.host}:{doomed.port}",
            ]
            children.append(subprocess.Popen(arguments, cwd=tmp_path, **streams))
            return children[-1]

        def send(numbers):
            for number in numbers:
                producer.stdin.write(b'{"key": "%d", "value": %d}\n' % (number % 60, number))
            producer.stdin.flush()

        def written():
            files = (tmp_path / "output" / "json").glob("*.jsonl")
            return {int(line) for file in files for line in file.read_text().split()}

        try:
            producer = start("cat produce numbers", stdin=subprocess.PIPE)
            writer = start("retail consume --topic numbers --batch-size 1000")
            with (tmp_path / "followed").open("wb") as followed:
                follower = start("cat consume numbers -f -n 60000 --format text", stdout=followed)
            send(range(20_000))
            wait_until("the first files", written)
            wait_until("the follower", (tmp_path / "followed").read_text)
            send(range(20_000, 40_000))
            os.kill(nodes.pids[doomed.id - 1], signal.SIGKILL)
            send(range(40_000, 60_000))
            producer.stdin.close()
            assert producer.wait(PATIENCE_SECONDS) == 0
            assert follower.wait(PATIENCE_SECONDS) == 0
            wait_until("most files", lambda: len(written()) > 59_000)
            writer.send_signal(signal.SIGINT)
            assert writer.wait(PATIENCE_SECONDS) == 0
        finally:
            for child in children:
                child.kill()
                child.wait()

        finish = ["retail", "consume", "--topic", "numbers", "--exit-at-end"]
        assert run_lake(*finish, broker=nodes.bootstrap, folder=tmp_path).returncode == 0
        assert written() == set(range(60_000))
        cluster = Cluster(nodes.bootstrap)  # The old admin client would wait for the dead node.
        stored = [int(message.value()) for message in cluster.read("numbers")]
        printed = [int(line) for line in (tmp_path / "followed").read_text().split()]
        each_key_in_order = sorted(range(60_000), key=lambda number: number % 60)
        for numbers in (stored, printed):
            assert sorted(numbers, key=lambda number: number % 60) == each_key_in_order
        assert cluster.committed(group) == 60_000
