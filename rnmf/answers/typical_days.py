"""The weights of a typical day, which the basis turns into the cells that a day is scored against.

With a calendar they follow the level of the time. Without one, or with only a few days, they are
the medians of the fitted weights. A day's own weights are never used: they would absorb a holiday.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.calendar import UNDATED, parse_date, weekdays
from rnmf.core.dataset import DatasetRecord
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.matrices import to_dense
from rnmf.core.positions import locate
from rnmf.expectation.history import History, find_unit
from rnmf.expectation.levels import (
    count_fewest_columns,
    count_level_columns,
    count_week,
    shrink_unit,
    steady_values,
)
from rnmf.expectation.shifts import EVERYWHERE, find_shifts

MEAN = UNDATED + 1
"""The kind of typical column that follows the seven weekdays and the undated one."""
FEWEST_FOR_MEDIAN = 3
REGIONS_AT_ONCE = 256
NO_DAY = np.iinfo(np.int32).min
"""Stands for the day number of a column that is no date."""
_WHOLE_SHARE = 0.85
"""Of the cells that a region's days usually have. With fewer, its weights are partly guessed."""
_WEEKS_BEFORE_NEW = 13


class Shift(NamedTuple):
    region: str | None
    """None for all regions together."""
    day: int
    ratio: float
    """The new level over the old one."""
    lift: float
    """The old level over what is typical of that day."""


class TypicalDays(NamedTuple):
    """Column j of region i is typically `basis @ weights[i][:, kinds[i][j]]`."""

    weights: Sequence[Floats]
    kinds: Sequence[Integers]
    mean: float
    """The mean total of a fitted region's day."""
    shifts: list[Shift]


class Span(NamedTuple):
    """Evenly spaced days."""

    first: int
    step: int
    length: int

    def place(self, columns: Labels) -> Integers:
        return (column_days(columns) - self.first) // self.step


@lru_cache(maxsize=16)
def column_days(columns: Labels) -> Integers:
    """Give each column's days since 1970, or `NO_DAY`."""
    dates = map(parse_date, columns)
    return np.array([each.toordinal() - 719_163 if each else NO_DAY for each in dates], np.int64)


