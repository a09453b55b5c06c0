import numpy as np
import pytest
from scipy import sparse

import rnmf


def planted(rows, columns, level):
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.4, size=(rows, 4)) @ rng.gamma(0.4, size=(4, columns))
    return rng.poisson(level * rates).astype(float)


def objective(data, loss, **params):
    return rnmf.fit(data, method="nmf", loss=loss, **{"rank": 4} | params).history[-1]


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize(
    "data",
    [planted(30, 3000, 20), planted(3000, 30, 20), sparse.csr_array(planted(2100, 2200, 0.05))],
    ids=["wide", "tall", "sparse"],
)
def test_it_leads_to_as_good_a_fit_as_the_plain_start(data, loss, monkeypatch):
    condensed = objective(data, loss)
    monkeypatch.setattr("rnmf.methods.nmf.can_condense", lambda *_: False)
    assert condensed < 1.005 * objective(data, loss)


def test_one_iteration_from_it_is_near_the_end():
    data = planted(30, 3000, 20)
    assert objective(data, "frobenius", max_iter=1) < 1.02 * objective(data, "frobenius")


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_a_pattern_that_lives_in_one_column_is_found(loss):
    data = np.zeros((20, 5000))
    data[:10], data[10:, 1234] = 5, 100
    assert rnmf.fit(data, method="nmf", rank=3, loss=loss).metrics["relative_error"] < 1e-2


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_a_single_count_is_fitted(loss):
    data = np.zeros((2500, 2500), dtype=np.float32)
    data[7, 2400] = 3
    assert rnmf.fit(data, method="nmf", rank=3, loss=loss).metrics["relative_error"] < 1e-2


@pytest.mark.parametrize("stray", [1e6, 1e7])
def test_one_huge_cell_takes_one_component_and_leaves_the_rest_their_patterns(stray):
    clean = planted(30, 3000, 3)
    data = clean.copy()
    data[3, 7] = stray
    errors = [
        rnmf.fit(each, method="nmf", rank=rank, loss="frobenius").metrics["rmse"]
        for each, rank in ((data, 5), (clean, 4))
    ]
    assert errors[0] < 1.01 * errors[1]
