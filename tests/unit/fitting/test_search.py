"""The rank that "auto" finds, and patterns that hold whatever the seed or the number of days."""

import numpy as np
import pytest
from scipy import sparse

import rnmf
from rnmf.answers.components import totals
from rnmf.evaluation.stability import match_patterns
from rnmf.fitting.resamples import Resample, take_part
from rnmf.fitting.solve import solve
from rnmf.problem.definition import Problem
from tests.unit.methods.samples import EDGES, assert_same_factors, counts, planted
from tests.unit.methods.test_crews import grid_problem, solve_in_crew, solve_in_pieces


def blocks(rank):
    return np.kron(np.eye(rank), np.full((4, 5), 50.0))


def unit(curves):
    return curves / np.linalg.norm(curves, axis=-2, keepdims=True)


def test_it_climbs_past_ranks_that_hardly_help():
    model = rnmf.fit(np.random.default_rng(0).poisson(blocks(10) + 0.5))
    assert model.rank == 10
    assert not model.metrics["search"]["at_edge"]


def test_large_sparse_baskets_are_searched_by_hiding_purchases():
    rng = np.random.default_rng(0)
    rates = 0.03 * rng.gamma(0.3, 1, (1100, 4)) @ rng.gamma(0.3, 3, (4, 1000))
    data = rnmf.Dataset.of(sparse.csr_array(rng.poisson(rates)))
    assert (
        take_part(Problem.define(data, None, "nmf", {}), Resample(0)).holdouts[0].kind == "nonzero"
    )
    assert rnmf.fit(data, method="nmf").rank == 4


def test_it_says_when_the_best_rank_is_the_largest_it_tries():
    rng = np.random.default_rng(0)
    model = rnmf.fit(rng.gamma(0.1, 1, (150, 40)) @ rng.gamma(0.1, 1, (40, 150)), max_iter=30)
    assert model.metrics["search"]["at_edge"]
    assert any("still falling near rank 30" in warning for warning in model.warnings)


def test_a_high_rank_that_stands_clear_of_the_noise_is_not_at_the_edge():
    rng = np.random.default_rng(0)
    rates = 20 * rng.gamma(0.5, 1, (120, 28)) @ rng.gamma(0.5, 1, (28, 150))
    model = rnmf.fit(rng.poisson(rates), max_iter=100)
    assert (model.rank, model.metrics["search"]["at_edge"], model.warnings) == (28, False, ())


@pytest.mark.parametrize("method", ["regional", "nmf"])
def test_held_out_cells_do_not_decide_which_regions_are_sampled(method):
    cells = counts(regions=40, rows=12, columns=15)
    spoiled = np.where(np.random.default_rng(3).random(cells.shape) < 0.05, 1e4, cells)
    one, other = (rnmf.fit(each, method=method, holdout={"seed": 3}) for each in (cells, spoiled))
    assert one.metrics["search"]["sampled"]
    assert one.metrics["search"] == other.metrics["search"]


@pytest.mark.parametrize(("ranks", "notice"), [([1, 2], "largest"), ([2, 3, 9], None)])
def test_a_study_says_so_too(ranks, notice):
    study = rnmf.study(counts(), EDGES, params={"rank": ranks}, splits=2, resamples=0)
    found = study.recommendation.notice
    assert f"is the {notice} that was tried" in found if notice else found is None


def test_seeds_agree_on_the_rank_and_the_patterns():
    first, *others = (rnmf.fit(counts(rank=5, rows=40), EDGES, seed=seed) for seed in range(3))
    for other in others:
        assert other.rank == first.rank == 5
        _, cosines = match_patterns(*(totals(model).rows.values.T for model in (first, other)))
        assert cosines.min() > 0.99


@pytest.mark.parametrize(("regions", "form"), [(40, np.asarray), (8, sparse.csr_array)])
def test_one_glitch_does_not_move_the_rank(regions, form):
    data = counts(regions=regions, rows=48, columns=60, rank=4, level=5).astype(float)
    data[5, 20, 30] = 99_999
    assert rnmf.fit(dict(enumerate(map(form, data)))).rank == 4


