"""What a model found, in sentences."""

from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from rnmf.answers.components import Entry, Ranking
from rnmf.answers.documents import Segment
from rnmf.answers.typical_days import fitted_shifts
from rnmf.answers.unusual import LASTING_SHIFT, UNUSUAL_SCORE
from rnmf.report.subject import Subject
from rnmf.report.wording import change, counted, day, listed, number, percent

MOST_TOLD = 5
MARKED_RATIO = 1.25
"""A ratio under this is not worth a remark."""
SHIFTS_TOLD = 3
ORDINARY_DEPARTURE = 0.1
SECOND_PEAK = 0.4
"""A second peak counts once it rises from its valley by this share of the first one's height."""
PARTS_OF_DAY = {
    0: "nights",
    5: "mornings",
    11: "lunchtimes",
    14: "afternoons",
    17: "evenings",
    22: "nights",
}

Line = dict[str, Any]


class Finding(NamedTuple):
    headline: str
    detail: str
    component: int | None = None


class Leaning(NamedTuple):
    days: str
    """Where a pattern is stronger: "weekday" or "weekend"."""
    ratio: float


def scope(subject: Subject) -> str:
    """Give the data's size and dates."""
    sizes = [
        *([counted(len(subject.regions.labels), "region")] if subject.has_regions else []),
        counted(len(subject.rows.labels), subject.row_noun),
        counted(len(subject.columns.labels), subject.column_noun),
        *([counted(len(subject.groups.labels), "group")] if subject.groups else []),
    ]
    if subject.dated:
        covered = subject.calendar["covered"] if subject.calendar else []
        # A week's or a year's label is only its first day.
        ends = [date.fromisoformat(end) for span in covered for end in span]
        sizes.append(f"{day(min(ends or subject.dates))} to {day(max(ends or subject.dates))}")
    return " \N{MIDDLE DOT} ".join(sizes)


def findings(subject: Subject, days: list[Line]) -> Iterator[Finding]:
    told = subject.largest[: MOST_TOLD if subject.model.rank > MOST_TOLD + 1 else None]
    for k in told:
        when = f" ({nickname(subject, k)})" if nickname(subject, k) else ""
        headline = f"{subject.name(k)}{when} is {percent(subject.shares[k])} of the total."
        yield Finding(headline, describe(subject, k), k)
    if others := subject.largest[len(told) :]:
        rest = percent(subject.shares[others].sum())
        yield Finding(f"The remaining {rest}", f"is in {counted(len(others), subject.noun)}.")
    if days and subject.dated:
        yield from describe_shifts(subject)
        yield _unusual(subject, [line for line in days if not is_shift(line)])
    if not subject.model.metrics["converged"]:
        yield Finding(
            "The fit had not settled",
            f"when it stopped after {counted(subject.model.metrics['iterations'], 'iteration')}, "
            "so a higher max_iter may change these results.",
        )


def nickname(subject: Subject, k: int) -> str:
    """Say when a daily pattern that has no name yet happens: "weekday mornings"."""
    if subject.segments or not subject.by_clock or subject.model.names[k] != str(k):
        return ""
    hours = (int(label.partition(":")[0]) for label in _peaks(subject, k))
    starts = (max(start for start in PARTS_OF_DAY if start <= hour) for hour in hours)
    parts = " and ".join(dict.fromkeys(PARTS_OF_DAY[start] for start in starts))
    leaning = _leaning(subject, k)
    return f"{leaning.days} {parts}" if parts and leaning and leaning.ratio >= 2 else parts


def describe(subject: Subject, k: int) -> str:
    """Say what sets one component apart."""
    component = subject.components[k]
    if not component.peak_rows:
        return "It explains nothing."
    if not subject.segments:
        return " ".join(filter(None, (_when(subject, k), _where(subject, component.regions))))
    largest = list(dict.fromkeys(entry.name for entry in component.columns.by_weight))[:3]
    if subject.profiles:
        return _profile(subject.profiles[k], largest)
    marked = dict.fromkeys(entry.name for entry in _marked(component.columns))
    telling = [name for name in marked if name not in largest][:3]
    apart = f", and set apart by {listed(telling)}" if telling else ""
    groups = _marked(component.groups)
    typical = f" It is most typical of group {groups[0].name}." if groups else ""
    return f"It is led by {listed(largest)}{apart}.{typical}"


def _profile(segment: Segment, largest: list[str]) -> str:
    size = f"It has {counted(segment.members, 'member')}"
    if not segment.signature:
        return f"{size}. No item sets it apart, and it is led by {listed(largest)}."
    items = [f"{item.name} ({counted(item.buyers, 'buyer')})" for item in segment.signature[:3]]
    typical = f" It is most typical of group {segment.groups[0].group}." if segment.groups else ""
    return f"{size}, set apart by {listed(items)}.{typical}"


