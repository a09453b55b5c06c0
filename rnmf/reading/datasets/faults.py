"""Runs of readings from a dead or stuck sensor, which would be fitted as if they were counts.

A run becomes missing only where nothing else explains it. Zeros stay if the place is often that
quiet, closes on that weekday or in that season, or shares them with the other regions, a holiday
or an event.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.about import Fault
from rnmf.core.arrays import Floats, Integers
from rnmf.core.positions import find_runs
from rnmf.core.special_days import special_days
from rnmf.reading.datasets.cells import Cells
from rnmf.reading.notes import EXAMPLES, Notes
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.folding import Folding

Mask = NDArray[np.bool_]

_BUSY_DAY = 50
"""With fewer counts a day than this, an empty day may be chance."""
_DEAD_DAYS, _DEAD_DAYS_IF_IT_CLOSES = 2, 5
"""A place may well close for a long weekend, and daily counts do not show its opening hours."""
_SEASON_DAYS, _YEAR_DAYS = 28, 364
_LAPSE_SLOTS, _BUSY_SLOT = 4, 10
"""Zeros for under two days must fill six hours and four slots that usually count ten."""
_CODE_SLOTS, _CODE_HEIGHT = 4, 3
"""An error code repeats, at several times the height of the region's busy slots."""
_FROZEN_SLOTS, _FROZEN_SURPRISE = 6, 20
"""Any other value must repeat for six slots and six hours, with odds below e to the -20."""
_MOST_RUNS = 10_000


class _Run(NamedTuple):
    region: int
    start: int
    stop: int
    value: float
    certain: bool = True


@dataclass(frozen=True)
class _Series:
    """Some regions' readings in the order of time, over the days that are covered."""

    cells: Cells
    calendar: Folding
    days: Integers
    ticks: Integers
    values: Floats
    """Regions x ticks."""

    def keys(self, run: _Run) -> Integers:
        """Give the run's observed cells, as keys of one region."""
        observed = ~np.isnan(self.values[run.region, run.start : run.stop])
        return self.calendar.place(self.ticks[run.start : run.stop][observed])

    def describe(self, run: _Run) -> Fault:
        return Fault(
            region=self.cells.axes[0][run.region],
            kind="stuck" if run.value else "dead",
            value=float(run.value),
            first=self.calendar.name(self.ticks[run.start]),
            last=self.calendar.name(self.ticks[run.stop - 1]),
            slots=len(self.keys(run)),
        )


def blank_faults(
    cells: Cells,
    zero_if_absent: bool,
    recipe: Recipe,
    calendar: Folding,
    earlier: Sequence[Fault],
    codes: Sequence[Cells],
    notes: Notes,
) -> tuple[Cells, list[Fault]]:
    """Make dead and stuck runs missing, and list them after the `earlier` ones that still hold.

    `codes` are the cells in which a reading was an error code.
    """
    if not recipe.reads_values or recipe.aggregate == "any":
        return cells, []
    if not (series := _lay_out(cells, zero_if_absent, calendar, earlier)):
        return cells, []
    coded = _mark_codes(series, codes)
    faults, runs = _continue_faults(series, earlier, recipe.faults != "keep")
    doubtful = []
    if recipe.faults != "keep":
        found = coded, _find_dead(series, recipe), _find_stuck(series), _find_lapses(series, recipe)
        for run in islice(_apart(chain(*found), [run for _, run in runs]), _MOST_RUNS):
            if run.certain or recipe.faults == "missing":
                runs.append((series.describe(run), run))
                faults.append(runs[-1][0])
            else:
                doubtful.append(series.describe(run))
    if doubtful:
        notes.warn(
            f"These may be faults of a sensor or closures, and were kept: "
            f"{_quote(doubtful, calendar)}. "
            'To make them missing, give faults as "missing".'
        )
    if not runs:
        return cells, faults
    notes.warn(
        "These are taken for faults of a sensor, and are missing: "
        f"{_quote([fault for fault, _ in runs], calendar)}. "
        'If they are real, give faults as "keep".'
    )
    place = {region: at * calendar.covered.size for at, region in enumerate(cells.axes[0])}
    keys = np.concatenate([place[fault["region"]] + series.keys(run) for fault, run in runs])
    return cells.blank(np.unique(keys)), faults


def _apart(runs: Iterable[_Run], earlier: Iterable[_Run]) -> Iterator[_Run]:
    """Give the runs that overlap none before them."""
    taken: dict[int, set[int]] = {}
    for run in earlier:
        taken.setdefault(run.region, set()).update(range(run.start, run.stop))
    for run in runs:
        if (own := taken.setdefault(run.region, set())).isdisjoint(range(run.start, run.stop)):
            own.update(range(run.start, run.stop))
            yield run


