from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import rnmf
from rnmf.core.labels import ByLabel
from rnmf.problem.definition import Problem
from rnmf.simulation import simulate_till
from rnmf.studies.trial_scores import matched_cosines, score_baseline

STREETS = [(0, 1), (1, 2), (2, 3)]


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    patterns = np.kron(np.eye(3), np.ones((8, 1))) * rng.uniform(5, 15, (24, 1)) + 0.2
    return rng.poisson(patterns @ rng.gamma(2, 1, (4, 3, 40))).astype(float)


@pytest.fixture(scope="module")
def study(counts):
    params = {"rank": [1, 2, 3, 5], "loss": "kl", "threads": 1}
    return rnmf.study(counts, STREETS, methods=["regional", "nmf"], params=params, resamples=2)


def test_a_study_finds_the_planted_rank_and_its_stable_components(study):
    assert study.recommendation.params["rank"] == study.model.rank == 3
    assert study.recommendation.beats_baseline
    assert len(study.stability) == 3
    assert all(component.lowest > 0.95 for component in study.stability)
    assert study.table_frame()["label"].to_list()[8:] == ["mean day"]


def test_a_line_of_the_table_and_the_model_can_be_repeated_as_plain_fits(study, counts):
    row = next(row for row in study.table if row.method == "regional")
    fit = rnmf.fit(counts, STREETS, row.method, **row.params, holdout={"seed": 2})
    assert row.scores["rmse"].values[2] == fit.metrics["holdout"]["rmse"]
    chosen = study.recommendation
    graph = STREETS if chosen.method == "regional" else None
    assert rnmf.fit(counts, graph, chosen.method, **chosen.params).history == study.model.history


def test_components_that_fit_noise_are_the_least_stable(counts):
    found = rnmf.study(counts, methods=["nmf"], params={"rank": 7}, splits=2, resamples=2)
    assert min(component.mean for component in found.stability) < 0.8


def test_components_are_matched_whatever_their_order_and_scale(study):
    model, order = study.model, [2, 0, 1]
    shuffled = replace(
        model,
        basis=ByLabel(model.regions, [basis[:, order] for basis in model.basis.values()]),
        weights=ByLabel(model.regions, [3 * weights[order] for weights in model.weights.values()]),
    )
    np.testing.assert_allclose(matched_cosines(model, shuffled), 1)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("regions", "axis", "label"), [(4, 2, "mean day"), (1, 1, "item popularity")]
)
def test_the_baseline_is_a_mean_of_the_training_cells(counts, form, regions, axis, label):
    values = counts[:regions]
    hidden = np.random.default_rng(0).random(values.shape) < 0.05
    means = np.nanmean(np.where(hidden, np.nan, values), axis, keepdims=True)
    data = rnmf.Dataset.of(dict(enumerate(map(form, values))))
    name, scores = score_baseline(Problem.define(data, None, "nmf", {"holdout": {}}))
    assert name == label
    assert scores["mae"] == pytest.approx(np.abs(values - means)[hidden].mean())


def test_anonymous_totals_are_found_to_help_when_members_are_few():
    lines = simulate_till(members=36)
    till = rnmf.Dataset.read_till(lines, row="member", column="item", group="group")
    study = rnmf.study(
        **till._asdict(),
        methods=["nmf", "mixed"],
        params={"rank": 6, "recall_at": 40},
        holdout={"kind": "nonzero", "share": 0.2},
        splits=3,
        resamples=0,
    )
    assert (study.metric, study.baseline.label) == ("recall", "item popularity")
    assert study.recommendation.method == "mixed"
    assert study.recommendation.beats_baseline
    assert study.stability == []


def test_recall_does_not_reward_a_fit_for_memorising_where_the_holes_are():
    noise = np.random.default_rng(0).poisson(0.1, (12, 1000))
    settings = {"method": "nmf", "rank": 12, "recall_at": 90}
    hidden = rnmf.fit(noise, **settings, holdout={"kind": "nonzero", "share": 0.2})
    assert hidden.metrics["holdout"]["recall"] < 2 * 90 / 900  # twice that of a blind guess
    assert "recall" not in rnmf.fit(noise, **settings, holdout={"kind": "cells"}).metrics["holdout"]


def test_a_validation_set_takes_the_place_of_the_hidden_cells(counts):
    later = counts + 100
    study = rnmf.study(counts, validation=later, params={"rank": 3}, splits=2, resamples=0)
    assert study.table[0].scores["mae"].mean == pytest.approx(100, rel=0.01)
    assert study.baseline.scores["mae"].mean == pytest.approx(100, rel=0.01)