def _when(subject: Subject, k: int) -> str:
    clauses = []
    if peaks := [subject.row_name(label) for label in _peaks(subject, k)]:
        at = "at" if subject.by_clock else "on" if subject.timed else "in row"
        clauses.append(f"peaks {at} {listed(peaks)}")
    if leaning := _leaning(subject, k):
        days = "on weekdays" if leaning.days == "weekday" else "at weekends"
        if leaning.ratio < MARKED_RATIO:
            clauses.append("is about as strong at weekends as on weekdays")
        elif leaning.ratio > 10:
            clauses.append(f"happens almost only {days}")
        else:
            clauses.append(f"is {leaning.ratio:.1f} times as strong {days}")
    return f"It {', and '.join(clauses)}." if clauses else ""


def _where(subject: Subject, regions: Ranking | None) -> str:
    if not regions:
        return ""
    largest = subject.region_name(regions.by_weight[0].label)
    names = (subject.region_name(entry.label) for entry in _marked(regions)[:2])
    others = [name for name in names if name != largest]
    typical = f", and especially typical of {listed(others)}" if others else ""
    return f"It is largest in {largest}{typical}."


def _marked(ranking: Ranking | None) -> list[Entry]:
    return [entry for entry in ranking.by_lift if entry.lift >= MARKED_RATIO] if ranking else []


def _peaks(subject: Subject, k: int) -> list[str]:
    """Give the row of a curve's peak and, around the clock, that of a clear second one."""
    curve, labels = subject.rows.values[:, k], subject.rows.labels
    if np.ptp(curve) == 0:
        return []
    first = int(curve.argmax())
    hour = max(1, len(curve) // 24)
    # Over a whole hour, so that one empty slot does not split a peak in two.
    onwards = np.roll(uniform_filter1d(curve, hour, mode="wrap"), -first)
    valleys = np.minimum.accumulate(onwards), np.minimum.accumulate(onwards[::-1])[::-1]
    rises = onwards - np.maximum(*valleys)
    if not subject.by_clock or rises.max() < SECOND_PEAK * onwards[0]:
        return [labels[first]]
    return [labels[at] for at in sorted((first, (first + int(rises.argmax())) % len(curve)))]


def _leaning(subject: Subject, k: int) -> Leaning | None:
    """Compare weekdays with weekends, once there are two weeks to tell by."""
    days = np.bincount(subject.weekdays, minlength=7)[:7]
    if subject.column_noun != "day" or days.min() < 2:
        return None
    means = np.bincount(subject.weekdays, subject.columns.values[:, k]) / days
    working, weekend = float(means[:5].mean()), float(means[5:].mean())
    weaker, stronger = sorted((working, weekend))
    return Leaning(
        "weekday" if working > weekend else "weekend", stronger / weaker if weaker else np.inf
    )


def is_shift(line: Line) -> bool:
    """Whether a line of `unusual_days` is the first day of a lasting shift."""
    return LASTING_SHIFT in (line["event"] or "").split("; ")


def name_day(subject: Subject, line: Line) -> str:
    """Give a line of `unusual_days` its date, and its holiday or event if it has one."""
    return subject.column_name(line["column"]) + (f" ({line['event']})" if line["event"] else "")


def describe_shifts(subject: Subject) -> Iterator[Finding]:
    """Tell the largest shifts in the level of the whole, in order of time."""
    alone = len(subject.model.regions) == 1
    shifts = [shift for shift in fitted_shifts(subject.model) if alone or shift.region is None]
    largest = sorted(shifts, key=lambda shift: -abs(np.log(shift.ratio)))[:SHIFTS_TOLD]
    for shift in sorted(largest, key=lambda shift: shift.day):
        first = day(np.datetime64(shift.day, "D").item())
        yield Finding(
            f"A lasting {'rise' if shift.ratio > 1 else 'fall'} began on {first}.",
            f"The weeks that followed were {change(shift.ratio, 1)} those before.",
        )


def _unusual(subject: Subject, days: list[Line]) -> Finding:
    noun = subject.column_noun
    odd = [line for line in days[:3] if line["score"] >= UNUSUAL_SCORE]
    first = odd[0] if odd else max(days, key=_departure)
    name, total = name_day(subject, first), first["total"]
    kind = f"{date.fromisoformat(first['column']):%A}" if noun == "day" else noun
    against = f"{change(total, first['typical'])} a typical {kind}'s"
    if not odd:
        detail = f"The total furthest from typical was that of {name}, {against}."
        if _departure(first) < ORDINARY_DEPARTURE:
            detail = f"Every {noun}'s total is within {ORDINARY_DEPARTURE:.0%} of a typical one."
        return Finding(f"No {noun} stands far out.", detail)
    detail = f"Its total of {number(total)} was {against}."
    if _departure(first) < ORDINARY_DEPARTURE:
        detail = f"Its total was ordinary for a {kind}, but was spread differently."
    if odd[1:]:
        detail += f" Next: {listed(name_day(subject, line) for line in odd[1:])}."
    return Finding(
        f"The most unusual {noun} {'began on' if noun == 'week' else 'was'} {name}.", detail
    )


def _departure(line: Line) -> float:
    return float(abs(line["total"] / line["typical"] - 1))
