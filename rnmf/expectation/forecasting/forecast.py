"""The forecast of every cell, and intervals for cells and for their totals."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np

from rnmf.core.arrays import Arrays, Floats
from rnmf.core.blas import serial_blas
from rnmf.core.errors import InputError
from rnmf.core.special_days import SpecialDay
from rnmf.core.steps import report_step
from rnmf.expectation.forecasting.backtest import draw_cells, draw_examples
from rnmf.expectation.forecasting.days import ORDINARY, Days
from rnmf.expectation.forecasting.features import Cells, Features
from rnmf.expectation.forecasting.network import Network, Reach, load_networks
from rnmf.expectation.forecasting.plain import PlainMeans, weigh_pulls
from rnmf.expectation.history import History
from rnmf.expectation.intervals import bounds, calibrate, find_table, name_table, round_inwards
from rnmf.expectation.threads import side_by_side

By = Literal["cell", "day", "slot", "total"]
"""A region's slot, a region's day, a slot of all regions, or a day of all regions."""
EVERY_BY: tuple[By, ...] = get_args(By)
_ADDED_UP: Mapping[By, tuple[int, ...]] = {"cell": (), "day": (2,), "slot": (1,), "total": (1, 2)}

FEWEST_DAYS, FEWEST_WEEKS = 7, 8
_MOST_DAYS = 800
"""Enough to see what happened a year ago from origins that span a year."""
_MOST_CELLS, _DAYS_OF_ANY_SIZE = 8_000_000, 120
_EXAMPLES, _STEPS, _RATE = 20_000, 100, 0.0006
_OWN_WEIGHT = 2
"""The network that has learnt from the series itself counts as so many of the others."""
_CHECKS, _CHECKS_A_CELL, _CHECK_DAYS = 12_000, 7, 90
_IMAGINED_CHECKS = 40
_CELLS_AT_ONCE = 12_000
_BUSY_DAY = 20


@serial_blas
def forecast_counts(
    history: History,
    special: Mapping[int, SpecialDay],
    clock_changes: Iterable[tuple[int, int, float]],
    days: int,
    wanted: Collection[By],
) -> Arrays:
    """Forecast so many columns from the first one that is not over, for `bound_forecast` to read.

    A column is over when its last slot, or any later one, has been measured in some region. The
    result's `first_day` is that column's day, and `to_come` marks the days x slots that lie ahead.
    `clock_changes` gives the slot, column and relative length of slots that are not as usual.
    """
    counts, first_day, known = _select_recent(history)
    today = len(counts) - 1
    calendar = Days.of(first_day, history.step, today + days + 1, special, not history.holidays)
    if _count_days(counts[calendar.names[: today + 1] == ORDINARY]) < _fewest(history.step):
        calendar = calendar.without_events()
    _forget_silences(counts, calendar.week)
    features = Features(counts, calendar, known)
    cells = _forecast_series(features, days, adapt=True)
    first_day += today * history.step
    lengths = np.ones((days, 1, counts.shape[2]), np.float32)
    for slot, column, length in clock_changes:
        if 0 <= (ahead := column - (first_day - history.first_day) // history.step) < days:
            lengths[ahead, 0, slot] = length
    lengths[0, 0, :known] = 0
    measured = _find_measured(counts, calendar.week, days)
    expected = np.where(measured, cells["expected"] * lengths, np.nan)
    so_far = np.where(measured[:1, :, :known], features.so_far(), 0)
    facts = {"first_day": first_day, "known": known, "to_come": lengths[:, 0] > 0}
    facts |= {"unit": history.unit, "step": history.step, "whole": history.whole}
    arrays = {name: np.array(value) for name, value in facts.items()}
    for by in wanted:
        axes = _ADDED_UP[by]
        found = _forecast_totals(features, axes, days) if axes else cells
        unknown = np.isnan(expected).all(axes, keepdims=True)
        sums = np.where(unknown, np.nan, np.nansum(expected, axes, keepdims=True))
        scale = 1 if 2 in axes else lengths
        # A sum is the less sure the further it is from what its own series led one to expect.
        spread = np.hypot(found["spread"] * scale, (found["expected"] * scale - sums) / 3)
        passed = so_far.sum(axes, keepdims=True) if 2 in axes else np.zeros(1)
        found = found | {"expected": sums, "spread": spread, "so_far": passed}
        arrays |= name_table(found, by)
    return arrays


def bound_forecast(arrays: Arrays, by: By, level: float) -> Floats:
    """Give expected, low and high in the data's units. Each is days x regions x slots, or sums."""
    expected, spread = arrays[f"{by}.expected"], arrays[f"{by}.spread"]
    values, begun = np.array([expected] * 3, np.float64), int(arrays["known"] > 0)
    for reach, days in (("today", slice(begun)), ("later", slice(begun, None))):
        if expected[days].size:
            table = find_table(arrays, f"{by}.{reach}")
            values[1:, days] = bounds(table, expected[days], spread[days], level)
    if arrays["whole"]:
        values[1:] = round_inwards(values[1], values[2], values[0])
    values[:, :1] += arrays[f"{by}.so_far"]
    return np.asarray(np.where(np.isnan(expected), np.nan, values) * arrays["unit"])


