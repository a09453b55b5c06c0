"""Measuring, and the lines of the table."""

import time
from statistics import median
from typing import NamedTuple

import rnmf

REPEATS = 5
BLAS_REST = 0.15
"""Seconds for BLAS threads to stop spinning, so that they do not slow the next measurement."""


class Line(NamedTuple):
    work: str
    ours: float
    against: str
    theirs: float
    target: float
    at_most: bool = False
    """The target bounds ours / theirs from above, not theirs / ours from below."""
    unit: str = "ms"

    def __str__(self):
        ratio = self.ours / self.theirs if self.at_most else self.theirs / self.ours
        met = ratio <= self.target if self.at_most else ratio >= self.target
        ours, theirs = (x * (1e3 if self.unit == "ms" else 1) for x in (self.ours, self.theirs))
        return (
            f"| {self.work} | {ours:,.1f} {self.unit} | {self.against} | {theirs:,.1f} {self.unit} "
            f"| {ratio:.2f}x | {'at most ' * self.at_most}{self.target:g}x "
            f"| {'met' if met else '**missed**'} |"
        )


HEADER = "| Work | rnmf | Against | Its figure | Ratio | Target | |\n" + "|---" * 7 + "|"


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def side_by_side(*measures, repeats=REPEATS):
    """Take turns among some measurements, and give the median of each."""
    rounds = []
    for _ in range(repeats):
        rounds.append([])
        for measure in measures:
            time.sleep(BLAS_REST)
            rounds[-1].append(measure())
    return [median(column) for column in zip(*rounds, strict=True)]


def our_iteration(data, graph=None, iterations=20, **params):
    """The mean time from one iteration's end to the next, with all that the loop does."""
    stamps = []

    def stamp(_):
        stamps.append(time.perf_counter())

    rnmf.fit(data, graph, max_iter=iterations + 1, tol=0, progress=stamp, **params)
    return (stamps[-1] - stamps[0]) / iterations


def peer_iteration(run, iterations):
    """The time of one iteration of `run(count)`, without its set-up."""
    return (seconds(lambda: run(iterations + 1)) - seconds(lambda: run(1))) / iterations
