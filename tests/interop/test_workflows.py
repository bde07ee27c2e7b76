"""What people do in their first hour with Kafka: keys, a second group, a restart, a span of time."""

import json

import pytest
from confluent_kafka import Producer

from support import PATIENCE_SECONDS, wait_until
from support.clients import CLIENTS, printed
from support.cluster import Cluster
from support.programs import background, run

CONFLUENT = CLIENTS["confluent-kafka"]


def send_clicks(cluster, topic, numbers):
    """Produces clicks keyed by user, and gives them as the lines that a consumer should print."""
    clicks = [{"user_id": f"user-{n % 20}", "event_type": "view", "page": f"/{n}"} for n in numbers]
    records = [(click["user_id"], json.dumps(click)) for click in clicks]
    cluster.produce(topic, records)
    return [f"{key}\t{value}" for key, value in records]


def users(lines):
    return {line.split("\t")[0] for line in lines}


def test_each_user_stays_with_one_member_and_in_order_through_a_rebalance(new_lake, tmp_path):
    cluster = Cluster(new_lake(KAFKA_NUM_PARTITIONS="3").start().bootstrap)
    command = CONFLUENT.consumer(cluster.bootstrap, "clickstream", "sessions")
    early = send_clicks(cluster, "clickstream", range(100))
    with background(command, tmp_path) as first:
        assert printed([first], 100) == sorted(early)
        with background(command, tmp_path) as second:
            wait_until("two members", lambda: cluster.shares("sessions") == [1, 2])
            late = send_clicks(cluster, "clickstream", range(100, 200))
            assert printed([first, second], 200) == sorted(early + late)
            assert users(first.lines()[100:]).isdisjoint(users(second.lines()))
            seen = first.lines() + second.lines()
    for user in users(seen):
        of_user = f"{user}\t"
        in_order = [line for line in early + late if line.startswith(of_user)]
        assert [line for line in seen if line.startswith(of_user)] == in_order


def test_group_resumes_after_a_crash_and_a_second_group_gets_everything(lake, tmp_path):
    cluster = Cluster(lake.bootstrap)
    topic = cluster.topic(3)

    def assert_reads(group, lines):
        with background(CONFLUENT.consumer(lake.bootstrap, topic, group), tmp_path) as member:
            assert printed([member], len(lines)) == sorted(lines)
            member.stop()

    early = send_clicks(cluster, topic, range(10))
    assert_reads("tracker", early)
    late = send_clicks(cluster, topic, range(10, 20))
    lake.crash()
    assert_reads("analytics", early + late)
    assert_reads("tracker", late)


@pytest.mark.parametrize("name", ["confluent-kafka", "kafka-python", "kafka-python-2.0.2"])
def test_span_of_time_starts_and_ends_inside_batches(name, cluster):
    topic, minute = cluster.topic(6, {"retention.ms": "-1"}), 60_000
    noon = 1_700_049_600_000
    settings = {"compression.type": "gzip", "batch.num.messages": 7}
    producer = Producer({"bootstrap.servers": cluster.bootstrap, **settings})
    for number in range(180):
        producer.produce(topic, str(number), partition=0, timestamp=noon + number * minute)
    assert producer.flush(PATIENCE_SECONDS) == 0

    span = f"{noon + 30 * minute - 1}-{noon + 150 * minute}"
    lines = run(*CLIENTS[name].command, "between", cluster.bootstrap, topic, span).splitlines()
    assert [int(line.split("\t")[1]) for line in lines] == list(range(30, 150))
