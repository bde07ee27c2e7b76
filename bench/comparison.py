"""Runs one measure on lake and on Apache Kafka in turn, and prints them side by side."""

import statistics
from collections.abc import Callable

from servers import Server

HEADING = f"{'':46} {'lake':24} {'Kafka':24} ratio"


def compare(
    label: str,
    measure: Callable[[Server], float],
    servers: list[Server],
    warm_ups: int,
    rounds: int,
) -> None:
    """Prints each side's median and range, and the first's median over the second's."""
    runs = [[measure(server) for server in servers] for _ in range(warm_ups + rounds)][warm_ups:]
    ours, theirs = zip(*runs, strict=True)
    shown = [f"{statistics.median(of):.1f} ({min(of):.1f}-{max(of):.1f})" for of in (ours, theirs)]
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"{label:46} {shown[0]:24} {shown[1]:24} {ratio:.2f}", flush=True)
