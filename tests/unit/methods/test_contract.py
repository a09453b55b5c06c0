"""What every method promises, for each of its losses."""

import json

import numpy as np
import pytest
from scipy import sparse
from scipy.special import kl_div

import rnmf
from tests.unit.methods.samples import (
    DESCENDING,
    VARIANTS,
    assert_same_factors,
    counts,
    fit,
    planted,
    reconstruction,
    relative_gap,
)

every_method = pytest.mark.parametrize(("method", "loss"), VARIANTS)
all_but_classic = pytest.mark.parametrize(("method", "loss"), DESCENDING)
THOROUGH = {"max_iter": 1500, "tol": 0}


@pytest.fixture
def never_filled(monkeypatch):
    """Treat small data as too large to fill, so that only its observed cells are visited."""
    monkeypatch.setattr("rnmf.problem.costs.MOST_CELLS_FILLED", 0)


def as_sparse(data, absent="zero"):
    return rnmf.Dataset.of(dict(enumerate(map(sparse.csr_array, data))), absent=absent)


def mostly_zero(missing=0.0):
    return counts(rows=48, columns=90, level=0.08, missing=missing)


def mostly_unobserved(truth):
    return as_sparse(truth * (np.random.default_rng(3).random(truth.shape) < 0.09), "missing")


@every_method
def test_factors_are_in_the_reported_form(method, loss):
    model = fit(method, loss, counts(missing=0.05))
    for region in model.regions:
        np.testing.assert_allclose(model.basis[region].sum(axis=0), 1, rtol=1e-5)
        assert model.basis[region].min() >= 0
        assert model.weights[region].min() >= 0
    totals = sum(weights.sum(axis=1) for weights in model.weights.values())
    np.testing.assert_allclose(model.metrics["component_shares"], totals / totals.sum(), rtol=1e-4)
    assert np.all(np.diff(totals) <= 0)
    json.dumps([model.metrics, model.params, model.trace], allow_nan=False)


