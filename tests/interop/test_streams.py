"""A real Kafka Streams application with exactly_once_v2, killed along with the broker."""

import json
from collections import Counter
from contextlib import ExitStack

from support import wait_until
from support.cluster import Cluster
from support.orders import steady_orders
from support.programs import CACHE, background
from support.tables import LocalTable

FIELDS = {"category": "string", "order_id": "string", "orders": "integer", "cents": "integer"}
SCHEMA = {"type": "object", "properties": {name: {"type": kind} for name, kind in FIELDS.items()}}


class Application:
    """clients/java/CategoryTotals.java, which reads `source` and writes `sink`."""

    def __init__(self, cluster, source, sink, folder):
        self.cluster, self.source, self.sink, self.folder = cluster, source, sink, folder
        self.running = ExitStack()

    def start(self):
        settings = {
            "application.id": f"{self.sink}-application",
            "bootstrap.servers": self.cluster.bootstrap,
            "processing.guarantee": "exactly_once_v2",
            "state.dir": self.folder / "state",
            # With no cache, each order gives one result.
            "statestore.cache.max.bytes": 0,
            # Transactions outlast the lake's flush interval, and a kill can aim at one.
            "commit.interval.ms": 1500,
            "transaction.timeout.ms": 60_000,
            # A static member takes its dead predecessor's place at once.
            "main.consumer.group.instance.id": "only",
        }
        command = [CACHE / "kafka/run-class", "CategoryTotals", self.source, self.sink]
        command += [f"{name}={value}" for name, value in settings.items()]
        env = {"CLASSPATH": str(CACHE / "java")}
        self.running.enter_context(background(command, self.folder, env))

    def kill(self):
        self.running.close()

    def results(self):
        return [json.loads(message.value()) for message in self.cluster.read(self.sink)]

    def has_open_transaction(self):
        stable = self.cluster.end(self.sink, "read_committed")
        return stable < self.cluster.end(self.sink, "read_uncommitted")

    def wait_for_progress(self):
        """Returns inside a transaction, once an earlier one has been committed."""
        before = len(self.results())
        wait_until("a commit", lambda: len(self.results()) > before)
        wait_until("an open transaction", self.has_open_transaction)

    def run_through_kills(self, restart_broker):
        """Kills the application, then both, then the broker. Gives the orders that were sent."""
        with self.running:
            with steady_orders(self.cluster, self.source) as orders:
                self.start()
                self.wait_for_progress()
                self.kill()
                self.start()
                self.wait_for_progress()
                self.kill()
                restart_broker()
                self.start()
                self.wait_for_progress()
                restart_broker()
                self.wait_for_progress()
            wait_until("the last result", lambda: len(self.results()) >= len(orders))
        return orders


def assert_each_order_counted_once(results, orders):
    assert sorted(each["order_id"] for each in results) == [each["order_id"] for each in orders]
    by_id = {each["order_id"]: each for each in orders}
    counts, cents = Counter(), Counter()
    for result in sorted(results, key=lambda each: each["orders"]):
        order = by_id[result["order_id"]]
        category = order["category"]
        counts[category] += 1
        cents[category] += round(order["total_amount"] * 100)
        expected = [category, order["order_id"], counts[category], cents[category]]
        assert [result[name] for name in FIELDS] == expected


def test_each_result_is_in_the_lake_once(new_lake, tmp_path):
    lake = new_lake(LAKE_FLUSH_INTERVAL="200ms")
    (lake.schemas / "totals.json").write_text(json.dumps(SCHEMA))
    cluster = Cluster(lake.start().bootstrap)
    topics = (cluster.topic(2, name=name) for name in ("orders", "totals"))
    application = Application(cluster, *topics, tmp_path)

    orders = application.run_through_kills(lake.crash)

    assert_each_order_counted_once(application.results(), orders)
    lake.flush()
    assert_each_order_counted_once(
        LocalTable(lake.table("totals")).frame().to_dict("records"), orders
    )
    written = cluster.read("totals", {"isolation.level": "read_uncommitted"})
    assert len(written) > len(orders), "no kill left results to abort"
    internal = {name.rsplit("-", 1)[-1] for name in cluster.admin.list_topics().topics}
    assert internal >= {"repartition", "changelog"}