def _quote(faults: Sequence[Fault], calendar: Folding) -> str:
    longest = sorted(faults, key=lambda fault: -fault["slots"])[:EXAMPLES]
    shown = "; ".join(
        f"{fault['region']!r} reads {fault['value']:.10g} from {calendar.spell(*fault['first'])} "
        f"to {calendar.spell(*fault['last'])}"
        for fault in longest
    )
    return shown + f"; and {len(faults) - EXAMPLES:,} more" * (len(faults) > EXAMPLES)


def _lay_out(
    cells: Cells, zero_if_absent: bool, calendar: Folding, earlier: Sequence[Fault]
) -> _Series | None:
    size = calendar.covered.size
    if cells.shape[0] * size > 8 * len(cells.keys):  # Only well-filled regions can show a fault.
        filled = 8 * np.bincount(cells.coordinates[0], minlength=cells.shape[0]) >= size
        faulty = {fault["region"] for fault in earlier}
        pairs = zip(cells.axes[0], filled, strict=True)
        if not (regions := tuple(one for one, kept in pairs if kept or one in faulty)):
            return None
        cells = cells.on((regions, *cells.axes[1:]))
    with np.errstate(over="ignore"):
        values = cells.values.astype(np.float32)
    grid = cells.spread(values, 0 if zero_if_absent else np.nan).reshape(-1, size)
    grid[:, np.flatnonzero(~calendar.covered)] = np.nan
    days = np.concatenate([np.arange(first, last + 1) for first, last in calendar.spans])
    ticks = (days[:, None] * calendar.slots + np.arange(calendar.slots)).ravel()
    return _Series(cells, calendar, days, ticks, grid.take(calendar.place(ticks), axis=1))


def _continue_faults(
    series: _Series, earlier: Sequence[Fault], going_on: bool
) -> tuple[list[Fault], list[tuple[Fault, _Run]]]:
    """Give the earlier faults that were not corrected or dropped, and the runs that extend them."""
    faults, runs = [], []
    position = {region: at for at, region in enumerate(series.cells.axes[0])}
    for fault in earlier:
        region, last = position.get(fault["region"]), series.calendar.find(*fault["last"])
        if region is None or last is None:
            continue
        first = series.calendar.find(*fault["first"]) or series.ticks[0]
        start, stop = np.searchsorted(series.ticks, [first, last + 1])
        values = series.values[region]
        if not len(missing := start + np.flatnonzero(np.isnan(values[start:stop]))):
            continue
        fault = fault.copy()
        fault["first"], fault["last"] = map(series.calendar.name, series.ticks[missing[[0, -1]]])
        fault["slots"] = min(fault["slots"], len(missing))
        later = stop + np.flatnonzero(~np.isnan(values[stop:]))
        same = later[np.logical_and.accumulate(values[later] == np.float32(fault["value"]))]
        if going_on and len(same) and missing[-1] == stop - 1:
            fault["last"] = series.calendar.name(series.ticks[same[-1]])
            fault["slots"] += len(same)
            runs.append((fault, _Run(region, same[0], same[-1] + 1, fault["value"])))
        faults.append(fault)
    return faults, runs