def _select_recent(history: History) -> tuple[Floats, int, int]:
    """Give days x regions x slots up to today, their first day, and today's slots so far."""
    regions, slots, _ = history.counts.shape
    measured = np.flatnonzero(~np.isnan(history.counts).all(0).T)
    today, known = divmod(int(measured.max(initial=-1)) + 1, slots)
    if known and measured[-1] % slots == (measured % slots).max() and today:
        today, known = today + 1, 0  # No day has ever had a later slot.
    most = np.clip(_MOST_CELLS // (regions * slots), _DAYS_OF_ANY_SIZE, _MOST_DAYS)
    start = int(measured[measured >= (today - most) * slots].min(initial=today * slots)) // slots
    counts = np.full((today + 1 - start, regions, slots), np.nan, np.float32)
    recent = history.counts[..., start : today + 1].transpose(2, 0, 1)
    counts[: len(recent)] = recent
    if (found := _count_days(counts[:-1])) < (fewest := _fewest(history.step)):
        word = "days" if history.step == 1 else "weeks"
        end = np.datetime64(history.first_day + (today - (not known)) * history.step, "D")
        older = measured.size and measured[0] < start * slots
        among = f" among the {most} up to its last date, {end}" if older else ""
        message = f"a forecast needs at least {fewest} {word} of history"
        raise InputError(f"{message}, and the data has {found}{among}", "data")
    apart = np.median(np.diff(np.flatnonzero(~np.isnan(counts).all((1, 2))))) * history.step
    if apart > 14:
        message = (
            f"a forecast needs data for every day or week, and this has a date every {apart:g}"
        )
        raise InputError(f"{message} days", "data")
    return counts, history.first_day + start * history.step, known


def _forget_silences(counts: Floats, week: int) -> None:
    """Make a region's last long run of empty days missing, if it has been busy ever since.

    Such a sensor was installed late or repaired, and is not growing from nothing. A long run
    before its first count goes too.
    """
    totals = np.where(np.isnan(counts[:-1]).all(2), np.nan, np.nansum(counts[:-1], 2))
    shortest = max(week, 3)
    for region in np.flatnonzero((totals == 0).sum(0) >= shortest):
        counted = np.flatnonzero(totals[:, region] > 0)
        starts = np.append(0, counted[:-1] + 1)
        empty = np.append(0, np.cumsum(totals[:, region] == 0))
        for at in np.flatnonzero(empty[counted] - empty[starts] >= shortest)[-1:]:
            since = totals[counted[at] :, region]
            if len(since) > 1 and np.mean(since >= _BUSY_DAY) > 0.7:
                counts[starts[at] : counted[at], region] = np.nan
                if empty[counted[0]] >= shortest:
                    counts[: counted[0], region] = np.nan


def _fewest(step: int) -> int:
    return FEWEST_DAYS if step == 1 else FEWEST_WEEKS


def _count_days(counts: Floats) -> int:
    return int(np.count_nonzero(~np.isnan(counts).all((1, 2))))


def _find_measured(counts: Floats, week: int, days: int) -> Floats:
    """Mark the cells to come whose region, slot and weekday have each been measured before."""
    seen = ~np.isnan(counts[:-1])
    weekdays = np.flatnonzero(seen.any((1, 2))) % week
    by_day = np.isin((len(seen) + np.arange(days)) % week, weekdays)
    return np.asarray(by_day[:, None, None] & seen.any((0, 2), keepdims=True) & seen.any((0, 1)))


def _forecast_series(features: Features, days: int, adapt: bool) -> Arrays:
    """Give each cell's `expected` value and `spread`, and the tables for their intervals."""
    _, regions, slots = features.counts.shape
    today, begun = len(features.counts) - 1, int(features.known > 0)
    expected, spread = np.zeros((2, days, regions, slots), np.float32)
    found = {"expected": expected, "spread": spread}
    # Learning from a whole week even for fewer days keeps tomorrow's forecast the same.
    spans: dict[Reach, range] = {"today": range(begun), "later": range(begun, max(days, 7))}
    for reach, ahead in spans.items():
        places = range(ahead.start * regions * slots, min(ahead.stop, days) * regions * slots)
        if not places:
            continue
        asked = []
        for start in places[::_CELLS_AT_ONCE]:
            at = np.arange(start, min(start + _CELLS_AT_ONCE, places.stop))
            day, region, slot = np.unravel_index(at, expected.shape)
            asked.append(Cells(np.full_like(day, today), today + day, region, slot))
        *values, table = _forecast_cells(features, load_networks(reach), ahead, asked, adapt)
        span = slice(places.start, places.stop)
        expected.reshape(-1)[span], spread.reshape(-1)[span] = values
        found |= name_table(table, reach)
    # The forecast does not carry a trend on, so beyond a week it may fall behind by that much.
    weeks = np.maximum((np.arange(days) + 1) / features.past.week - 1, 0)
    behind = np.outer(weeks, features.past.find_drift() * 0.75)[..., None] * expected
    np.hypot(spread, behind, out=spread)
    return found


def _forecast_cells(
    features: Features, networks: Sequence[Network], ahead: range, asked: list[Cells], adapt: bool
) -> tuple[Floats, Floats, Arrays]:
    """Give the `asked` cells' values and spreads, and the table of errors from recent origins."""

    def prepare() -> tuple[PlainMeans, Cells, tuple[Floats, Floats]]:
        checks = _draw_checks(features, ahead)
        return PlainMeans(features), checks, features.describe(checks)

    own, (plain, checks, described) = side_by_side(
        lambda: _adapt_network(networks[0], features, ahead) if adapt else networks[0], prepare
    )
    weights = [_OWN_WEIGHT if adapt else 1, *[1] * (len(networks) - 1)]

    def predict(cells: Cells, described: tuple[Floats, Floats] | None = None) -> tuple[Floats, ...]:
        table, base = described or features.describe(cells)
        found = [each.predict(table, base) for each in (own, *networks[1:])]
        expected, spread = np.average(found, 0, weights).astype(np.float32)
        return expected, spread, plain.find_pulls(cells, expected, spread)

    report_step("forecasting", 0, 1)
    (expected, spread, pulls), *parts = side_by_side(
        partial(predict, checks, described), *(partial(predict, cells) for cells in asked)
    )
    observed = features.counts[checks.day, checks.region, checks.slot]
    shares = weigh_pulls(pulls, observed - expected, spread, len(np.unique(checks.day)))
    table = _tabulate_errors(expected + pulls @ shares, observed, spread)
    expected, spread, pulls = map(np.concatenate, zip(*parts, strict=True))
    return np.maximum(expected + pulls @ shares, 0), spread, table


def _adapt_network(network: Network, features: Features, ahead: range) -> Network:
    """Go on learning from the series' own origins, the further the more of them there are."""
    examples = draw_examples(features, ahead, _EXAMPLES, memory=365)
    evidence = min(len(features.counts) / 200, 1) * len(examples.base) / _EXAMPLES
    updates = int(_STEPS * evidence)
    return network.train(examples, updates, _RATE) if updates else network


def _draw_checks(features: Features, ahead: range) -> Cells:
    memory = min(len(features.counts) / 5, _CHECK_DAYS)
    # Checking a few outcomes from many origins would pass their accidents off as the rule.
    count = min(_CHECKS, int(_CHECKS_A_CELL * memory * features.counts[0].size))
    cells, _ = draw_cells(features, ahead, count, 0, memory, seed=1)
    # A dead sensor that came back was missed by any number of spreads, and says nothing of others.
    before = features.past.level[cells.origin - 1, cells.region]
    revived = features.past.adjusted[cells.day, cells.region] > 10 * before + 30
    return Cells(*(each[~revived] for each in cells))


def _tabulate_errors(expected: Floats, observed: Floats, spread: Floats) -> Arrays:
    """Where the errors are few, the spread is believed."""
    shares = (np.arange(_IMAGINED_CHECKS) + 0.5) / _IMAGINED_CHECKS - 0.5
    laplace = -np.sign(shares) * np.log1p(-2 * np.abs(shares))
    sizes = np.random.default_rng(0).choice(expected if len(expected) else np.ones(1), len(shares))
    imagined = (sizes, sizes + laplace, np.ones_like(sizes))
    return calibrate(*map(np.concatenate, zip((expected, observed, spread), imagined, strict=True)))


def _forecast_totals(features: Features, axes: tuple[int, ...], days: int) -> Arrays:
    """Forecast the sums as series of their own, since the errors of their cells are related."""
    known, calendar = features.known, features.days
    if 2 not in axes:
        return _forecast_series(
            Features(_add_up(features, axes, None), calendar, known), days, False
        )
    whole = _add_up(features, axes, [0])
    whole[-1] = np.nan
    found = _forecast_series(Features(whole, calendar, 0), days, False)
    if known:
        halves = Features(_add_up(features, axes, [0, known]), calendar, 1)
        rest = _forecast_series(halves, 1, False)
        for name in ("expected", "spread"):
            found[name][0] = rest.pop(name)[0, :, 1:]
        found |= rest
    return found


def _add_up(features: Features, axes: tuple[int, ...], starts: list[int] | None) -> Floats:
    """Sum over regions, and from each of `starts` to the next. Sums mostly of gaps are missing."""
    expected = features.past.expected
    sums = []
    for values in (features.filled, expected * ~np.isnan(features.counts), expected):
        values = values.sum(1, keepdims=True) if 1 in axes else values
        sums.append(values if starts is None else np.add.reduceat(values, starts, 2))
    return np.where(sums[1] > 0.7 * sums[2], sums[0], np.nan)
