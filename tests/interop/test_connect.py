"""Kafka Connect in distributed mode, which keeps all its state in the broker."""

from contextlib import ExitStack, contextmanager

from support import connect, unique, wait_until

SETTINGS = {
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "exactly.once.source.support": "enabled",
    "offset.flush.interval.ms": 500,
    "heartbeat.interval.ms": 300,
    "consumer.isolation.level": "read_committed",
    "scheduled.rebalance.max.delay.ms": 0,
}


@contextmanager
def worker(cluster, group, folder):
    with connect.worker(cluster.bootstrap, group, folder, SETTINGS) as started:
        yield started
        started.process.stop()


def test_second_worker_takes_over_a_source_and_a_sink(cluster, tmp_path):
    group, topic = unique("connect"), cluster.topic()
    source, sink = tmp_path / "source.txt", tmp_path / "sink.txt"
    source.touch()
    sink.touch()

    def copy(numbers):
        with source.open("a") as file:
            file.writelines(f"line {number}\n" for number in numbers)
        wait_until("the copy", lambda: sink.read_text().endswith(f"line {numbers[-1]}\n"))

    with ExitStack() as leaving:
        first = leaving.enter_context(worker(cluster, group, tmp_path))
        first.add(
            "in", {"connector.class": "FileStreamSource", "file": str(source), "topic": topic}
        )
        first.add(topic, {"connector.class": "FileStreamSink", "file": str(sink), "topics": topic})
        copy(range(500))
        with worker(cluster, group, tmp_path) as second:
            copy(range(500, 1000))
            leaving.close()
            copy(range(1000, 1500))
            wait_until("both tasks' status", lambda: second.runs("in") and second.runs(topic))

    lines = source.read_text().splitlines()
    assert [message.value().decode() for message in cluster.read(topic)] == lines
    assert sink.read_text().splitlines() == lines
