"""Each client produces with each of its codecs, and consumes in a group."""

import json
from contextlib import ExitStack

import pytest

from support import unique, wait_until
from support.batches import served_codecs
from support.clients import CLIENTS, CONSUMERS, printed
from support.cluster import Cluster
from support.orders import order, records
from support.programs import background, run
from support.tables import LocalTable


def send(client, bootstrap, topic, numbers, codec="none"):
    """Produces these orders, and gives them as the lines that a consumer should print."""
    lines = [f"{key}\t{value}" for key, value in records(map(order, numbers))]
    run(*client.producer(bootstrap, topic, codec), stdin="".join(f"{line}\n" for line in lines))
    return lines


@pytest.mark.parametrize("name", CLIENTS)
def test_each_codec_is_kept_validated_and_landed(name, lake, tmp_path):
    client, sent = CLIENTS[name], []
    Cluster(lake.bootstrap).topic(name="orders")
    for codec in client.codecs:
        sent += send(client, lake.bootstrap, "orders", range(len(sent), len(sent) + 200), codec)
    assert served_codecs(lake.bootstrap, "orders") == set(client.codecs)

    with background(client.consumer(lake.bootstrap, "orders", "readers"), tmp_path) as member:
        assert printed([member], len(sent)) == sorted(sent)

    lake.flush()
    rows = LocalTable(lake.table("orders")).query("SELECT _kafka.key, order_id FROM lake")
    pairs = (line.split("\t") for line in sent)
    assert sorted(rows) == sorted((key, json.loads(value)["order_id"]) for key, value in pairs)


@pytest.mark.parametrize("name", CONSUMERS)
def test_members_share_a_topic_and_take_over_from_committed_offsets(name, cluster, tmp_path):
    client, topic, group = CONSUMERS[name], cluster.topic(4), unique("group")
    command = client.consumer(cluster.bootstrap, topic, group)
    with ExitStack() as stack:
        first = stack.enter_context(background(command, tmp_path))
        wait_until("one member", lambda: cluster.shares(group) == [4])
        second = stack.enter_context(background(command, tmp_path))
        wait_until("two members", lambda: cluster.shares(group) == [2, 2])

        sent = send(client, cluster.bootstrap, topic, range(100))
        assert printed([first, second], 100) == sorted(sent)
        assert first.lines() and second.lines()

        wait_until("commits", lambda: cluster.committed(group) == 100)
        first.stop()
        wait_until("the survivor to take over", lambda: cluster.shares(group) == [4])
        sent += send(client, cluster.bootstrap, topic, range(100, 200))
        assert printed([first, second], 200) == sorted(sent)
        second.stop()
    assert cluster.committed(group) == 200
