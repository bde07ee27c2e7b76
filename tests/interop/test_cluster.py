"""Three brokers on one store, while brokers and the store fail under their clients."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from services.minio import Minio, minio
from services.postgres import postgres
from services.process import free_ports
from services.proxy import proxy
from support import wait_until
from support.cluster import Cluster
from support.tables import LocalTable
from support.workload import PARTITIONS, SCHEMA, Workload, row_of


@pytest.mark.parametrize("engine", ["s3", "postgres"])
def test_nothing_is_lost_doubled_or_reordered(engine, new_lake, tmp_path):
    (port,) = free_ports(1)
    (tmp_path / "store").mkdir()
    with ExitStack() as stack:
        store = stack.enter_context(ExitStack())

        def start_store():
            return store.enter_context(
                (minio if engine == "s3" else postgres)(tmp_path / "store", port)
            )

        server = start_store()
        network = stack.enter_context(proxy(server.address))
        if engine == "s3":
            settings = {"STORAGE_ENGINE": "s3://lake/log", **Minio(network.address).env}
        else:
            settings = {"STORAGE_ENGINE": server.url(address=network.address)}
        settings |= {"DATA_LAKE": str(tmp_path / "lake"), "LAKE_FLUSH_INTERVAL": "2s"}
        brokers = first, second, third = [new_lake(**settings) for _ in range(3)]
        for broker in brokers:
            for topic in ("plain", "paid"):
                (broker.schemas / f"{topic}.json").write_text(SCHEMA)
        pool = stack.enter_context(ThreadPoolExecutor(4))
        list(pool.map(lambda broker: broker.start(), brokers))

        cluster = Cluster(",".join(broker.bootstrap for broker in brokers))
        for topic in ("plain", "paid"):
            cluster.topic(PARTITIONS, name=topic)
            first.run("group", "reset", "audit", "--topic", topic, "--to", "earliest")
        leaders = cluster.admin.list_topics().topics["plain"].partitions.values()
        assert {partition.leader for partition in leaders} == {1, 2, 3}

        load = Workload(cluster.bootstrap)
        stack.callback(load.producing.clear)
        stack.callback(load.consuming.clear)
        stack.callback(second.signal, signal.SIGCONT)
        clients = [
            pool.submit(job) for job in (load.produce, load.transact, load.consume, load.consume)
        ]

        def seconds_until_served():
            since, commits = time.monotonic(), len(load.committed)

            def is_served():
                assert not [client.result() for client in clients if client.done()]
                return min(load.served_at) > since and len(load.committed) > commits + PARTITIONS

            wait_until("every partition to be served", is_served)
            return time.monotonic() - since

        seconds_until_served()
        first.kill()
        print(f"served again {seconds_until_served():.1f} s after a broker's death")
        first.start()

        # Each stop ends a segment, and the third lets the sleeper's be trimmed.
        second.signal(signal.SIGSTOP)
        for _ in range(3):
            third.stop()
            third.start()
            seconds_until_served()
        time.sleep(2)
        second.signal(signal.SIGCONT)
        wait_until("the sleeper to rejoin", lambda: "has rejoined" in second.log())
        assert "fell far behind" in second.log()

        network.loss = 0.05
        wait_until("lost replies", lambda: seconds_until_served() and network.lost > 40)
        network.loss = 0
        store.close()
        time.sleep(7)
        start_store()
        seconds_until_served()

        load.producing.clear()
        for client in clients[:2]:
            client.result()
        third.flush()
        stored = set()
        for topic, promised in (("plain", load.acknowledged), ("paid", load.committed)):
            rows = sorted(map(row_of, cluster.read(topic)))
            assert [row[3] for row in rows] == sorted(promised, key=lambda n: (n % PARTITIONS, n))
            query = f"SELECT '{topic}', _kafka.partition, _kafka.offset, id FROM lake ORDER BY ALL"
            assert LocalTable(tmp_path / "lake" / topic).query(query) == rows
            stored.update(rows)
        wait_until("the group to read all", lambda: len(load.consumed) >= len(stored))
        load.consuming.clear()
        for client in clients[2:]:
            client.result()
        assert load.consumed == stored
