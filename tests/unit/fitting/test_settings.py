"""Defaults, "auto", and the joining of graphs and side matrices to the data."""

import numpy as np
import pytest
from scipy import sparse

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


def test_regions_are_joined_to_the_graph_by_label():
    data = dict(zip(["10", "2", "007"], counts(regions=3), strict=True))
    model = rnmf.fit(data, [("spare", "007"), (2, 10)], rank=2)
    assert model.metrics["isolated"] == ["007"]
    assert "'spare'" in model.warnings[0]
    same = rnmf.fit(counts(regions=3), [(0, 1)], rank=2)
    np.testing.assert_array_equal(reconstruction(model), reconstruction(same))


def test_a_graph_of_another_id_scheme_is_refused_unless_allowed():
    with pytest.raises(rnmf.InputError, match=r"different schemes.*'0'.*'a'"):
        rnmf.fit(counts(), [("a", "b")], rank=2)
    model = rnmf.fit(counts(), [("a", "b")], rank=2, unmatched="allow")
    assert len(model.metrics["isolated"]) == 6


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


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"rank": 0}, "rank"),
        ({"rank": True}, "rank"),
        ({"alpha": float("nan")}, "alpha"),
        ({"rnak": 3}, "rnak"),
        ({"method": "svd"}, "method"),
        ({"method": "nmf", "graph": EDGES}, "graph"),
        ({"method": "gnmf"}, "graph"),
        ({"method": "mixed-classic"}, "totals"),
        ({"totals": np.ones((2, 41))}, "totals"),
        ({"holdout": {"share": 2}}, "holdout.share"),
        ({"init": (np.ones((23, 2)), np.ones((2, 40)))}, "init"),
        ({"init": (np.ones((23, 0)), np.ones((0, 41)))}, "init"),
        ({"init": (np.zeros((23, 2)), np.ones((2, 41)))}, "init"),
        ({"init": (np.ones((23, 2)), -np.ones((2, 41)))}, "init"),
        ({"init": (np.ones((23, 2)), np.ones((2, 41))), "rank": 3}, "rank"),
        ({"data": {0: np.ones((2, 2)), 1: np.ones((2, 3))}, "beta": 1}, "beta"),
        ({"data": {0: np.ones((2, 2)), 1: np.ones((2, 3))}, "method": "ntf"}, "dataset"),
        ({"data": np.full((2, 2), np.nan)}, "dataset"),
        ({"data": np.full((2, 2), 1e40)}, "dataset"),
    ],
)
def test_a_bad_request_names_its_field(arguments, field):
    with pytest.raises(rnmf.InputError) as refusal:
        rnmf.fit(**({"data": counts()} | arguments))
    assert list(refusal.value.fields) == [field]


@pytest.fixture
def shop():
    members = counts(regions=1, level=2)[0]
    membership = np.eye(3)[np.arange(23) % 3]
    return members, np.round(3 * membership.T @ planted(1, level=2)[0]), membership


@pytest.mark.parametrize("method", ["mixed", "mixed-classic", "nmmf"])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_sides_are_joined_by_label(shop, method, stored):
    members, totals, membership = shop
    plain = rnmf.fit(members, method=method, rank=3, totals=totals, membership=membership)
    spare_item = np.column_stack([totals[:, ::-1], [1, 2, 3]])
    shuffled = rnmf.fit(
        members,
        method=method,
        rank=3,
        totals=rnmf.Dataset.of(stored(spare_item), columns=[*range(40, -1, -1), "new"]),
        membership=rnmf.Dataset.of(stored(membership[::-1]), rows=range(22, -1, -1)),
    )
    assert relative_gap(shuffled.reconstruct(), plain.reconstruct()) < 1e-4
    assert "'new'" in shuffled.warnings[0]


def test_mixed_classic_finds_the_constants_and_names_a_group_with_no_member(shop):
    members, totals, membership = shop
    model = rnmf.fit(
        members,
        method="mixed-classic",
        rank=3,
        totals=rnmf.Dataset.of(np.vstack([totals, totals[0]]), rows=[0, 1, 2, "nobody"]),
        membership=membership,
    )
    assert model.factors["c"].labels == ("0", "1", "2")
    np.testing.assert_allclose(model.factors["c"].values, 3, rtol=0.1)
    assert "'nobody'" in model.warnings[0]


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_members_purchases_are_taken_out_of_totals_that_include_them(shop, stored):
    members, totals, membership = shop
    options = {"method": "mixed", "rank": 3, "membership": membership, "holdout": {}}
    including = stored(totals + membership.T @ members)
    assert_same_factors(
        rnmf.fit(members, totals=totals, **options),
        rnmf.fit(members, totals=including, totals_include_members=True, **options),
    )
    with pytest.raises(rnmf.InputError, match="bought more of item"):
        rnmf.fit(members, totals=stored(totals / 9), totals_include_members=True, **options)


def test_sides_that_do_not_fit_are_refused(shop):
    members, totals, membership = shop
    with pytest.raises(rnmf.InputError, match="totals has 40 items where 41 are needed"):
        rnmf.fit(members, method="mixed", totals=totals[:, 1:], membership=membership)
    strangers = rnmf.Dataset.of(membership, columns="abc")
    with pytest.raises(rnmf.InputError, match="none of the groups in totals match"):
        rnmf.fit(members, method="mixed", totals=totals, membership=strangers)


def test_a_missing_cell_is_not_recommended_for_being_missing():
    rng = np.random.default_rng(0)
    baskets = (rng.random((12, 900)) < 0.15) * 1.0
    holes = (baskets == 0) & (rng.random(baskets.shape) < 0.05)
    model = rnmf.fit(np.where(holes, np.nan, baskets), method="nmf", loss="kl", rank=10)
    unbought = np.where(baskets > 0, -1, model.reconstruct())
    top = np.argsort(-unbought, axis=1)[:, :30]
    assert np.take_along_axis(holes, top, axis=1).mean() < 0.12
