"""Runs one measure on lake and on Apache Kafka in turn, and prints them side by side."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from servers import Server

HEADING = f"{'':52} {'lake':26} {'Kafka':26} ratio"

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """Both sides' figures for one measure, one from each round."""

    label: str
    ours: Sequence[float]
    theirs: Sequence[float]

    def show(self) -> None:
        """Prints each side's median and range, and the first's median over the second's."""
        ratio = statistics.median(self.ours) / statistics.median(self.theirs)
        sides = f"{spread(self.ours):26} {spread(self.theirs):26}"
        print(f"{self.label:52} {sides} {ratio:.3g}", flush=True)


def rounds_asked(description: str | None) -> int:
    """Reads the command line of a benchmark whose only option is `--rounds`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=3)
    return int(parser.parse_args().rounds)


def spread(figures: Sequence[float]) -> str:
    """The median and the range, to three digits."""
    shown = [statistics.median(figures), min(figures), max(figures)]
    return "{} ({}-{})".format(*(f"{float(f'{figure:.3g}'):,.10g}" for figure in shown))


def in_turn(runs: Sequence[Callable[[], T]], rounds: int) -> list[list[T]]:
    """Each run's results. They take turns, so that a noisy moment falls on all alike."""
    results = [[run() for run in runs] for _ in range(rounds)]
    return [[result[at] for result in results] for at in range(len(runs))]


def compare(
    label: str,
    measure: Callable[[Server], float],
    servers: list[Server],
    warm_ups: int,
    rounds: int,
) -> None:
    """Prints one measure of both servers."""
    runs = in_turn([partial(measure, server) for server in servers], warm_ups + rounds)
    Row(label, *(figures[warm_ups:] for figures in runs)).show()
