import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.metrics import mean_absolute_error, mean_poisson_deviance, root_mean_squared_error

from rnmf.core.loss import Loss
from rnmf.evaluation.choice import simplest_near_best
from rnmf.evaluation.holdout import HeldOut
from rnmf.evaluation.ranking import recall_scores
from rnmf.evaluation.scores import block_losses, error_sums, scores


def every_cell(matrix, zero_weight=1.0):
    rows, columns = np.indices(matrix.shape).reshape(2, -1)
    return HeldOut(rows, columns, matrix.ravel().astype(float), 1e-3, zero_weight)


@pytest.mark.parametrize("zero_weight", [1.0, 7.0])
def test_sums_over_regions_give_the_textbook_scores(zero_weight):
    rng = np.random.default_rng(0)
    bases, weights = rng.random((2, 9, 3)), rng.random((2, 3, 20))
    values = rng.poisson(bases @ weights)
    regions = [(every_cell(values[i], zero_weight), bases[i], weights[i]) for i in range(2)]
    pair = values.ravel(), (bases @ weights).ravel()
    counted = np.where(pair[0] == 0, zero_weight, 1)
    found = scores(np.array([error_sums(*region) for region in regions]))
    assert found == pytest.approx(
        {
            "cells": 360,
            "rmse": root_mean_squared_error(*pair, sample_weight=counted),
            "mae": mean_absolute_error(*pair, sample_weight=counted),
            "poisson_deviance": mean_poisson_deviance(*pair, sample_weight=counted),
            "log_likelihood": np.average(stats.poisson.logpmf(*pair), weights=counted),
        }
    )
    for loss, mean in [(Loss.KL, found["poisson_deviance"]), (Loss.FROBENIUS, found["rmse"] ** 2)]:
        total = sum(block_losses(*region, loss).sum() for region in regions)
        assert total == pytest.approx(mean * counted.sum())


def test_predicting_zero_scores_finitely_and_predicting_exactly_scores_zero():
    values = np.array([[0, 1e-9, 3]])
    wrong = scores(error_sums(every_cell(values), np.zeros((1, 1)), values))
    assert np.isfinite(list(wrong.values())).all()
    assert scores(error_sums(every_cell(values), np.ones((1, 1)), values))["poisson_deviance"] == 0


def test_with_no_cell_there_is_no_score():
    found = scores(error_sums(every_cell(np.empty((0, 2))), np.ones((1, 1)), np.ones((1, 2))))
    assert (found["cells"], found["rmse"]) == (0, None)


def test_the_simplest_candidate_wins_unless_it_is_steadily_worse():
    hardness = np.array([10.0, 50, 20, 90])
    steadily_worse, noisily_worse = hardness + 0.2, hardness + np.array([2, -1, 2, -1])
    choice = simplest_near_best(np.array([steadily_worse, noisily_worse, hardness]))
    assert (choice.chosen, choice.best) == (1, 2)
    assert choice.standard_error[1] == pytest.approx(stats.sem(noisily_worse - hardness))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_recall_looks_only_for_new_purchases_among_items_not_yet_bought(form):
    training = form(np.array([[1, np.nan, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]]))
    later = every_cell(np.array([[1, 1, 1, 0], [0, 2, 1, 0], [5, 0, 0, 0]]))
    factors = np.ones((3, 1)), np.array([[4.0, 3, 2, 1]])
    recalls = [recall_scores(later, training, *factors, k)["recall"] for k in (1, 2, 100)]
    assert recalls == [(0.5 + 0) / 2, (1 + 0.5) / 2, 1]
    assert recall_scores(every_cell(np.zeros((3, 4))), training, *factors, 2)["recall"] is None
