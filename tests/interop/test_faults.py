"""Kills under load, and a disk that is really full. LAKE_TEST_KILLS sets the number of kills."""

import contextlib
import json
import os
import random
import re
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import wait_until
from support.cluster import Cluster
from support.tables import LocalTable
from support.workload import PARTITIONS, SCHEMA, Workload

KILLS = int(os.environ.get("LAKE_TEST_KILLS", "4"))
TOPICS = ("plain", "paid")


def query_throughout(lake, workload):
    """Counts the queries, none of which may fail, see a row twice, or lose one seen before."""
    seen, queries = dict.fromkeys(TOPICS, 0), 0
    while workload.producing.is_set():
        for topic in TOPICS:
            table = LocalTable(lake.table(topic))
            if table.exists():
                ((rows, ids),) = table.query("SELECT count(*), count(DISTINCT id) FROM lake")
                assert rows == ids >= seen[topic]
                seen[topic], queries = rows, queries + 1
        time.sleep(0.1)
    return queries


@contextlib.contextmanager
def under_load(lake):
    """Clients and DuckDB work through the block. Then the lake must hold what they were told."""
    for topic in TOPICS:
        (lake.schemas / f"{topic}.json").write_text(SCHEMA)
    cluster = Cluster(lake.start().bootstrap)
    for topic in TOPICS:
        cluster.topic(PARTITIONS, name=topic)
    workload = Workload(lake.bootstrap)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(workload.produce), pool.submit(workload.transact)]
        reader = pool.submit(query_throughout, lake, workload)
        try:
            yield workload
        finally:
            workload.producing.clear()
    for writer in writers:
        writer.result()
    lake.flush()
    for topic, promised in zip(TOPICS, (workload.acknowledged, workload.committed), strict=True):
        rows = LocalTable(lake.table(topic)).query("SELECT id FROM lake ORDER BY id")
        assert [number for (number,) in rows] == sorted(promised)
    report = json.loads(lake.run("verify", "--json"))
    assert report["compared_rows"] == len(workload.acknowledged) + len(workload.committed)
    print(f"{reader.result()} queries, {len(workload.committed)} committed rows, {report}")


def wait_for_progress(workload):
    acknowledged, committed = len(workload.acknowledged), len(workload.committed)
    wait_until("an acknowledgement", lambda: len(workload.acknowledged) > acknowledged)
    wait_until("a transaction", lambda: len(workload.committed) > committed)


def health(lake):
    try:
        with urllib.request.urlopen(f"http://{lake.http}/health") as response:
            return response.status, json.load(response)["journal"]
    except urllib.error.HTTPError as response:
        return response.code, json.load(response)["journal"]


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 16 MiB, mounted in a namespace of its own that ends with the test."""
    (folder := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no user namespaces")
        yield Path(f"/proc/{holder.pid}/root{folder}")


@pytest.mark.timeout(600 + 10 * KILLS)
def test_kills_lose_and_repeat_nothing_while_duckdb_queries(new_lake):
    lake, moments = new_lake(LAKE_FLUSH_INTERVAL="200ms"), random.Random(1)
    with under_load(lake) as workload:
        for _ in range(KILLS):
            wait_for_progress(workload)
            time.sleep(moments.uniform(0, 0.4))
            assert "panicked" not in lake.log()
            lake.crash()


def test_full_disk_refuses_writes_until_it_is_freed(new_lake, small_disk):
    lake = new_lake(STORAGE_ENGINE=str(small_disk / "data"), LAKE_FLUSH_INTERVAL="200ms")
    with under_load(lake) as workload:
        for crashes in (False, True):
            wait_for_progress(workload)
            with pytest.raises(OSError, match="No space left"):
                (small_disk / "ballast").write_bytes(bytes(16 << 20))
            wait_until("the journal to fail", lambda: health(lake) == (503, "failing"))
            assert re.search(r"data/segment-\d+\.\w+: No space left", lake.log())
            assert lake.run("cat", "consume", "plain", "--max-messages", "1")
            if crashes:
                lake.crash()
            (small_disk / "ballast").unlink()
            wait_until("the journal to mend", lambda: health(lake) == (200, "ok"))
        wait_for_progress(workload)
