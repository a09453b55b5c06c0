"""Charts along the columns: a pattern's weights over the calendar, and each day's total."""

import statistics

import numpy as np
from markupsafe import Markup

from rnmf.answers.history import day_numbers
from rnmf.answers.unusual import UNUSUAL_SCORE
from rnmf.core.arrays import Floats, Integers
from rnmf.report.colors import (
    ALERT,
    INK,
    MUTED,
    SOFT,
    component_tone,
    picture,
    shades_of,
    to_shades,
)
from rnmf.report.curves import filled_curve
from rnmf.report.findings import Line, is_shift
from rnmf.report.plot import Plot
from rnmf.report.subject import Subject
from rnmf.report.ticks import FIRST_MONDAY, Tick, date_ticks, label_ticks

CALENDAR_DAYS = range(120, 1500)
"""Fewer days read better as bars, and more leave a calendar's cells too thin to see."""
FULLEST_PERCENTILE = 99
"""Colours end here, or one extreme day would leave the rest of the calendar blank."""
CELL = np.pad(np.ones((9, 9), np.int64), (0, 1))
WEEKDAY_LEVELS = [Tick(6.5, "Mon"), Tick(4.5, "Wed"), Tick(2.5, "Fri"), Tick(0.5, "Sun")]


def weights_key(subject: Subject) -> str:
    """Say what the shades of `weights_chart` mean."""
    if _is_calendar(subject):
        return ": stronger colour is more"
    few_days = subject.column_noun == "day" and len(subject.days) < CALENDAR_DAYS.start
    return ": weekends are paler" if few_days else ""


def weights_chart(subject: Subject, k: int) -> Markup:
    values, tone = subject.columns.values[:, k], component_tone(k)
    description = f"{subject.name(k)} by {subject.column_noun}"
    if not subject.dated:
        ticks = label_ticks(subject.columns.labels, subject.column_name)
        return filled_curve(values, tone, description, ticks)
    if _is_calendar(subject):
        return _calendar(subject.days, values, tone, description)
    days, step = subject.days, _step(subject.days)
    plot = Plot.from_zero(_ends(days), values, height=72)
    if len(days) < CALENDAR_DAYS.start:
        weekend = (subject.weekdays >= 5) & (subject.column_noun == "day")
        for chosen, look in ((~weekend, tone), (weekend, f"pale {tone}")):
            plot.boxes(days[chosen] - 0.38 * step, days[chosen] + 0.38 * step, values[chosen], look)
    else:
        plot.line(*_with_gaps(days, values), f"thin {tone}")
    return plot.svg(description, date_ticks(*plot.across))


def timeline(subject: Subject, lines: list[Line], marked: int) -> Markup:
    """Draw each day's total beside its typical one, and number the first `marked` days."""
    days = day_numbers(line["column"] for line in lines)
    totals, typical = (np.array([line[name] for line in lines]) for name in ("total", "typical"))
    plot = Plot.from_zero(_ends(days), 1.05 * totals, typical, height=170)
    plot.line(*_with_gaps(days, typical), SOFT)
    plot.line(*_with_gaps(days, totals), f"thin {INK}")
    plot.rules(days[[is_shift(line) for line in lines]].tolist(), f"dotted {ALERT}")
    for at, line in reversed(list(enumerate(lines[:marked]))):
        tone = ALERT if line["score"] >= UNUSUAL_SCORE else MUTED
        plot.dot(days[at], totals[at], 9, tone, str(at + 1))
    description = f"The observed and typical total of each {subject.column_noun}"
    return plot.svg(description, date_ticks(*plot.across))


def _is_calendar(subject: Subject) -> bool:
    return subject.column_noun == "day" and int(np.ptp(subject.days)) + 1 in CALENDAR_DAYS


def _calendar(days: Integers, values: Floats, tone: str, description: str) -> Markup:
    monday = days.min() - (days.min() - FIRST_MONDAY) % 7
    weeks, weekdays = np.divmod(days - monday, 7)
    grid = np.full((7, weeks.max() + 1), np.nan)
    grid[weekdays, weeks] = values / (np.percentile(values, FULLEST_PERCENTILE) or values.max())
    plot = Plot((monday, monday + grid.size), (0, 7), 70)
    plot.image(picture(np.kron(to_shades(grid) + 1, CELL) - 1, shades_of(tone)))
    return plot.svg(description, date_ticks(days.min(), days.max()), WEEKDAY_LEVELS)


def _with_gaps(days: Integers, values: Floats) -> tuple[Floats, Floats]:
    """Sort by date, and break the line where dates are missing."""
    order = np.argsort(days)
    gaps = np.flatnonzero(np.diff(days[order]) > 1.5 * _step(days)) + 1
    at = days[order].astype(np.float64)
    return np.insert(at, gaps, at[gaps]), np.insert(values[order], gaps, np.nan)


def _ends(days: Integers) -> tuple[float, float]:
    return days.min() - 0.6 * _step(days), days.max() + 0.6 * _step(days)


def _step(days: Integers) -> int:
    """Give the usual number of days from one column to the next."""
    return max(1, int(statistics.median(np.diff(np.sort(days)).tolist()))) if len(days) > 1 else 1
