"""Kafka's own command-line tools. The console producer and consumer are in test_clients.py."""

import json
import re
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from support import PATIENCE_SECONDS, unique, wait_until
from support.cluster import Cluster
from support.orders import order, records
from support.programs import run


def tool(cluster, name, arguments):
    action, *rest = arguments.split()
    return run(f"kafka-{name}.sh", action, *rest, "--bootstrap-server", cluster.bootstrap)


def table(output):
    """The rows of a listing whose columns are set apart by spaces."""
    header, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture
def topic(cluster):
    """Ten records in one partition."""
    name = cluster.topic()
    cluster.produce(name, [(None, str(number)) for number in range(10)])
    return name


def test_topics_creates_grows_describes_and_deletes(cluster):
    name = unique("topic")
    tool(cluster, "topics", f"--create --topic {name} --partitions 2 --config retention.ms=5000")
    tool(cluster, "topics", f"--alter --topic {name} --partitions 3")
    described = tool(cluster, "topics", f"--describe --topic {name}")
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1\s.*retention.ms=5000", described)
    assert re.findall(r"Partition: (\d)\s+Leader: (\d+)\s+Replicas: \2\s+Isr: \2", described)[2]
    assert name in tool(cluster, "topics", "--list").split()
    with pytest.raises(AssertionError, match="already exists"):
        tool(cluster, "topics", f"--create --topic {name}")
    tool(cluster, "topics", f"--delete --topic {name}")
    wait_until("the topic to go", lambda: not cluster.partitions(name))


def test_configs_sets_deletes_and_describes(cluster):
    name = cluster.topic(1, {"retention.bytes": "7000000"})
    change = "--add-config cleanup.policy=[compact,delete] --delete-config retention.bytes"
    tool(cluster, "configs", f"--alter --topic {name} {change}")
    described = tool(cluster, "configs", f"--describe --topic {name}")
    assert re.findall(r"^  (\S+) sensitive", described, re.MULTILINE) == [
        "cleanup.policy=compact,delete"
    ]
    assert "retention.bytes=-1 " in tool(cluster, "configs", f"--describe --all --topic {name}")
    assert "num.partitions=1 " in tool(cluster, "configs", "--describe --all --entity-type brokers")
    with pytest.raises(AssertionError, match="InvalidConfigurationException"):
        tool(cluster, "configs", f"--alter --topic {name} --add-config retention.ms=soon")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_consumer_groups_describes_resets_and_deletes(cluster, topic, protocol):
    group = unique("group")
    settings = {
        "bootstrap.servers": cluster.bootstrap,
        "client.id": "reader",
        "group.id": group,
        "group.protocol": protocol,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([topic])
        consumer.commit(message=consumer.consume(4, PATIENCE_SECONDS)[3], asynchronous=False)
        (row,) = table(tool(cluster, "consumer-groups", f"--describe --group {group}"))
        columns = ["TOPIC", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CLIENT-ID"]
        assert [row[column] for column in columns] == [topic, "4", "10", "6", "reader"]
        listed = table(tool(cluster, "consumer-groups", "--list --state --type"))
        assert {"GROUP": group, "TYPE": protocol.title(), "STATE": "Stable"} in listed

    reset = f"--reset-offsets --group {group} --topic {topic} --shift-by 3 --execute"
    tool(cluster, "consumer-groups", reset)
    assert cluster.committed(group) == 7
    assert "successful" in tool(cluster, "consumer-groups", f"--delete --group {group}")
    assert cluster.committed(group) == 0


def test_consumer_groups_shows_the_lake_as_a_group(lake):
    cluster = Cluster(lake.bootstrap)
    cluster.produce("orders", records(map(order, range(10))))
    lake.flush()
    (row,) = table(tool(cluster, "consumer-groups", "--describe --all-groups"))
    assert [row["TOPIC"], row["CURRENT-OFFSET"], row["LAG"]] == ["orders", "10", "0"]


def test_cluster_names_itself_and_its_broker(cluster):
    metadata = cluster.admin.list_topics(timeout=PATIENCE_SECONDS)
    assert tool(cluster, "cluster", "cluster-id").split()[-1] == metadata.cluster_id
    (broker,) = table(tool(cluster, "cluster", "list-endpoints"))
    assert f"{broker['HOST']}:{broker['PORT']}" == cluster.bootstrap


def test_delete_records_moves_the_start_that_get_offsets_shows(cluster, topic, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"partitions": [{"topic": topic, "partition": 0, "offset": 6}]}))
    assert "low_watermark: 6" in tool(cluster, "delete-records", f"--offset-json-file {plan}")
    for time, offset in [("earliest", 6), ("latest", 10), ("1", 6)]:
        shown = tool(cluster, "get-offsets", f"--topic {topic} --time {time}")
        assert shown.split() == [f"{topic}:0:{offset}"]
    assert [message.value() for message in cluster.read(topic)] == [b"6", b"7", b"8", b"9"]


def test_log_dirs_shows_a_partitions_size(cluster, topic):
    output = tool(cluster, "log-dirs", f"--describe --topic-list {topic}")
    (partition,) = json.loads(output.splitlines()[-1])["brokers"][0]["logDirs"][0]["partitions"]
    assert partition["partition"] == f"{topic}-0"
    assert 100 < partition["size"] < 1000


def test_perf_tests_move_every_record(cluster):
    name, count = cluster.topic(3), 20_000
    load = f"--topic {name} --num-records {count}"
    sent = tool(cluster, "producer-perf-test", f"{load} --record-size 100 --throughput -1")
    assert f"{count} records sent" in sent
    header, figures = tool(cluster, "consumer-perf-test", load).splitlines()
    read = dict(zip(header.split(", "), figures.split(", "), strict=True))
    assert read["data.consumed.in.nMsg"] == str(count)