def _find_dead(series: _Series, recipe: Recipe) -> Iterator[_Run]:
    slots = series.calendar.slots
    by_day = series.values.reshape(len(series.values), -1, slots)
    totals = np.fmax(by_day, 0) @ np.ones(slots, dtype=np.float32)
    empty = totals == 0
    empty[empty] = ~np.isnan(by_day[empty]).all(axis=1)
    busy = totals.sum(axis=1) >= _BUSY_DAY * np.count_nonzero(totals, axis=1).clip(1)
    if not empty[busy].any():
        return
    closed = _find_closing_days(empty, totals > 0, series.days)
    odd = empty & ~closed & _find_ordinary_days(totals, empty, series.days)
    special = special_days(recipe.given(), int(series.days[0]), int(series.days[-1]))
    odd[:, np.isin(series.days, list(special))] = False
    listed = None
    for region in np.flatnonzero(odd.any(axis=1) & busy).tolist():
        values = series.values[region]
        observed = np.flatnonzero(~np.isnan(values))
        usual_days = np.flatnonzero((totals[region] > 0) | (empty[region] & ~closed[region]))
        open_days = np.fmax(by_day[region, totals[region] > 0], 0)
        profile = np.median(open_days, axis=0)
        never = np.count_nonzero(open_days, axis=0) <= len(open_days) // 50
        closes = never.mean() >= 0.25 or closed[region].any()
        off_season = _find_off_season(empty[region], totals[region] > 0, series.days)
        starts, stops = find_runs(values[observed] == 0)
        starts, stops = observed[starts], observed[stops - 1] + 1
        for at in np.unique(np.searchsorted(stops, np.flatnonzero(odd[region]) * slots, "right")):
            run = _Run(region, int(starts[at]), int(stops[at]), 0)
            days = slice(run.start // slots, (run.stop - 1) // slots + 1)
            before, after = usual_days[usual_days < days.start], usual_days[usual_days >= days.stop]
            sides = [totals[region, near] for near in (before[-7:], after[:7]) if len(near)]
            zeros = series.keys(run)
            if min(map(np.median, sides), default=0) < _BUSY_DAY or len(zeros) < slots:
                continue
            # Where the file has no lines at all, the recipe has said what that means.
            listed = np.sort(series.cells.keys, kind="stable") if listed is None else listed
            keys = zeros + region * series.calendar.covered.size
            written = np.searchsorted(listed, keys, "right") - np.searchsorted(listed, keys)
            if 2 * written.sum() < slots:
                continue
            odd_days = np.count_nonzero(odd[region, days])
            if 2 * odd_days < np.count_nonzero((empty & ~closed)[region, days]):
                continue
            long = odd_days >= _DEAD_DAYS_IF_IT_CLOSES or (
                slots > 1 and not closes and len(zeros) >= _DEAD_DAYS * slots
            )
            # A school or a shop closes for whole days, but a sensor fails at any hour.
            cut = profile[run.start % slots or slots :].sum(), profile[: run.stop % slots].sum()
            explained = closes and max(cut) < profile.sum() / 5
            explained |= 2 * np.count_nonzero(off_season[days]) > days.stop - days.start
            # With no other region to compare, a closure cannot be ruled out.
            yield run._replace(certain=bool(long and not explained and busy.sum() > 1))


def _find_off_season(empty: Mask, counting: Mask, days: Integers) -> Mask:
    """Mark a region's days that lie outside its one season, or that are empty in another year."""
    first, last = days[counting][[0, -1]]
    one_season = min(first - days[0], days[-1] - last) >= _SEASON_DAYS
    in_year = days % _YEAR_DAYS
    again = np.bincount(in_year, empty)[in_year] > 1
    return np.asarray(again | (one_season & ((days < first) | (days > last))))


def _find_lapses(series: _Series, recipe: Recipe) -> Iterator[_Run]:
    """Give hours of zeros where those hours are nearly always busy. They may be closures."""
    slots, values = series.calendar.slots, series.values
    least = max(_LAPSE_SLOTS, slots // 4)
    by_day = values.reshape(len(values), -1, slots)
    if slots < least or by_day.shape[1] < 7:
        return
    zeros = np.count_nonzero(by_day == 0, axis=1)
    steady = 10 * zeros <= np.count_nonzero(by_day >= _BUSY_SLOT, axis=1)
    special = list(special_days(recipe.given(), int(series.days[0]), int(series.days[-1])))
    for region in np.flatnonzero((zeros * steady).sum(axis=1) >= least).tolist():
        starts, stops = find_runs(values[region] == 0)
        for at in np.flatnonzero((stops - starts >= least) & (stops - starts < 2 * slots)).tolist():
            ticks = np.arange(starts[at], stops[at])
            busy = ticks[steady[region, ticks % slots]]
            others = values[:, busy][steady[:, busy % slots]]
            shared = 2 * np.count_nonzero(others == 0) > len(others) + len(busy)
            week = np.concatenate([busy - 7 * slots, busy + 7 * slots])
            week = values[region, week[(week >= 0) & (week < values.shape[1])]]
            usual = len(busy) >= least and not (week < _BUSY_SLOT / 2).any()
            if usual and not (shared or np.isin(series.days[busy // slots], special).any()):
                yield _Run(region, int(starts[at]), int(stops[at]), 0, certain=False)


def _mark_codes(series: _Series, codes: Sequence[Cells]) -> list[_Run]:
    """Let each slot that holds an error code read as that code, and give their runs."""
    runs, calendar = [], series.calendar
    for cells in codes:
        cells = cells.on(series.cells.axes)
        ticks = calendar.tick(cells.keys % calendar.covered.size)
        regions, at = cells.coordinates[0], np.searchsorted(series.ticks, ticks)
        at = at.clip(max=len(series.ticks) - 1)
        corrected = series.values[regions, at] < cells.values.astype(np.float32)
        held = ~corrected | (calendar.recipe.aggregate == "mean")
        regions, at, values = regions[held], at[held], cells.values[held]
        series.values[regions, at] = values
        for region in np.unique(regions).tolist():
            own, code = np.sort(at[regions == region]), values[regions == region][0]
            for run in np.split(own, np.flatnonzero(np.diff(own) > 1) + 1):
                runs.append(_Run(region, int(run[0]), int(run[-1]) + 1, code))
    return runs


def _find_closing_days(empty: Mask, counting: Mask, days: Integers) -> Mask:
    """Mark each region's weekdays on which it is open far less often than on others."""
    weekdays = (days + 3) % 7
    members = (weekdays[:, None] == np.arange(7)).astype(np.float32)
    open_days, seen = counting @ members, (counting | empty) @ members
    share = open_days / seen.clip(1)
    telling = (seen > 1) | ((seen > 0) & (np.arange(7) >= 5))
    return np.asarray(((2 * share < share.max(axis=1, keepdims=True)) & telling)[:, weekdays])


def _find_ordinary_days(totals: Floats, empty: Mask, days: Integers) -> Mask:
    """Mark the days on which half the other regions have at least half their usual count."""
    weekend = (days + 3) % 7 >= 5
    usual = np.empty_like(totals)
    for kind in (weekend, ~weekend):
        counts = np.count_nonzero(totals[:, kind], axis=1).clip(1)
        usual[:, kind] = (totals[:, kind].sum(axis=1) / counts)[:, None]
    judged = (usual >= _BUSY_DAY / 5) & (empty | (totals > 0))
    ordinary = np.count_nonzero(judged & (2 * totals >= usual), axis=0)
    return np.asarray(2 * ordinary >= np.count_nonzero(judged, axis=0) - 1)


def _find_stuck(series: _Series) -> Iterator[_Run]:
    width, flat = series.values.shape[1], series.values.ravel()
    same = (flat[1:] == flat[:-1]) & (flat[1:] > 0)
    same[width - 1 :: width] = False
    thrice = np.flatnonzero(same[1:] & same[:-1])
    firsts = np.flatnonzero(np.diff(thrice, prepend=-2) > 1)
    starts, lengths = thrice[firsts], np.diff(firsts, append=len(thrice)) + 2
    # Two Poisson counts around v are equal about once in the root of 2 pi v times, at best.
    chance = (2 * np.pi * flat[starts].astype(float).clip(1, 1e30)) ** -0.5
    surprise = (1 - lengths) * np.log(chance)
    rates: dict[int, tuple[int, int]] = {}
    for at in np.flatnonzero((lengths >= _CODE_SLOTS) & (surprise > 8))[:_MOST_RUNS].tolist():
        (region, start), length = divmod(int(starts[at]), width), int(lengths[at])
        if region not in rates:
            own = slice(region * width, (region + 1) * width)
            rates[region] = int(np.count_nonzero(same[own])), int(np.count_nonzero(flat[own] > 0))
        repeats, counts = rates[region]
        others = (repeats - length + 2) / (counts - length + 1)
        run = _Run(region, start, start + length, flat[starts[at]])
        if others < 0.5 and (judged := _judge_stuck(series, run, max(chance[at], others))):
            yield judged


def _judge_stuck(series: _Series, run: _Run, chance: float) -> _Run | None:
    """`chance` is how often one of the region's readings repeats the one before."""
    values, slots, length = series.values[run.region], series.calendar.slots, run.stop - run.start
    lasting = length >= max(_FROZEN_SLOTS, slots / 4)
    if not lasting and np.count_nonzero(values > run.value / _CODE_HEIGHT) > len(values) / 4:
        return None
    others = values[(values > 0) & (values != run.value)]
    if len(others) < _FROZEN_SLOTS:
        return None
    day_before, day_after = (
        values[max(0, at) :][:length] for at in (run.start - slots, run.start + slots)
    )
    if length < slots and all((day == run.value).all() for day in (day_before, day_after)):
        return None  # The same each day, as by a timetable.
    edges = [at for at in (run.start - 1, run.stop) if 0 <= at < len(values)]
    if run.value > (high := _CODE_HEIGHT * np.quantile(others, 0.95)):
        # A slot of several readings may hold the code in some of them.
        mixed = [at for at in edges if values[at] > high]
        return run._replace(start=min([run.start, *mixed]), stop=max([run.stop - 1, *mixed]) + 1)
    if run.value > others.max() and (values[edges] > 0.7 * run.value).all():
        return None  # A ceiling that was reached step by step, as in a full car park.
    equal = values == run.value
    pairs = np.count_nonzero(equal[1:] & equal[:-1])
    if np.count_nonzero(equal) - pairs > 3:  # This value often comes, so ask how often it stays.
        chance = max(chance, (pairs - length + 1) / (np.count_nonzero(equal) - length))
    if not lasting or (1 - length) * np.log(chance) < _FROZEN_SURPRISE:
        return None
    return run
