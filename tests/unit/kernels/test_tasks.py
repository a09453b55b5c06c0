"""Threads that fetch what a turn needs, on maps that make them fetch a lot."""

from itertools import combinations, pairwise

import numpy as np
import pytest

import rnmf
from rnmf.kernels.tasks import LONGEST_PATH

COUNT = LONGEST_PATH + 20
MAPS = {
    "more colours than a path holds": list(combinations(range(COUNT), 2)),
    "a hub": [(0, other) for other in range(1, COUNT)],
    "a line": list(pairwise(range(COUNT))),
}


@pytest.mark.parametrize("method", ["regional", "regional-classic"])
@pytest.mark.parametrize("edges", MAPS.values(), ids=MAPS)
def test_any_number_of_threads_gives_the_same_bits(method, edges, monkeypatch):
    monkeypatch.setattr("rnmf.engine.threads.WORK_PER_THREAD", 1)
    monkeypatch.setattr("rnmf.fitting.solve.usable_cores", lambda: 7)
    counts = np.random.default_rng(0).poisson(3, (COUNT, 24, 200))
    alone, *shared = (
        rnmf.fit(counts, edges, method, rank=3, max_iter=8, threads=count) for count in (1, 2, 7)
    )
    for model in shared:
        assert model.trace == alone.trace
        np.testing.assert_array_equal(list(model.weights.values()), list(alone.weights.values()))
