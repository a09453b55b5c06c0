"""The fit's own guess for a day that was lost."""

import numpy as np
import pytest
from scipy import sparse

import rnmf

HOURS = [f"{hour:02}:00" for hour in range(24)]
DATES = (np.datetime64("2024-01-01") + np.arange(84)).astype(str).tolist()
SUNDAY, TUESDAY = 41, 43


def draw_means(size):
    """Working days peak at 08:00, and the quieter weekends at 20:00."""
    peaks = np.exp(-0.5 * ((np.arange(24)[:, None] - [8, 20]) / 2) ** 2)
    weekend = np.arange(84) % 7 > 4
    return size * peaks[:, 1 * weekend] * np.where(weekend, 0.4, 1)


@pytest.mark.parametrize("method", ["regional", "nmf"])
@pytest.mark.parametrize("graph", [None, [(0, 1), (1, 2)]])
def test_a_day_that_every_region_lost_is_guessed_as_its_weekday(method, graph):
    means = draw_means(100)
    counts = np.random.default_rng(0).poisson([means] * 3).astype(float)
    counts[:, :, [SUNDAY, TUESDAY]] = np.nan
    graph = graph if method == "regional" else None
    dated, bare = (
        rnmf.fit(data, graph, method, rank=2).reconstruct(1)
        for data in (rnmf.Dataset.of(counts, rows=HOURS, columns=DATES), counts)
    )
    for day in (SUNDAY, TUESDAY):
        assert np.abs(dated - means)[:, day].sum() < np.abs(bare - means)[:, day].sum() / 3


def test_sparse_counts_know_the_weekday_too():
    counts = np.random.default_rng(0).poisson(draw_means(0.5)).astype(float)
    counts[:, [SUNDAY, TUESDAY]] = np.nan
    data = rnmf.Dataset.of(sparse.csr_array(counts), rows=HOURS, columns=DATES)
    fitted = rnmf.fit(data, rank=2).reconstruct()
    assert fitted[:12, TUESDAY].sum() > 3 * fitted[:12, SUNDAY].sum()
