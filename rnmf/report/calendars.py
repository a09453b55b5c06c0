"""Charts along the columns: a pattern's weights over the calendar, and the unusual days."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from rnmf.answers.unusual import UNUSUAL_SCORE
from rnmf.core.arrays import Floats
from rnmf.report.curves import FULL_WIDTH, filled_curve, label_amounts, label_positions
from rnmf.report.drawing import ALERT, INK, MUTED, RULE, canvas, color_of, shades, svg
from rnmf.report.findings import Line, is_shift
from rnmf.report.subject import Subject

CALENDAR_DAYS = range(120, 1500)
"""Fewer days read better as bars, and more leave a calendar's cells too thin to see."""
FULLEST_PERCENTILE = 99
"""Colours end here, or one extreme day would leave the rest of the calendar blank."""


def weights_key(subject: Subject) -> str:
    """Say what the shades of `weights_chart` mean."""
    if _is_calendar(subject):
        return ": darker is more"
    few_days = subject.column_noun == "day" and len(subject.dates) < CALENDAR_DAYS.start
    return ": weekends are paler" if few_days else ""


def _is_calendar(subject: Subject) -> bool:
    return subject.column_noun == "day" and _span(subject.dates) in CALENDAR_DAYS


def weights_chart(subject: Subject, k: int, width: float) -> Markup:
    values, color = subject.columns.values[:, k], color_of(k)
    if _is_calendar(subject):
        figure = _calendar(subject.dates, values, color, width)
    elif subject.dated:
        figure = _over_time(subject, values, color, width)
    else:
        figure, axes = canvas(width, 120)
        filled_curve(axes, values, color)
        label_positions(axes, subject.columns.labels, subject.column_name, width)
    return svg(figure, f"{subject.name(k)} by {subject.column_noun}")


def timeline(subject: Subject, days: list[Line], marked: int) -> Markup:
    """Draw each day's total beside its typical one, and number the first `marked` days."""
    figure, axes = canvas(FULL_WIDTH, 230, top=26)
    dates = [date.fromisoformat(line["column"]) for line in days]
    totals = np.array([line["total"] for line in days])
    typical = np.array([line["typical"] for line in days])
    axes.plot(*_with_gaps(dates, typical), color=RULE, linewidth=1, label="Typical")
    axes.plot(*_with_gaps(dates, totals), color=INK, linewidth=0.9, label="Observed")
    shifts = np.array(dates, dtype="datetime64[D]")[[is_shift(line) for line in days]]
    if len(shifts):
        across = axes.get_xaxis_transform()
        axes.vlines(shifts, 0, 1, ALERT, "dotted", label="Lasting shift", transform=across, lw=1)
    at = np.array(dates[:marked], dtype="datetime64[D]")
    colors = [ALERT if line["score"] >= UNUSUAL_SCORE else MUTED for line in days[:marked]]
    axes.scatter(at, totals[:marked], 190, colors, zorder=3, clip_on=False)
    for place, spot in enumerate(zip(at, totals, strict=False), 1):
        axes.text(*spot, str(place), color="white", size=9, ha="center", va="center_baseline")
    figure.legend(loc="upper right", ncols=3, borderaxespad=0)
    axes.margins(y=0.1)
    label_amounts(axes)
    _label_dates(axes, dates)
    return svg(figure, f"The observed and typical total of each {subject.column_noun}")


def _calendar(dates: list[date], values: Floats, color: str, width: float) -> Figure:
    monday = min(dates) - timedelta(min(dates).weekday())
    weeks, weekdays = np.divmod([(each - monday).days for each in dates], 7)
    grid = np.full((7, weeks.max() + 1), np.nan)
    grid[weekdays, weeks] = values
    figure, axes = canvas(width, 120, top=4)
    fullest = float(np.percentile(values, FULLEST_PERCENTILE) or values.max())
    axes.imshow(grid, shades(color), aspect="auto", vmin=0, vmax=fullest)
    axes.hlines(np.arange(0.5, 6), -0.5, weeks.max() + 0.5, "white", linewidth=1)
    axes.vlines(np.arange(0.5, weeks.max()), -0.5, 6.5, "white", linewidth=0.6)
    axes.set_yticks([0, 2, 4, 6], ["Mon", "Wed", "Fri", "Sun"])
    every = next(months for months in (1, 2, 3, 6, 12) if _span(dates) / 30 / months < 9)
    days = (min(dates) + timedelta(after) for after in range(_span(dates)))
    firsts = [each for each in days if each.day == 1 and (each.month - 1) % every == 0]
    axes.set_xticks(
        [(each - monday).days // 7 for each in firsts],
        [f"{each:%b %Y}" if each.month == 1 else f"{each:%b}" for each in firsts],
    )
    axes.spines["bottom"].set_visible(False)
    return figure


def _over_time(subject: Subject, values: Floats, color: str, width: float) -> Figure:
    figure, axes = canvas(width, 120)
    dates = subject.dates
    if len(dates) < CALENDAR_DAYS.start:
        thickness = 0.7 * (width - 64) * _step(dates) / (_span(dates) + 2 * _step(dates))
        at = np.array(dates, dtype="datetime64[D]")
        alpha = np.where((subject.weekdays >= 5) & (subject.column_noun == "day"), 0.45, 1.0)
        axes.vlines(at, 0, values, color, linewidth=np.clip(thickness, 1, 30), alpha=alpha)
    else:
        axes.plot(*_with_gaps(dates, values), color=color, linewidth=1)
    label_amounts(axes)
    _label_dates(axes, dates)
    return figure


def _with_gaps(dates: Sequence[date], values: Floats) -> tuple[Floats, Floats]:
    """Sort by date, and break the line where dates are missing."""
    at = np.array(dates, dtype="datetime64[D]")
    order = np.argsort(at)
    gaps = np.flatnonzero(np.diff(at[order]).astype(int) > 1.5 * _step(dates)) + 1
    return np.insert(at[order], gaps, at[order][gaps]), np.insert(values[order], gaps, np.nan)


def _label_dates(axes: Axes, dates: Sequence[date]) -> None:
    # Within a few days, the locator would tick off hours.
    margin = max(_step(dates), 3 - _span(dates) // 2)
    first, last = min(dates).toordinal() - margin, max(dates).toordinal() + margin
    ends = [date.fromordinal(np.clip(end, 1, date.max.toordinal())) for end in (first, last)]
    axes.set_xlim(*np.array(ends, dtype="datetime64[D]"))
    # Round days of the month would put the 31st on top of the 1st.
    locator = AutoDateLocator(  # type: ignore[no-untyped-call]
        minticks=3, maxticks=10, interval_multiples=_span(dates) >= CALENDAR_DAYS.start
    )
    formats = ["%Y", "%b", "%d %b", "", "", ""]
    formatter = ConciseDateFormatter(  # type: ignore[no-untyped-call]
        locator, formats=formats, zero_formats=["", "%Y", "%d %b", "", "", ""], show_offset=False
    )
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)


def _span(dates: Sequence[date]) -> int:
    return (max(dates) - min(dates)).days + 1


def _step(dates: Sequence[date]) -> int:
    """Give the usual number of days from one column to the next."""
    steps = np.diff(sorted(each.toordinal() for each in dates))
    return max(1, int(np.median(steps))) if len(steps) else 1
