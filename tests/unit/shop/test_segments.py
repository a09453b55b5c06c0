import re

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import rnmf
from rnmf.core.shop import Signatures
from rnmf.engine.control import Decision, Stopped, Supervisor
from rnmf.fitting.solve import solve
from rnmf.problem.definition import Problem
from rnmf.report import model_report
from rnmf.shop.segments import name_segments
from rnmf.simulation import HABITS
from tests.unit.methods.samples import assert_same_factors, counts
from tests.unit.shop.tills import PARENTS, fit_till, fitted, lines


def habit_of(item):
    return next(
        habit for habit, names in HABITS.items() if item.split(" (")[0] in names.split(", ")
    )


def test_the_simulated_habits_come_out_as_segments():
    segments = fitted().segments()
    habits = [{habit_of(each.item) for each in segment.signature} for segment in segments]
    assert sorted(map(sorted, habits)) == [[habit] for habit in sorted(HABITS)]
    assert sum(segment.members for segment in segments) == 300
    babies = segments[habits.index({"baby care"})]
    assert babies.groups[0].group == PARENTS
    assert babies.name == " + ".join(each.name for each in babies.signature[:2])


def test_signatures_are_counted_from_the_till():
    pairs = lines().select("member", "item").unique().join(fitted().segment_members(), on="member")
    for segment, component in zip(fitted().segments(), fitted().components(5), strict=True):
        for each in segment.signature:
            buyers = pairs.filter(item=each.item)
            assert each.buyers == len(buyers.filter(segment=segment.segment)) >= 5
            assert each.lift == pytest.approx(each.buyers / segment.members / (len(buyers) / 300))
            assert each.lift >= 2
        by_lift = {entry.label for entry in component.columns.by_lift}
        assert by_lift == {each.item for each in segment.signature}


@pytest.mark.parametrize("shape", [(40, 500), (400, 300), (3000, 200)])
def test_members_who_buy_alike_have_no_segments(shape):
    rng = np.random.default_rng(0)
    rates = np.outer(rng.gamma(2, 1, shape[0]), 2 / np.arange(1, shape[1] + 1))
    bought = sparse.csr_array(rng.poisson(rates))
    model = rnmf.fit(bought, method="mixed")
    assert (model.rank, model.names) == (1, ("All members",))
    assert "supports no segments" in model.warnings[0]
    assert "may be noise" in rnmf.fit(bought, method="mixed", rank=3).warnings[0]


def test_amounts_tell_segments_apart_where_everyone_buys_everything():
    rng = np.random.default_rng(0)
    kinds = np.arange(150) % 3
    model = rnmf.fit(rng.poisson(10 + 40 * (np.arange(12) % 3 == kinds[:, None])), method="mixed")
    assert model.segment_members().with_columns(kind=kinds).n_unique(["segment", "kind"]) == 3
    assert [segment.signature[0].amount_lift > 2 for segment in model.segments()] == [True] * 3


def test_the_objective_falls_and_the_factors_hold_each_members_total():
    model = fit_till(lines(), max_iter=15, tol=0)
    assert np.all(np.diff(model.history) <= 0)
    assert all(model.trace["accepted"][:3])
    np.testing.assert_allclose(
        model.reconstruct().sum(axis=1), model.observed(None).sum(axis=1), 1e-4
    )
    totals = model.factors["groups"].values @ model.weights["0"]
    np.testing.assert_allclose(
        totals.sum(axis=1), model.inputs["totals"].matrices[0].sum(axis=1), 1e-4
    )


@pytest.mark.parametrize("factor", [1e6, 1e-9])
def test_units_do_not_matter(factor):
    data = counts(regions=1, rows=90, level=1, missing=0.02)[0]
    plain, scaled = (rnmf.fit(data * f, method="mixed", rank=3) for f in (1, factor))
    np.testing.assert_allclose(scaled.reconstruct() / factor, plain.reconstruct(), rtol=1e-3)
    assert scaled.recommend(top=1)["item"].equals(plain.recommend(top=1)["item"])


@pytest.mark.parametrize("rank", ["auto", 4])
@pytest.mark.parametrize(
    "data", [[[0, 0], [0, 0]], [[3]], [[1, 2, 0]], [[1], [0], [2]], [[1, np.nan], [0, 2]]]
)
def test_the_smallest_shops_give_finite_answers(data, rank):
    model = rnmf.fit(data, method="mixed", rank=rank)
    assert np.isfinite(model.reconstruct()).all()
    assert model.recommend(include_bought=True)["expected"].is_finite().all()
    assert len(model.segments()) == model.rank


class Suspender(Supervisor):
    def review(self, progress):
        return Decision.SUSPEND if progress.iteration == 3 else Decision.CONTINUE

    def save(self, checkpoint):
        self.checkpoint = checkpoint


@pytest.mark.parametrize("suspended", ["mixed", "mixed-classic"])
def test_a_suspended_fit_ends_as_one_that_ran_through(suspended):
    """The paper's rules wrote the checkpoints of jobs that an upgrade finds under way."""
    data, inputs, supervisor = fitted().data, fitted().inputs, Suspender()
    with pytest.raises(Stopped):
        solve(Problem.define(data, None, suspended, {"rank": 6}, inputs), supervisor=supervisor)
    problem = Problem.define(data, None, "mixed", {}, inputs)
    assert_same_factors(solve(problem, checkpoint=supervisor.checkpoint), fitted())


def test_other_methods_count_their_signatures_too():
    model = fit_till(lines(), method="mixed-classic", rank=6)
    assert all(each.buyers >= 5 for segment in model.segments() for each in segment.signature)
    assert model.recommend(top=1)["reason"].str.starts_with("Popular in the segment").all()
    with pytest.raises(rnmf.InputError, match="one matrix"):
        rnmf.fit(counts(), method="nmf", rank=2).segments()


def test_the_report_shows_sizes_signatures_and_baselines():
    table = lines().with_columns(pl.col("item").str.replace("Nappies", "<b>Nappies"))
    model = fit_till(table, holdout={"share": 0.2})
    html = model_report(model).html()
    assert f"It has {model.segments()[0].members} members, set apart by" in html
    assert all(words in html for words in ("Signature items", "Best sellers", "Buy again"))
    assert "<b>Nappies" not in html


def test_the_report_lists_the_groups_that_a_segment_calls_typical():
    liked = pl.col("item").is_in([each.item for each in fitted().segments()[0].signature])
    small = pl.when(liked & pl.col("member").is_null()).then(pl.int_range(pl.len()) % 6)
    model = fit_till(lines().with_columns(group=small.cast(str).fill_null(pl.col("group"))))
    table = model_report(model).html().split("Most typical groups")[1].split("</table>")[0]
    listed = re.findall("<td>(.*?)</td>", table)
    assert listed == [each.group for each in model.segments()[0].groups[:3]]


def test_items_that_share_a_name_count_together_in_a_segments_name():
    items = dict(enumerate(["Tea", "Cola (2 l)", "Soup (can", "Soup (can", "Soup", "Jam"]))
    listed = np.array([[0, 1, 2, 3, 4], [1, 5, -1, -1, -1], [-1] * 5])
    names = name_segments(Signatures(listed, *[listed] * 3), items)
    assert names == ("Soup + Tea", "Cola (2 l) + Jam", "Segment 3")