def fitted_span(model: Factorization) -> Span | None:
    """Give the fitted days, if the typical day follows their level."""
    if "typical_days" in model.baselines:
        return Span(*map(int, model.baselines["span"]))
    # A file from version 0.1 holds scores against the medians, and cannot have others.
    if model.data is None or "columns" in model.baselines:
        return None
    if not model.calendar or model.calendar.get("period") == "year":
        return None
    days = np.unique(np.concatenate([column_days(each) for each in model.regions_by_columns]))
    step = 1 if (np.diff(days) % 7).any() else 7
    span = Span(int(days[0]), step, int(days[-1] - days[0]) // step + 1)
    if len(days) < max(count_fewest_columns(step), span.length / 4):
        return None
    _keep_typical_days(model, model.data, span)
    return span


def find_typical_days(
    model: Factorization, data: DatasetRecord, weights: Sequence[Floats] | None = None
) -> TypicalDays:
    """Give what is typical of the days of `data`. New days come with their projected `weights`."""
    positions = [model.region_positions[region] for region in data.regions]
    if not (span := fitted_span(model)):
        medians = _median_weights(model)
        mean = float(medians[:, :, MEAN].sum()) / len(medians)
        return TypicalDays(list(medians[positions]), list(map(weekdays, data.columns)), mean, [])

    week = count_week(span.step)
    typical = [model.baselines["typical_days"][at] for at in positions]
    shifts = fitted_shifts(model)
    later = np.unique(np.concatenate([span.place(each) for each in set(data.columns)]))
    later = later[later >= span.length]
    # The level is a median, which fewer days than half its width cannot move.
    followed = 2 * len(later) > count_level_columns(span.step) and np.ptp(later) < 4 * len(later)
    skipped = (later[0] - span.length) // week * week if followed else 0
    if followed and weights:
        typical, found = _follow(model, span, data, weights, int(skipped), int(later[-1]))
        shifts += found
    length = typical[0].shape[1] - week - 1

    @lru_cache
    def find_kinds(columns: Labels) -> Integers:
        at: Integers = span.place(columns)
        at = np.where(at >= span.length, at - skipped, at)
        at = np.select([at < 0, at >= length], [at % week, length + (at - length) % week], at)
        at[column_days(columns) == NO_DAY] = length + week
        return np.asarray(at)

    kinds = list(map(find_kinds, data.columns))
    return TypicalDays(
        [each[:, at] for each, at in zip(typical, kinds, strict=True)],
        [np.arange(len(at)) for at in kinds],
        float(model.baselines["sizes"][1]),
        shifts,
    )


def fitted_shifts(model: Factorization) -> list[Shift]:
    if not fitted_span(model):
        return []
    return _label_shifts(model.baselines["shifts"], model.regions)


def count_size(model: Factorization) -> float:
    """Give the size of one count in the data's units, as far as that is known."""
    return float(model.baselines["sizes"][0]) if fitted_span(model) else 1.0


def observed_matrices(data: DatasetRecord) -> Iterator[Matrix]:
    """Give each region's matrix. The hour that a clock change doubles counts as not observed."""
    doubled = data.calendar["doubled"] if data.calendar else []
    rows = locate((row for row, _ in doubled), data.rows)
    for at, columns in enumerate(data.columns):
        matrix = data.matrices[at]
        if doubled:
            matrix = _hide(matrix, rows, locate((column for _, column in doubled), columns))
        yield matrix


def _keep_typical_days(model: Factorization, data: DatasetRecord, span: Span) -> None:
    weights = list(model.weights.values())
    totals, unit = _total_whole_days(model, data, weights, span)
    unit *= shrink_unit(totals / unit, span.step)
    typical, shifts = _learn(_lay_out(weights, data.columns, totals, span), span, unit)
    known = totals[~np.isnan(totals)]
    # Another thread takes the last of these as the sign that all are there.
    model.baselines.update(
        span=np.array(span, float),
        sizes=np.array([unit, known.mean() if known.size else 0]),
        totals=totals,
        shifts=shifts,
        typical_days=typical,
    )


def _follow(
    model: Factorization,
    span: Span,
    data: DatasetRecord,
    weights: Sequence[Floats],
    skipped: int,
    last: int,
) -> tuple[list[Floats], list[Shift]]:
    """Go on through the later days of `data`, as if they came `skipped` columns sooner."""
    positions = [model.region_positions[region] for region in data.regions]
    fitted = _lay_out(
        [model.weights[region] for region in data.regions],
        [model.columns[region] for region in data.regions],
        model.baselines["totals"][positions],
        span,
    )[:, :, -_WEEKS_BEFORE_NEW * count_week(span.step) :]
    start, before = span.length + skipped, fitted.shape[2]
    new = Span(span.first + start * span.step, span.step, last + 1 - start)
    totals, _ = _total_whole_days(model, data, weights, new)
    joined = np.concatenate([fitted, _lay_out(weights, data.columns, totals, new)], axis=2)
    whole = Span(new.first - before * span.step, span.step, joined.shape[2])
    typical, found = _learn(joined, whole, count_size(model))
    kept = model.baselines["typical_days"][positions, :, : span.length]
    shifts = [shift for shift in _label_shifts(found, data.regions) if shift.day >= new.first]
    return list(np.concatenate([kept, typical[:, :, before:]], axis=2)), shifts


def _label_shifts(lines: Floats, regions: Labels) -> list[Shift]:
    return [
        Shift(None if region == EVERYWHERE else regions[int(region)], int(day), ratio, lift)
        for region, day, ratio, lift in lines.tolist()
    ]


def _total_whole_days(
    model: Factorization, data: DatasetRecord, weights: Sequence[Floats], span: Span
) -> tuple[Floats, float]:
    """Give regions x days of totals, NaN unless the day was seen about whole, and the unit."""
    totals, sample = np.full((len(data.regions), span.length), np.nan), []
    for at, matrix in enumerate(observed_matrices(data)):
        cells, basis = to_dense(matrix, data.absent), model.basis[data.regions[at]]
        seen, sums = ~np.isnan(cells), np.nan_to_num(cells).sum(axis=0, dtype=np.float64)
        if not seen.all():
            share = seen.mean(axis=0)
            usual = np.median(share[share > 0]) if share.any() else 1
            parts = weights[at] / np.maximum(weights[at].sum(axis=0), 1e-30) + 1e-9
            coverage = ((basis.T @ seen) * parts).sum(axis=0) / parts.sum(axis=0)
            sums /= np.where((share >= _WHOLE_SHARE * usual) & (coverage > 0.01), coverage, np.nan)
        places = span.place(data.columns[at])
        totals[at, places[places >= 0]] = sums[places >= 0]
        positive = cells[cells > 0]
        sample.append(positive[:: 1 + positive.size * len(totals) // 200_000])
    return totals, find_unit(np.concatenate(sample))


def _lay_out(
    weights: Sequence[Floats], columns: Sequence[Labels], totals: Floats, span: Span
) -> Floats:
    """Give regions x components x days, scaled to the observed totals."""
    laid = np.zeros((len(totals), len(weights[0]), span.length))
    for at, (values, labels) in enumerate(zip(weights, columns, strict=True)):
        places = span.place(labels)
        laid[at][:, places[places >= 0]] = values[:, places >= 0]
    sums = laid.sum(axis=1, keepdims=True)
    mixes = np.divide(laid, sums, out=np.full_like(laid, 1 / laid.shape[1]), where=sums > 0)
    return np.asarray(mixes * totals[:, None])


def _learn(weights: Floats, span: Span, unit: float) -> tuple[Floats, Floats]:
    """Give the typical weights, and a line of the fields of `Shift` for each shift.

    The weights are those of each day, then of the week after, then of a day with no date.
    """
    week, counts = count_week(span.step), (weights / unit).astype(np.float32)
    ahead = np.pad(counts, ((0, 0), (0, 0), (0, week)), constant_values=np.nan)
    typical = steady_values(History(ahead, span.first, span.step), by_clock=False)
    lines = []
    for shift in find_shifts(counts.sum(axis=1), span.step):
        where = slice(None) if shift.region == EVERYWHERE else [shift.region]
        before, now = shift.before[:, 0], typical[where, :, shift.day].sum(axis=1)
        lift = (np.nansum(before) + 1) / (now.sum(where=~np.isnan(before)) + 1)
        lines.append((shift.region, span.first + shift.day * span.step, shift.ratio, lift))
    undated = np.median(typical[:, :, -week:], axis=2, keepdims=True)
    typical = np.concatenate([typical, undated], axis=2) * np.asarray(unit, weights.dtype)
    return typical, np.array(lines, float).reshape(-1, 4)


def _median_weights(model: Factorization) -> Floats:
    """Give regions x components x kinds of column."""
    if "typical" not in model.baselines:
        typical = np.empty((len(model.regions), model.rank, MEAN + 1))
        for columns, regions in model.regions_by_columns.items():
            for start in range(0, len(regions), REGIONS_AT_ONCE):
                batch = regions[start : start + REGIONS_AT_ONCE]
                weights = np.stack([model.weights[region] for region in batch])
                positions = [model.region_positions[region] for region in batch]
                typical[positions] = _medians(weights, weekdays(columns))
        model.baselines["typical"] = typical
    return model.baselines["typical"]


def _medians(weights: Floats, days: Integers) -> Floats:
    """With too few of a weekday, use the working days or the weekend, and failing that all."""
    overall = np.median(weights, axis=-1)
    medians = []
    for day in range(UNDATED):
        alike = days == day, ((days < 5) == (day < 5)) & (days != UNDATED)
        enough = [chosen for chosen in alike if chosen.sum() >= FEWEST_FOR_MEDIAN]
        medians.append(np.median(weights[..., enough[0]], axis=-1) if enough else overall)
    return np.stack([*medians, overall, weights.mean(axis=-1)], axis=-1)


def _hide(matrix: Matrix, rows: Integers, columns: Integers) -> Matrix:
    found = (rows >= 0) & (columns >= 0)
    cells = rows[found], columns[found]
    if isinstance(matrix, np.ndarray):
        matrix = matrix.copy()
        matrix[cells] = np.nan
        return matrix
    # Adding two sparse matrices would drop the stored zeros that tell observed from absent.
    stored = matrix.tocoo()
    coords = tuple(np.append(old, new) for old, new in zip(stored.coords, cells, strict=True))
    values = np.append(stored.data, np.full(found.sum(), np.nan))
    return sparse.csr_array((values, coords), shape=matrix.shape)
