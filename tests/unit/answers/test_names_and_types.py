"""Names, lifts and types of region are true of the counts."""

import numpy as np
import pytest

import rnmf
from rnmf.answers.components import mix, region_amounts
from rnmf.answers.naming import find_peaks, name_patterns
from rnmf.core.factorization import Factor
from tests.models import HOURS, dates

WEEKDAYS, WEEKENDS, DAILY = [5, 5, 5, 5, 5, 1, 1], [1, 1, 1, 1, 1, 5, 5], [1] * 7


def peak(*hours, width=1.2):
    gaps = np.abs(np.arange(24)[:, None] - hours)
    return np.exp(-0.5 * (np.minimum(gaps, 24 - gaps) / width) ** 2).sum(axis=1) + 0.01


def names_of(*patterns):
    curves, weeks = (np.array(side, dtype=float) for side in zip(*patterns, strict=True))
    return name_patterns(Factor(HOURS, curves.T), Factor(dates(28), np.tile(weeks, 4).T))


def fit_city(sizes, **params):
    """Weekday mornings and weekend nights, with a line of `sizes` for each region."""
    curves, days = np.array([peak(8), peak(1)]), np.tile([WEEKDAYS, WEEKENDS], 4)
    counts = np.random.default_rng(0).poisson(np.einsum("rk,kn,km->rnm", sizes, curves, days))
    lines = [
        {"zone": f"z{zone}", "time": f"{dates(28)[day]} {HOURS[hour]}", "count": int(count)}
        for (zone, hour, day), count in np.ndenumerate(counts)
    ]
    data = rnmf.Dataset.read(lines, region="zone", time="time", value="count", slot="1h")
    return rnmf.fit(data, **params)


@pytest.fixture(scope="module")
def city():
    return fit_city([[30, 2]] * 3 + [[60, 4]] + [[4, 30]] * 3 + [[0, 0]])


@pytest.mark.parametrize(
    ("curve", "week", "name"),
    [
        (peak(8), WEEKDAYS, "weekday mornings"),
        (peak(1), WEEKENDS, "weekend nights"),
        (peak(23), [1, 1, 1, 1, 4, 4, 1], "Friday and Saturday nights"),
        (peak(8, 18), WEEKDAYS, "weekday mornings and evenings"),
        (peak(13, width=4.5), DAILY, "daytimes"),
        (peak(13, width=2.5), DAILY, "middays"),
        (peak(2), [1, 1, 1, 1, 1, 1, 6], "Sunday small hours"),
        (peak(16, width=6) + peak(10) / 2, WEEKENDS, "weekend mornings to nights"),
        (peak(13), [6, 6, 6, 6, 6, 5, 5], "lunchtimes"),
    ],
)
def test_a_name_says_when_the_pattern_happens(curve, week, name):
    assert names_of((curve, week)) == (name,)


def test_patterns_at_like_times_get_finer_names_that_all_differ():
    assert names_of((peak(6), DAILY), (peak(10), DAILY)) == ("early mornings", "late mornings")
    assert len(set(names_of(*[(peak(8), DAILY)] * 3))) == 3


def test_names_that_stand_side_by_side_are_told_apart_in_words():
    assert names_of((peak(17), DAILY), (peak(19), DAILY)) == ("early evenings", "mid-evenings")
    nights = names_of((peak(23), [1, 1, 1, 1, 4, 4, 1]), (peak(1), WEEKENDS))
    assert nights == ("Friday and Saturday nights", "weekend late nights")


def test_whole_days_name_a_pattern_only_if_they_hold_most_of_it():
    data = rnmf.Dataset.read(
        [{"time": day, "count": 1} for day in dates(28)],
        time="time",
        value="count",
        slot="1d",
        period="week",
    )
    curves = np.array([[1, 1, 1, 1, 3, 1, 1], WEEKENDS], dtype=float).T
    names = name_patterns(Factor(data.rows, curves), Factor(data.columns[0], np.ones((4, 2))))
    assert names == ("peak on Fridays", "weekends")


def test_a_steep_peak_at_midnight_is_one_peak():
    assert find_peaks(np.array([8.0, 6, 5, 4] + [0.1] * 44), around_the_clock=True) == [0]


def test_a_default_fit_names_its_patterns_and_rates_them(city):
    assert city.names == ("weekday mornings", "weekend nights")
    assert min(component.stability for component in city.components()) > 0.99
    assert rnmf.fit(np.ones((3, 4)), rank=2).names == ("0", "1")


def test_only_regions_above_the_city_are_typical(city):
    typical = [{entry.label for entry in each.regions.by_lift} for each in city.components()]
    assert typical == [{"z0", "z1", "z2", "z3"}, {"z4", "z5", "z6"}]


def test_a_thin_region_is_shrunk_to_the_city():
    amounts = region_amounts(fit_city([[50, 50], [50, 0], [0.02, 0]], rank=2)).values
    usual, (_, busy, thin) = mix(amounts.sum(axis=0))[0], mix(amounts)[:, 0]
    assert usual < thin < (usual + busy) / 2 < 0.97 < busy


def test_types_follow_the_mix_and_not_the_size(city):
    commuter, nightlife, empty = city.region_types()
    assert [each.name for each in (commuter, nightlife, empty)] == [
        "weekday-morning places",
        "weekend-night places",
        "no counts",
    ]
    assert (commuter.members[0].label, len(commuter.members)) == ("z3", 4)
    assert {member.label for member in nightlife.members} == {"z4", "z5", "z6"}
    assert (np.argmax(commuter.curve), np.argmax(nightlife.curve)) == (8, 1)
    assert commuter.share + nightlife.share == pytest.approx(1)
    assert len({each.name for each in city.region_types(4)}) == 5


def test_a_types_name_says_how_marked_it_is():
    model = fit_city([[90, 30]] * 3 + [[50, 130]] * 2 + [[5, 100]] * 2, rank=2)
    name_of = {m.label: each.name for each in model.region_types(3) for m in each.members}
    assert (name_of["z3"], name_of["z5"]) == (
        "weekend-night places",
        "strongly weekend-night places",
    )
    mild = fit_city([[600, 900]] * 3 + [[400, 1000]] * 3, rank=2)
    mild.rename(["Commute", "Nightlife"])
    assert {each.name for each in mild.region_types(2)} >= {"places leaning to Nightlife"}


def test_regions_that_are_all_alike_are_one_type():
    (only,) = fit_city([[60, 40]] * 5, rank=2).region_types()
    assert (only.name, len(only.members)) == ("like the city", 5)


def test_a_saved_model_gives_the_same_types_without_its_data(city, tmp_path):
    city.save(tmp_path / "city.rnmf")
    assert rnmf.Model.load(tmp_path / "city.rnmf").region_types() == city.region_types()


def test_types_need_regions_and_a_whole_count(city):
    with pytest.raises(rnmf.InputError, match="several regions"):
        rnmf.fit(np.ones((3, 4)), rank=1).region_types()
    for count in (0, 2.5, True, 101):
        with pytest.raises(rnmf.InputError, match="count must be a whole number"):
            city.region_types(count)