def test_a_shop_with_a_few_very_busy_members_gets_no_spare_patterns():
    rng = np.random.default_rng(0)
    rates = 0.02 * rng.gamma(0.3, 1, (3000, 3)) @ rng.gamma(0.3, 3, (3, 500))
    model = rnmf.fit(sparse.csr_array(rng.poisson(rates)), method="nmf")
    assert model.metrics["search"]["clear_of_noise"] > model.rank == 3


def test_regions_with_unrelated_days_keep_their_rank():
    data = np.concatenate([counts(seed, regions=1, rows=48, level=1) for seed in range(6)])
    model = rnmf.fit(data, EDGES)
    assert (model.rank, model.params["beta"]) == (3, 1)
    assert rnmf.fit(data, EDGES, beta=10).params["beta"] == 10


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_the_same_days_ten_times_give_the_same_patterns(loss):
    data = np.array([np.roll(y, at % 3, axis=0) for at, y in enumerate(counts(level=3))])
    once, stacked = (
        unit(np.array(list(rnmf.fit(each, EDGES, rank=3, loss=loss, alpha=300).basis.values())))
        for each in (data, np.tile(data, 10))
    )
    assert (once * stacked).sum(axis=1).min() > 0.999


def test_a_lone_region_with_odd_hours_keeps_versions_of_the_citys_patterns():
    rates = planted(rows=48, columns=80, rank=4, level=10)
    rates[5] = np.roll(rates[5], 6, axis=0)
    data = np.random.default_rng(0).poisson(rates)

    def nearest(**weights):
        model = rnmf.fit(data, EDGES, rank=4, **weights)
        return (unit(model.basis[5]).T @ unit(totals(model).rows.values)).argmax(axis=1).tolist()

    assert nearest() == [0, 1, 2, 3] != nearest(alpha=0, beta=0)


@pytest.mark.parametrize("holdout", [None, {"seed": 1}])
def test_a_search_on_a_sample_gives_the_same_bits_for_any_crew(monkeypatch, holdout):
    monkeypatch.setattr("rnmf.problem.sampling.WHOLE_CELLS", 2000)
    monkeypatch.setattr("rnmf.problem.sampling.FEWEST_COLUMNS", 20)
    monkeypatch.setattr("rnmf.fitting.resamples.FEWEST_BUSY", 4)
    problem = grid_problem("regional", rank="auto", holdout=holdout)
    sample = take_part(problem, Resample(0)).problem.data
    assert (len(sample.regions), sample.widths[0]) < (21, 41)
    assert "9" not in sample.regions
    alone = solve(problem)
    for other in (solve_in_crew(problem, 8), solve_in_pieces(problem, [2, 3], every=30)[0]):
        assert other.metrics | {"seconds": 0} == alone.metrics | {"seconds": 0}
        assert_same_factors(alone, other)


@pytest.mark.parametrize("method", ["regional", "regional-classic", "nmf", "ntf", "mixed"])
def test_a_given_rank_is_rated_on_request_and_fitted_the_same(method):
    data = counts() if method != "mixed" else counts(regions=1, rows=60)[0]
    plain, rated = (rnmf.fit(data, method=method, rank=3, stability=s) for s in (False, True))
    assert [each.stability for each in plain.components()] == [None] * 3
    assert min(each.stability for each in rated.components()) > 0.9
    assert_same_factors(plain, rated)


def test_patterns_past_the_true_rank_are_rated_low():
    assert min(rnmf.fit(counts(), EDGES, rank=7, stability=True).metrics["stability"]) < 0.9
    with pytest.raises(rnmf.InputError, match="only at a given rank"):
        rnmf.fit(counts(regions=1)[0], method="mixed", stability=True)


def test_a_refit_is_rated_if_its_model_was():
    rated, plain = rnmf.fit(counts(), EDGES), rnmf.fit(counts(), EDGES, rank=3)
    assert min(rated.refit(counts(1)).refit(counts(2)).metrics["stability"]) > 0.95
    assert "stability" not in plain.refit(counts(1)).metrics
