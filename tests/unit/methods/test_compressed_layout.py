"""The layout for large sparse matrices against the one for tiles."""

import numpy as np
import pytest

from rnmf.engine.compressed import CompressedMatrix
from tests.unit.methods.samples import (
    VARIANTS,
    assert_same_factors,
    counts,
    fit,
    reconstruction,
    relative_gap,
)

SHARED_BASIS = [variant for variant in VARIANTS if not variant[0].startswith("regional")]
DATA = counts(regions=2, rows=610, columns=530, level=0.09)


@pytest.mark.parametrize("rank", [3, 19])
@pytest.mark.parametrize(("method", "loss"), SHARED_BASIS)
def test_it_takes_the_same_steps(method, loss, rank, monkeypatch):
    visits, visit = [], CompressedMatrix._visit
    monkeypatch.setattr(CompressedMatrix, "_visit", lambda *args: visits.append(0) or visit(*args))
    start = fit(method, loss, DATA, rank=rank, max_iter=1)
    compressed = fit(method, loss, DATA, rank=rank, init=start, max_iter=3)
    assert visits
    visits.clear()
    monkeypatch.setattr("rnmf.engine.compressed.FEWEST_COMPRESSED_CELLS", np.inf)
    tiled = fit(method, loss, DATA, rank=rank, init=start, max_iter=3)
    assert not visits
    np.testing.assert_allclose(compressed.history, tiled.history, rtol=1e-4)
    assert relative_gap(reconstruction(compressed), reconstruction(tiled)) < 1e-3


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_threads_change_nothing(loss, monkeypatch):
    monkeypatch.setattr("rnmf.engine.threads.WORK_PER_THREAD", 1)
    one, three = (fit("nmf", loss, DATA, max_iter=4, threads=count) for count in (1, 3))
    assert_same_factors(one, three)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_a_start_for_data_of_a_lower_rank_than_asked(loss):
    blocks = np.kron(np.diag([1.0, 2, 3, 0, 0, 0]), np.ones((100, 80)))
    assert fit("nmf", loss, blocks, rank=5).metrics["relative_error"] < 0.01
