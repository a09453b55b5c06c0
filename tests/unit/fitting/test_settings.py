"""Defaults, "auto", and what coupling does to a fit."""

import numpy as np
import pytest

import rnmf
from tests.unit.methods.samples import (
    EDGES,
    assert_same_factors,
    counts,
    fit,
    planted,
    reconstruction,
    relative_gap,
)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("regions", "level"), [(1, 30), (6, 30), (1, 0.5)])
def test_auto_finds_a_clear_rank_and_shows_why(regions, level, seed):
    side = 40 if level > 1 else 400
    data = counts(seed, regions=regions, rows=side, columns=2 * side, level=level)
    model = rnmf.fit(data, EDGES if regions > 1 else None)
    trials = {trial["rank"]: trial for trial in model.metrics["search"]["trials"]}
    assert model.rank == 3
    assert trials[3]["chosen"]
    assert trials[2]["behind_best"] > 2 * trials[2]["standard_error"]


@pytest.mark.parametrize(
    "method", ["nmf", "gnmf", "ntf", "mixed", "mixed-classic", "nmmf", "regional-classic"]
)
def test_every_method_resolves_auto_to_settings_that_repeat_the_fit(method):
    data, loss = counts(), "frobenius" if method == "gnmf" else "kl"
    weights = {} if method in ("nmf", "ntf") else {"alpha": "auto"}
    model = fit(method, loss, data, rank="auto", max_iter=30, **weights)
    assert "auto" not in model.params.values()
    assert_same_factors(model, fit(method, data=data, **model.params))


def test_auto_couples_alike_regions_more_than_unlike_ones():
    rng = np.random.default_rng(0)
    unlike = np.array([rng.permutation(planted(1, seed=seed, level=3)[0]) for seed in range(6)])
    loose, tight = (
        rnmf.fit(rng.poisson(truth), EDGES, rank=3, alpha="auto", beta="auto").params
        for truth in (unlike, planted(level=3))
    )
    assert tight["alpha"] >= 10 * loose["alpha"]
    assert tight["beta"] >= 10 * loose["beta"]


@pytest.mark.parametrize(("level", "loss"), [(0.3, "kl"), (30, "frobenius")])
def test_the_default_loss_follows_the_share_of_zeros(level, loss):
    data = counts(level=level)
    assert rnmf.fit(data, rank=2).params["loss"] == loss
    assert rnmf.fit(data, method="regional-classic", rank=2).params["loss"] == "frobenius"


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_coupling_draws_neighbours_together_and_cannot_be_dodged(loss):
    data = np.array([counts(seed, regions=1, level=2)[0] for seed in range(6)])
    similarity = [
        rnmf.fit(
            data, EDGES, rank=3, loss=loss, alpha=alpha, beta=0, max_iter=count, tol=0
        ).metrics["neighbor_similarity"]
        for alpha, count in ((0, 2000), (10, 100), (10, 2000), (1e4, 2000))
    ]
    assert similarity[0] < similarity[1] < similarity[3]
    assert similarity[2] > similarity[1] - 1e-3
    assert similarity[3] > 0.999


def test_the_column_graph_smooths_weights_and_cannot_be_dodged():
    def roughness(alpha, count):
        model = fit("gnmf", "frobenius", counts(), alpha=alpha, max_iter=count, tol=0)
        return np.square(np.diff(model.weights[0])).sum() / np.square(model.weights[0]).sum()

    assert roughness(3, 2000) < 1.2 * roughness(3, 100) < 0.2 * roughness(0, 100)


def test_edge_weights_count_only_relative_to_each_other():
    def with_weights(*weights):
        edges = [(0, 1, weights[0]), (1, 2, weights[1])]
        return reconstruction(rnmf.fit(counts(regions=3), edges, rank=3))

    assert relative_gap(with_weights(100, 900), with_weights(1, 9)) < 1e-5
    assert relative_gap(with_weights(9, 1), with_weights(1, 9)) > 1e-3


def test_a_day_hidden_in_one_region_is_borrowed_from_its_neighbours():
    data, truth = counts(), planted()
    day = int(truth[2].sum(axis=0).argmax())
    data[2, :, day] = np.nan
    filled = rnmf.fit(data, EDGES, rank=3).reconstruct(2)[:, day]
    assert relative_gap(filled, truth[2, :, day]) < 0.15


@pytest.mark.parametrize("method", ["regional", "nmf"])
def test_one_count_in_an_empty_neighbour_does_not_make_a_hidden_day_busy(method):
    data = counts(regions=2)
    usual = data[0].sum(axis=0).mean()
    data[1], data[0, :, 5] = 0, np.nan
    data[1, 3, 5] = 1
    assert fit(method, "frobenius", data).reconstruct(0)[:, 5].sum() < 1.5 * usual


def test_a_missing_cell_is_not_recommended_for_being_missing():
    rng = np.random.default_rng(0)
    baskets = (rng.random((12, 900)) < 0.15) * 1.0
    holes = (baskets == 0) & (rng.random(baskets.shape) < 0.05)
    model = rnmf.fit(np.where(holes, np.nan, baskets), method="nmf", loss="kl", rank=10)
    unbought = np.where(baskets > 0, -1, model.reconstruct())
    top = np.argsort(-unbought, axis=1)[:, :30]
    assert np.take_along_axis(holes, top, axis=1).mean() < 0.12
