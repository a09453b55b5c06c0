"""What the spectrum says of the rank, and ranks that short fits alone would miss."""

import numpy as np
import pytest
from scipy import sparse

import rnmf
from rnmf.evaluation.spectrum import Moments
from rnmf.fitting.first_look import FirstLook, take_first_look
from rnmf.problem.definition import Problem
from tests.unit.methods.samples import counts


def look(data, method="regional", **params):
    return take_first_look(Problem.define(rnmf.Dataset.of(data), None, method, params))


def rates(rank, rows, columns, sizes=1):
    rng = np.random.default_rng(rank)
    return sizes * rng.gamma(0.5, 1, (rows, rank)) @ rng.gamma(0.5, 1, (rank, columns))


def poisson(means):
    return np.random.default_rng(0).poisson(means).astype(float)


def test_predicted_errors_are_those_of_leaving_each_cell_out(monkeypatch):
    monkeypatch.setattr("rnmf.evaluation.spectrum._pad", lambda totals, _: totals)
    cells = poisson(5 * rates(3, 7, 30) + 1)
    scaled = cells / np.sqrt(cells.sum(axis=0))
    vectors, expected = np.linalg.svd(scaled)[0], []
    for rank in (1, 2, 3):
        basis, error = vectors[:, :rank], 0
        for row in range(7):
            others = np.arange(7) != row
            weights = np.linalg.lstsq(basis[others], scaled[others])[0]
            error += np.sum((scaled[row] - basis[row] @ weights) ** 2)
        expected.append(error / (1 - rank / 30) ** 2)
    assert Moments([cells[:, :11], cells[:, 11:]], 7).predict_errors(3) == pytest.approx(expected)


def test_poisson_noise_ends_at_its_edge_and_shows_no_pattern():
    cells = poisson(3 * rates(1, 200, 300))
    assert Moments([cells], 200).spectrum().height == pytest.approx(1, abs=0.1)
    assert look(cells) == FirstLook(guess=1)


def test_small_patterns_count_where_they_stand_clear_of_the_noise():
    assert rnmf.fit(poisson(rates(10, 300, 400, np.geomspace(0.3, 2.4, 10)))).rank in (9, 10)


def test_a_very_sparse_matrix_shows_its_rank():
    assert rnmf.fit(sparse.csr_array(poisson(0.05 * rates(6, 600, 400)))).rank == 6


def test_thin_regions_show_their_rank_in_their_sum():
    data = counts(regions=30, rows=48, columns=60, rank=9, level=0.3)
    assert look(data) == FirstLook(9, 9, 9, shares_days=True)
    assert look(data, beta=0).least < 9


def test_patterns_that_fade_into_the_noise_set_no_least_rank():
    means = rates(25, 60, 300, 30 / np.arange(1, 26) ** 2)
    seen = look(poisson(np.array(np.split(means, 3, axis=1)) * 20))
    assert seen.least == 1 < seen.guess < 25


def test_a_few_repeated_rows_are_no_cliff():
    cells = np.random.default_rng(0).gamma(1, 1, (14, 200))
    assert look(np.vstack([cells, cells[:6]])).clear == 0


def test_data_without_noise_gets_its_exact_rank():
    rng = np.random.default_rng(0)
    assert rnmf.fit(rng.random((60, 11)) @ rng.random((11, 80))).rank == 11


def test_neither_storage_nor_units_nor_the_longer_side_matter(monkeypatch):
    cells = poisson(2 * rates(5, 80, 200))
    monkeypatch.setattr("rnmf.fitting.first_look.MOST_CELLS_DENSIFIED", 0)
    forms = cells, cells.T, 1e-6 * cells, sparse.csr_array(cells), sparse.csr_array(cells.T)
    assert {look(form)[:3] for form in forms} == {(5, 5, 5)}


def test_held_out_cells_are_not_looked_at():
    cells = counts(rank=4, rows=30)
    spoiled = np.where(np.random.default_rng(3).random(cells.shape) < 0.05, 1e5, cells)
    assert look(spoiled, holdout={"seed": 3}) == look(cells, holdout={"seed": 3}) != look(spoiled)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (3, 1, 5), (3, 4, 1)])
@pytest.mark.parametrize("value", [0, 2])
def test_data_with_no_spectrum_gets_rank_one(shape, value):
    assert rnmf.fit(np.full(shape, value)).rank == 1


def test_a_large_matrix_shows_its_rank_in_its_busiest_lines(monkeypatch):
    monkeypatch.setattr("rnmf.fitting.first_look.LONGEST_SIDE", 60)
    monkeypatch.setattr("rnmf.fitting.first_look.MOST_CELLS_DENSIFIED", 0)
    cells = poisson(2 * rates(5, 200, 100))
    assert look(cells, holdout={}).least == look(sparse.csr_array(cells), holdout={}).least == 5


def test_a_count_that_predicts_worse_than_one_pattern_is_dropped():
    means = 10 * rates(1, 100, 150) * np.random.default_rng(1).gamma(10, 0.1, (100, 150))
    assert look(poisson(means)).least > 1 == rnmf.fit(poisson(means)).rank