@every_method
@pytest.mark.parametrize("data", [counts(missing=0.05), mostly_zero(0.01)], ids=["dense", "sparse"])
def test_metrics_equal_the_plain_formulas(method, loss, data):
    model = fit(method, loss, data, max_iter=5)
    fits = reconstruction(model)
    data = data[: len(fits)]
    floors = np.minimum(1e-3 * np.nanmean(data, axis=(1, 2), keepdims=True), data)
    expected = {
        "rmse": np.nanmean((data - fits) ** 2) ** 0.5,
        "mae": np.nanmean(np.abs(data - fits)),
        "relative_error": (np.nansum((data - fits) ** 2) / np.nansum(data**2)) ** 0.5,
        "poisson_deviance": 2 * np.nanmean(kl_div(data, np.maximum(fits, floors))),
    }
    assert {name: model.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@all_but_classic
@pytest.mark.parametrize(
    "data",
    [counts(), counts(missing=0.2), mostly_zero(0.02), mostly_unobserved(counts(rows=80) + 1)],
    ids=["dense", "holes", "sparse", "observed only"],
)
@pytest.mark.usefixtures("never_filled")
def test_the_objective_never_rises_and_plain_steps_descend(method, loss, data):
    model = fit(method, loss, data, max_iter=25, tol=0, rank=4)
    assert len(model.history) == 25
    assert np.all(np.diff(model.history) <= 0)
    # The step after a rejected one has no momentum, so a fault in an update would show there.
    gains = -np.diff(np.log(model.history))
    rounding = np.flatnonzero((gains > 0) & (gains < 1e-6)).min(initial=12)
    rejected = ~np.array(model.trace["accepted"][:rounding])
    assert not (rejected[1:] & rejected[:-1]).any()
    assert model.history[-1] < model.history[0]


@every_method
def test_a_missing_cell_of_a_rank_one_matrix_is_filled_in(method, loss):
    whole = np.array([[1.0, 2, 3], [2, 4, 6], [3, 6, 9]])
    matrix = np.where(whole == 9, np.nan, whole)
    for data in (matrix, as_sparse([np.nan_to_num(matrix)], "missing")):
        model = fit(method, loss, data, rank=1, truth=whole)
        assert model.reconstruct()[2, 2] == pytest.approx(9, rel=1e-2)


def test_an_absent_cell_can_be_a_zero():
    model = rnmf.fit(sparse.csr_array([[1.0, 2, 3], [2, 4, 6], [3, 6, 0]]), rank=1)
    assert model.reconstruct()[2, 2] == pytest.approx(3.14, abs=0.02)


@every_method
def test_held_out_cells_do_not_reach_the_fit(method, loss):
    data = mostly_zero()
    hidden = np.random.default_rng(4).random(data.shape) < 0.05
    first, second = (
        fit(
            method, loss, np.where(hidden, value, data), holdout={"seed": 4}, truth=data, max_iter=9
        )
        for value in (0, 1e6)
    )
    assert_same_factors(first, second)
    assert first.metrics["holdout"]["rmse"] < second.metrics["holdout"]["rmse"]


def test_held_out_cells_do_not_choose_the_loss_or_the_rank():
    data = counts(level=1.4)
    hidden = np.random.default_rng(0).random(data.shape) < 0.3
    first, second = (
        rnmf.fit(np.where(hidden, value, data), holdout={"share": 0.3}) for value in (0, 1e6)
    )
    assert first.params == second.params
    assert_same_factors(first, second)


@all_but_classic
@pytest.mark.parametrize("factor", [1e6, 1e-9])
def test_units_do_not_matter(method, loss, factor):
    data = counts(missing=0.05)
    plain, scaled = (fit(method, loss, data * f, max_iter=15, tol=0) for f in (1, factor))
    assert relative_gap(reconstruction(scaled) / factor, reconstruction(plain)) < 1e-3
    assert relative_gap(scaled.basis[0], plain.basis[0]) < 1e-2


@pytest.mark.parametrize("method", [method for method, loss in VARIANTS if loss == "kl"])
def test_an_empty_row_under_kl(method):
    model = fit(method, "kl", [[1, 2], [0, 0], [3, 4]], rank=1, tol=0)
    np.testing.assert_allclose(model.reconstruct(), [[1.2, 1.8], [0, 0], [2.8, 4.2]], atol=1e-3)


@every_method
def test_empty_regions_and_full_rank_give_finite_factors(method, loss):
    data = counts(rows=4, columns=9)
    data[1], data[3] = 0, np.nan
    model = fit(method, loss, data, rank=4)
    assert np.isfinite(reconstruction(model)).all()
    if len(model.regions) > 1:
        assert np.abs(model.reconstruct(1)).max() < 1e-3


@every_method
def test_data_that_is_all_zero_has_only_dead_components(method, loss):
    model = fit(method, loss, np.zeros((2, 5, 6)), rank=2)
    assert np.abs(reconstruction(model)).max() < 1e-12
    assert model.metrics["dead_components"] == [0, 1]


@all_but_classic
def test_noise_free_data_with_holes_is_recovered(method, loss):
    truth = planted()
    hidden = np.random.default_rng(1).random(truth.shape) < 0.05
    fits = reconstruction(fit(method, loss, np.where(hidden, np.nan, truth), truth=truth))
    hidden, truth = hidden[: len(fits)], truth[: len(fits)]
    assert relative_gap(fits[hidden], truth[hidden]) < 0.01


@every_method
@pytest.mark.usefixtures("never_filled")
def test_a_few_observed_cells_are_enough(method, loss):
    truth = planted(regions=3, rows=300, columns=320)
    model = fit(method, loss, mostly_unobserved(truth), truth=truth, max_iter=400)
    fits = reconstruction(model)
    assert relative_gap(fits, truth[: len(fits)]) < 0.1


@every_method
def test_a_day_missing_everywhere_stays_ordinary(method, loss):
    data = counts()
    ordinary = data.mean(axis=2)
    truth = data.copy()
    truth[:, :, 7], data[:, :, 7] = ordinary, np.nan
    filled = reconstruction(fit(method, loss, data, rank=5, truth=truth, **THOROUGH))[:, :, 7]
    assert relative_gap(filled, ordinary[: len(filled)]) < 0.3


@all_but_classic
def test_small_counts_that_are_nearly_all_missing_do_not_explode(method, loss):
    shape = {"rows": 48, "columns": 120, "level": 1}
    truth = planted(**shape)
    fits = reconstruction(fit(method, loss, counts(missing=0.97, **shape), truth=truth))
    assert relative_gap(fits, truth[: len(fits)]) < 1


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_spare_components_do_not_pile_onto_a_day_missing_everywhere(loss):
    data = counts(regions=3, rows=24)
    usual, data[:, :, 9] = data.sum(axis=1).mean(), np.nan
    filled = reconstruction(fit("regional", loss, data, rank=24))[:, :, 9]
    assert filled.sum(axis=1).mean() == pytest.approx(usual, rel=0.2)


def test_a_quiet_sensors_outages_are_filled_at_its_usual_level():
    shape = {"regions": 1, "rows": 48, "columns": 365, "level": 0.3}
    data, outages = counts(**shape), np.s_[0, 10:30, ::5]
    data[outages] = np.nan
    filled = reconstruction(rnmf.fit(data, rank=1))[outages]
    assert filled.sum() == pytest.approx(planted(**shape)[outages].sum(), rel=0.2)


@every_method
def test_counts_give_the_same_bits_in_any_number_type(method, loss):
    data = counts()
    first, *others = (fit(method, loss, data.astype(t), max_iter=3) for t in ("f8", "f4", "i8"))
    for other in others:
        assert_same_factors(first, other)


@every_method
def test_sparse_input_gives_the_dense_result(method, loss):
    data = mostly_zero(0.01)
    dense, listed = (fit(method, loss, given, max_iter=8) for given in (data, as_sparse(data)))
    assert relative_gap(reconstruction(listed), reconstruction(dense)) < 1e-4


@every_method
def test_the_sparse_kernels_agree_with_the_dense_ones(method, loss, monkeypatch):
    data = mostly_zero(0.01)
    listed = fit(method, loss, data, max_iter=8)
    monkeypatch.setattr("rnmf.engine.packing.SPARSE_BELOW", 1e-9)
    dense = fit(method, loss, data, max_iter=8)
    np.testing.assert_allclose(listed.history, dense.history, rtol=1e-3)
    assert relative_gap(reconstruction(listed), reconstruction(dense)) < 1e-2


@pytest.mark.parametrize("method", ["regional", "regional-classic", "nmf", "ntf"])
@pytest.mark.parametrize("regions", [1, 2])
def test_a_huge_sparse_matrix_is_never_made_dense(method, regions):
    rng = np.random.default_rng(0)
    places = rng.integers(100_000, size=(2, 1000))
    matrix = sparse.csr_array((rng.integers(1, 5, 1000), places), shape=(100_000, 100_000))
    model = fit(method, "kl", dict.fromkeys(range(regions), matrix), rank=2, max_iter=3)
    assert model.weights[0].sum() == pytest.approx(matrix.sum(), rel=0.01)


@every_method
def test_threads_change_nothing(method, loss, monkeypatch):
    monkeypatch.setattr("rnmf.engine.threads.WORK_PER_THREAD", 1)
    data = counts(rows=300, columns=600, missing=0.02)
    one, three = (fit(method, loss, data, max_iter=4, threads=count) for count in (1, 3))
    assert_same_factors(one, three)


@every_method
def test_a_warm_start_goes_on_from_the_earlier_model(method, loss):
    data = counts(missing=0.05)
    earlier = fit(method, loss, data, max_iter=300)
    again = fit(method, loss, data, init=earlier, rank="auto", max_iter=2)
    assert again.rank == 3
    assert relative_gap(reconstruction(again), reconstruction(earlier)) < 0.02
    assert relative_gap(again.basis[0], earlier.basis[0]) < 0.05


@every_method
def test_a_warm_start_admits_new_labels(method, loss):
    data = counts()
    old = rnmf.Dataset.of(data[:5, 1:, :30], rows=range(1, 23))
    earlier, cold = fit(method, loss, old), fit(method, loss, data)
    model = fit(method, loss, data, init=earlier)
    assert model.metrics["rmse"] < 1.05 * cold.metrics["rmse"]
    assert (model.basis[0][1:].T @ earlier.basis[0]).argmax(axis=1).tolist() == [0, 1, 2]


CHANGES = {
    "rank": 2,
    "max_iter": 3,
    "tol": 0.1,
    "seed": 1,
    "holdout": {"share": 0.2},
    "alpha": 77,
    "beta": 0.3,
    "graph_loss": "kl",
    "sync_every": 3,
    "totals_include_members": True,
}


@every_method
@pytest.mark.parametrize("option", CHANGES)
def test_each_option_changes_the_fit_or_is_refused(method, loss, option):
    data = counts()
    try:
        changed = fit(method, loss, data, **{option: CHANGES[option]})
    except rnmf.InputError as error:
        changed, refused = None, list(error.fields)
    assert changed.history != fit(method, loss, data).history if changed else refused == [option]


def test_a_region_too_faint_for_single_precision_leaves_the_others_their_patterns():
    faint, empty = counts(), counts()
    faint[5], empty[5] = faint[5] * 1e-300, 0
    found, expected = (fit("regional", "frobenius", data, max_iter=3) for data in (faint, empty))
    np.testing.assert_allclose(found.basis[0], expected.basis[0], atol=1e-4)
