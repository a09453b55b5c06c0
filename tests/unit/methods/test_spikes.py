"""One region's glitch does not shape the city's patterns."""

import numpy as np
import pytest

import rnmf
from tests.unit.methods.samples import assert_same_factors, planted
from tests.unit.methods.test_crews import GRID, grid_problem, solve_in_crew, solve_in_pieces

TRUTH = planted(regions=20, rows=48, columns=110, rank=4, level=5)


def glitched(value, kept=1.0, missing=0.0):
    """`kept` thins the glitch's region out, so that it is packed as a list."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(TRUTH).astype(float)
    counts[0] *= rng.random(counts[0].shape) < kept
    counts[rng.random(counts.shape) < missing] = np.nan
    counts[0, 3, 7] = value
    return counts


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize(("kept", "missing"), [(1, 0), (1, 0.05), (0.003, 0)])
def test_the_other_regions_are_fitted_about_as_well_as_without_it(loss, kept, missing):
    def error(value):
        model = rnmf.fit(glitched(value, kept, missing), GRID, rank=4, loss=loss)
        return np.linalg.norm([model.reconstruct(at) - TRUTH[at] for at in range(10, 20)])

    assert error(9999) < 1.1 * error(1)


def test_a_search_gives_the_same_bits_for_any_crew_and_across_checkpoints():
    problem = grid_problem("regional", glitched(2000, missing=0.05), rank="auto", max_iter=6)
    alone, (resumed, _) = solve_in_crew(problem, 1), solve_in_pieces(problem, [3, 2], 4)
    assert_same_factors(alone, resumed)
    assert alone.metrics["search"] == resumed.metrics["search"]
