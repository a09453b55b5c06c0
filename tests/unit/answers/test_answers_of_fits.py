"""Every method's fitted model gives the same kinds of answers."""

import copy

import numpy as np
import pytest
from scipy import sparse
from scipy.special import kl_div

import rnmf
from rnmf import Dataset, InputError, Model
from rnmf.params import METHODS
from rnmf.simulation import simulate_till
from tests.models import HOURS, ZONES, dates, town

EITHER_LOSS = ("regional", "regional-classic", "nmf", "ntf")
CASES = [(method, loss) for method in EITHER_LOSS for loss in ("frobenius", "kl")]
CASES += [("gnmf", "frobenius"), ("mixed-classic", "kl"), ("nmmf", "kl")]
EVERY_METHOD = pytest.mark.parametrize(("method", "loss"), CASES)


def fit(data, method, loss, **params):
    """Fit one matrix by any method, with further inputs that agree with it."""
    matrix = sparse.csr_array(data.matrices[0]).toarray()
    if METHODS[method].inputs:
        first_half = np.arange(len(matrix)) < len(matrix) / 2
        membership = np.c_[first_half, ~first_half].astype(float)
        groups = ["early", "late"]
        params["membership"] = Dataset.of(membership, rows=data.rows, columns=groups)
        params["totals"] = Dataset.of(membership.T @ matrix, rows=groups, columns=data.columns[0])
    graph = [data.columns[0][:2]] if method == "gnmf" else None
    return rnmf.fit(data, graph, method, rank=2, loss=loss, **params)


def misfit(matrix, expected, loss):
    return (kl_div(matrix, expected + 1e-9) if loss == "kl" else (matrix - expected) ** 2).sum()


def test_the_cases_cover_every_method():
    # `mixed` is shrunk on purpose, so it fits no block exactly. It has tests of its own.
    assert {method for method, _ in CASES} == set(METHODS) - {"mixed"}


@EVERY_METHOD
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_two_disjoint_blocks_come_in_order_with_their_top_labels(method, loss, store):
    matrix = np.zeros((4, 4))
    matrix[:2, :2] = np.outer([1, 4], [0.4, 1.6])
    matrix[2:, 2:] = np.outer([6, 3], [7, 3])
    model = fit(Dataset.of(store(matrix), rows="abcd", columns="wxyz"), method, loss)
    large, small = model.components(top=2)

    assert [large.share, small.share] == pytest.approx([0.9, 0.1], abs=0.01)
    assert [entry.label for entry in large.peak_rows + small.peak_rows] == list("cdba")
    tops = large.columns.by_weight + small.columns.by_weight
    assert [entry.label for entry in tops] == list("yzxw")


@EVERY_METHOD
def test_projecting_the_fitted_columns_fits_no_worse_and_changes_nothing(method, loss, tmp_path):
    matrix = town().data.matrices[1]
    data = Dataset.of(matrix, rows=HOURS, columns=dates(56))
    fit(data, method, loss).save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    before = copy.deepcopy((dict(model.basis), dict(model.weights)))

    fitted = misfit(matrix, model.reconstruct(), loss)
    for axis in ("columns", "rows"):
        assert misfit(matrix, model.project(data, axis=axis).reconstruct(), loss) <= 1.001 * fitted
    np.testing.assert_equal((dict(model.basis), dict(model.weights)), before)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_projection_agrees_with_the_fit_when_weights_are_not_shared(loss):
    data, graph = town().data, town().graph
    free = rnmf.fit(data, graph, rank=2, loss=loss, beta=0, tol=1e-7, max_iter=500)
    projected = free.project(data)
    for zone in ZONES:
        weights = free.weights[zone]
        np.testing.assert_allclose(projected.weights[zone], weights, atol=0.01 * weights.max())

    shared = rnmf.fit(data, graph, rank=2, loss=loss, beta=100)
    projected = shared.project(data)
    for zone, matrix in zip(ZONES, data.matrices, strict=True):
        fitted = misfit(matrix, shared.reconstruct(zone), loss)
        assert misfit(matrix, projected.reconstruct(zone), loss) <= 1.001 * fitted


