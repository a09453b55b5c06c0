from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rnmf import Model
from rnmf.report import model_report
from tests.footfall import date_of, fitted, footfall, labelled
from tests.markup import Page
from tests.stored_databases import models


def collapse(days=182):
    """A tenth of the counts from day 60 on, with a holiday on day 150."""
    counts = footfall(days=days)
    counts[:, :, 60:] = footfall(days=days, size=6)[:, :, 60:]
    counts[:, :, 150] //= 2
    return counts


def fitted_days(counts):
    return fitted(counts).unusual_days(None)


def projected_days(counts):
    scores = fitted(counts[:, :, :49]).project(labelled(counts[:, :, 49:], 49)).scores
    return scores.sort("score", descending=True)


@pytest.mark.parametrize("score", [fitted_days, projected_days])
def test_a_collapse_is_told_once_and_hides_no_holiday(score):
    counts = collapse()
    days = score(counts)
    assert days["column", "event"].rows()[:2] == [
        (date_of(60), "lasting shift"),
        (date_of(150), None),
    ]
    assert days["typical"][0] == pytest.approx(counts[:, :, 53].sum(), rel=0.1)
    assert days["total"][1] / days["typical"][1] == pytest.approx(0.45, abs=0.07)
    assert days["event"].count() == 1
    assert (days["score"] >= 2).mean() < 0.05


def test_a_regions_own_shift_is_told_once_and_there_alone():
    counts = footfall()
    counts[3, :, 60:] *= 2
    model = fitted(counts)
    first, second = model.unusual_region_days(2).to_dicts()
    assert (first["region"], first["column"], first["event"]) == ("3", date_of(60), "lasting shift")
    assert second["score"] < first["score"] / 5
    assert model.unusual_days(1, region=3)["event"].item() == "lasting shift"
    assert model.unusual_days(None)["event"].count() == 0


def test_a_trend_lifts_no_day():
    days = fitted_days(np.round(footfall(days=364) * np.exp(np.arange(364) / 250)))
    assert (days["score"] >= 2).mean() < 0.03
    assert (days["total"] / days["typical"]).std() < 0.06


def test_a_day_of_zeros_scores_high_in_a_year_of_changing_levels():
    counts = collapse()
    counts[:, :, 120] = 0
    assert fitted_days(counts).filter(column=date_of(120))["score"].item() > 20
    new = fitted(counts).project(labelled(np.zeros((8, 24, 1)), 183)).scores
    assert new["score"].item() > 20


def test_guessed_weights_never_reach_the_typical_day():
    counts = footfall()
    counts[:, :, 6:90:7] = counts[:, 6:, 30:40] = np.nan
    model, guessed = fitted(counts), fitted(counts)
    for weights in guessed.weights.values():
        weights[:, 6:90:7] = weights[:, 30:40] = 1e6
    assert_frame_equal(guessed.unusual_days(None), model.unusual_days(None))
    sunday = model.unusual_days(None).filter(column=date_of(97))
    assert sunday["typical"].item() == pytest.approx(counts[:, :, 104].sum(), rel=0.1)


def test_holidays_and_events_are_named():
    recipe = {"holidays": "US", "events": [f"{date_of(45)} Parade"]}
    counts = footfall()
    counts[:, :, 14] //= 2
    counts[2, :, 45] *= 3
    model = fitted(counts, recipe=recipe)
    assert model.unusual_days(1)["event"].item() == "Martin Luther King Jr. Day"
    assert model.unusual_region_days(1)["event"].item() == "Parade"
    later = model.project(labelled(counts[:, :, :2], 146)).scores
    assert later["event"].to_list() == [None, "Memorial Day"]


def test_a_saved_model_scores_as_before_without_its_data(tmp_path):
    counts = collapse(230)
    model = fitted(counts[:, :, :182])
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert_frame_equal(loaded.unusual_days(None), model.unusual_days(None))
    for new in (labelled(counts[:, :, 182:], 182), labelled(counts[:, :, 182:183], 182)):
        scores = loaded.project(new).scores
        assert_frame_equal(scores, model.project(new).scores)
        assert scores["score"].median() < 1.5


def test_days_before_the_first_or_with_no_date_are_held_against_the_nearest_level():
    counts = collapse()
    model = fitted(counts)
    earlier = model.project(labelled(counts[:, :, :7], -70)).scores
    undated = model.project(counts[:, :, 175:176]).scores
    assert pl.concat([earlier, undated])["score"].max() < 2


@pytest.mark.parametrize("step", [1, 7])
def test_one_total_a_column_is_seldom_unusual_by_chance(step):
    counts = footfall(1, 1, 300, size=2000, weekend=0.6 if step == 1 else 1)
    counts[:, :, 200] //= 2
    days = fitted(counts, step).unusual_days(None)
    assert days["column"][0] == date_of(200 * step)
    assert (days["score"] >= 2).mean() < 0.03


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_scores_do_not_depend_on_the_unit(unit):
    counts = collapse()
    for ask in (Model.unusual_days, Model.unusual_region_days):
        scaled, plain = (ask(fitted(counts * each))["column", "score"] for each in (unit, 1))
        assert_frame_equal(scaled, plain, rel_tol=1e-3)


def test_a_file_of_the_first_release_keeps_its_scores_until_it_has_its_data():
    model = Model.load(models.FOLDER / "model-1-regional.rnmf")
    first = model.unusual_days(1).row(0, named=True)
    assert (first["column"], first["score"]) == ("2024-01-25", pytest.approx(2.27730063))
    assert model.project(models.gate_lines([25])).scores.row(0, named=True) == pytest.approx(first)
    assert model.with_data(models.gates()).unusual_days(1)["score"].item() != first["score"]


def test_the_report_tells_a_shift_apart_from_the_most_unusual_day():
    model = fitted(collapse(), recipe={"events": [f"{date_of(150)} <b>Strike</b>"]})
    metrics = {"converged": True, "iterations": 2, "relative_error": 0.1, "mae": 1.0}
    model = replace(model, metrics=metrics, trace={**model.trace, "iteration": [1, 2]})
    text = Page(model_report(model).html()).text
    assert "A lasting fall began on Fri 1 Mar 2024. The weeks that followed were 90% below" in text
    assert "The most unusual day was Thu 30 May 2024 (<b>Strike</b>)." in text


def test_daily_totals_of_regions_that_move_together_are_seldom_unusual():
    rng, sides = np.random.default_rng(2), np.resize([1, -1], 20)[:, None, None]
    counts = footfall(20, 1, 364, size=5000) * np.exp(sides * rng.normal(0, 0.1, 364))
    counts[:10, :, 200] *= 4
    days = fitted_days(counts.round())
    assert (days["score"] >= 2).mean() < 0.08
    assert days["column"][0] == date_of(200)
