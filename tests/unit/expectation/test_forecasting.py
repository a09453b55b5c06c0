"""The parts of a forecast, each against a plain statement of what it should give."""

import numpy as np
import pytest

from rnmf.core.special_days import SpecialDay, special_days
from rnmf.expectation.forecasting.days import Days
from rnmf.expectation.forecasting.features import Cells, Features
from rnmf.expectation.forecasting.network import Examples, load_networks, start_network
from rnmf.expectation.forecasting.running import running_mean, running_median
from rnmf.reading.recipe import Recipe


def test_running_statistics_match_numpy():
    random = np.random.default_rng(0)
    values = np.where(random.random((40, 3)) < 0.2, np.nan, random.random((40, 3)))
    assert running_median(values, 4, 7)[-1] == pytest.approx(np.nanmedian(values[-22::7], 0))
    weights = np.exp(np.arange(40) / 5)[:, None] * ~np.isnan(values)
    assert running_mean(values, 5)[-1] == pytest.approx(
        np.nansum(values * weights, 0) / weights.sum(0)
    )


@pytest.mark.parametrize("known", [0, 5])
def test_an_origin_is_described_alike_whatever_comes_after_it(known):
    """Otherwise the network would learn from outcomes, and intervals would be too narrow."""
    counts = np.random.default_rng(0).poisson(50, (120, 3, 12)).astype(np.float32)
    special = {
        day: SpecialDay(str(day % 2), day % 2 == 0) for day in (30, 51, 80, 91, 110, 111, 115)
    }
    days = Days.of(0, 1, 121, special, False)
    day, region, slot = np.indices((7, 3, 12)).reshape(3, -1)
    cells = Cells(np.full_like(day, 110), 110 + day, region, slot)
    changed = counts.copy()
    changed[110, :, known:] *= 2
    changed[111] *= 2
    (before, base), (after, same) = (
        Features(each, days, known).describe(cells) for each in (counts, changed)
    )
    assert same == pytest.approx(base, rel=1e-3)
    assert np.abs(after - before).max() < 0.03
    assert before.shape[1] == load_networks("today")[0].features


def test_a_long_weekend_runs_from_a_holiday_over_its_bridge_day():
    thursday, wednesday = 28, 41  # Day 0 was a Thursday.
    special = dict.fromkeys((thursday, wednesday), SpecialDay("Feast", True))
    away = Days.of(0, 1, 50, special, False).long_weekend
    assert np.flatnonzero(away).tolist() == [28, 29, 30, 31, wednesday]


def test_the_network_learns_a_correction_and_a_spread():
    random = np.random.default_rng(0)
    features = random.uniform(-0.5, 0.5, (5000, 3)).astype(np.float32)
    base = np.full(5000, 1000, np.float32)
    truth, scale = base * np.exp(np.abs(features[:, 0])), np.where(features[:, 1] > 0, 200, 50)
    observed = random.laplace(truth, scale).astype(np.float32)
    network = start_network(3).train(Examples(features, base, observed, 1 / base), 800, 0.005)
    expected, spread = network.predict(features, base)
    assert np.mean(np.abs(expected / truth - 1)) < 0.02
    assert np.median(np.abs(spread / scale - 1)) < 0.15


def test_holidays_and_events_are_named_by_day():
    events = {"2024-07-03..2024-07-05": "Fair", np.datetime64("2024-07-09"): "Match"}
    recipe = Recipe.parse({"holidays": "us-ny", "events": events}).given()
    first = int(np.datetime64("2024-07-04").astype(int))
    assert recipe["holidays"] == "US-NY"
    assert special_days(recipe, first, first + 5) == {
        first: ("Independence Day; Fair", True),
        first + 1: ("Fair", False),
        first + 5: ("Match", False),
    }


@pytest.mark.parametrize(("fields", "message"), [
    ({"holidays": "Narnia"}, "no country's ISO code"),
    ({"holidays": "US-XX"}, "its subdivisions are AK"),
    ({"events": "03/11/2024"}, "write an event as"),
    ({"events": "2024-02-30"}, "names no date"),
    ({"events": "2024-03-02..2024-03-01"}, "must end after it starts"),
])  # fmt: skip
def test_bad_holidays_and_events_are_named(fields, message):
    with pytest.raises(ValueError, match=message):
        Recipe.parse(fields)