@pytest.mark.parametrize(("method", "loss"), CASES[: 2 * len(EITHER_LOSS)])
def test_a_refit_keeps_order_and_names_when_shares_swap(method, loss, tmp_path):
    old = town()
    graph = old.graph if METHODS[method].graph_over else None
    rnmf.fit(old.data, graph, method, rank=2, loss=loss, seed=3).save(tmp_path / "model")
    model = Model.load(tmp_path / "model").rename(["morning", "evening"])
    counts = {
        new: np.random.default_rng(0).poisson(old.basis[zone] @ (old.weights[zone] * [[0.2], [2]]))
        for new, zone in [("007", "007"), ("10", "10"), ("new", "2")]
    }
    later = model.refit(Dataset.of(counts, rows=HOURS, columns=dates(70)[14:]))

    assert (later.names, later.params, later.method) == (model.names, model.params, method)
    morning, evening = later.components()
    assert (morning.peak_rows[0].label, evening.peak_rows[0].label) == ("08:00", "20:00")
    drift = later.metrics["drift"]
    assert drift["components"][0]["share_before"] > 0.5 > drift["components"][0]["share_after"]
    assert drift["components"][0]["row_similarity"] > 0.95
    assert (drift["regions"]["added_examples"], drift["regions"]["removed"]) == (["new"], 1)
    assert (drift["columns"]["added"], drift["rows"]["added"]) == (14, 0)
    with pytest.raises(InputError, match="keeps the rank"):
        model.refit(old.data, rank=3)


@pytest.mark.parametrize("method", ["mixed", "mixed-classic", "nmmf", "nmf"])
def test_a_refit_reads_raw_till_lines_and_admits_new_members(method):
    lines = simulate_till(seed=0, members=40, shoppers=200)
    newcomer = lines["member"].drop_nulls()[0]
    earlier = lines.filter(lines["member"].ne_missing(newcomer))
    till = Dataset.read_till(earlier, row="member", column="item", group="group")
    sides = {role: getattr(till, role) for role in METHODS[method].inputs}
    model = rnmf.fit(till.data, method=method, rank=3, loss="kl", **sides).rename(list("abc"))

    later = model.refit(lines)
    assert later.names == ("a", "b", "c")
    assert later.metrics["drift"]["rows"]["added_examples"] == [str(newcomer)]
    assert min(each["column_similarity"] for each in later.metrics["drift"]["components"]) > 0.9
    bought = set(lines.filter(member=newcomer)["item"])
    offers = set(later.recommend(newcomer, top=3)["item"])
    assert len(offers - bought) == 3


def test_a_graph_over_columns_makes_no_regions_neighbours():
    counts = np.random.default_rng(0).poisson(5, (3, 4, 3))
    model = rnmf.fit(counts, [(0, 1), (1, 2)], "gnmf", rank=1)
    assert model.similar_regions(1)["neighbor"].to_list() == [False, False]


def test_a_refit_joins_a_new_region_by_the_graph_first_given(tmp_path):
    counts = dict(zip("abc", np.random.default_rng(0).poisson(5, (3, 4, 6)), strict=True))
    edges = [("a", "b"), ("b", "c")]
    rnmf.fit({"a": counts["a"], "b": counts["b"]}, edges, rank=1).save(tmp_path / "model")
    later = rnmf.Model.load(tmp_path / "model").refit({"a": counts["a"], "b": counts["b"]})
    later = later.refit(counts)
    assert later.metrics["isolated"] == []
    assert later.similar_regions("c").filter("neighbor")["region"].to_list() == ["b"]
    with pytest.raises(InputError, match="one matrix"):
        rnmf.fit(counts["a"], edges, rank=1)
