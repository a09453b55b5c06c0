"""What a model found, in sentences."""

from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from rnmf.answers.components import Entry, Ranking
from rnmf.answers.documents import Segment
from rnmf.answers.naming import find_peaks, mean_by_weekday
from rnmf.answers.typical_days import fitted_shifts
from rnmf.answers.unusual import LASTING_SHIFT, UNUSUAL_SCORE
from rnmf.core.arrays import Floats
from rnmf.evaluation.stability import SHAKY
from rnmf.report.subject import Subject
from rnmf.report.wording import change, counted, day, listed, number, percent

MOST_TOLD = 5
MARKED_RATIO = 1.25
"""A ratio under this is not worth a remark."""
SHIFTS_TOLD = 3
PLATEAU_HEIGHT, PLATEAU_LENGTH = 0.7, 1 / 3
ORDINARY_DEPARTURE = 0.1
LEANINGS = {
    "on weekdays": [0, 1, 2, 3, 4],
    "at weekends": [5, 6],
    "on Fridays and Saturdays": [4, 5],
}
_DAY_NAMES = {f"{each:%a}": f"{each:%A}s" for each in map(date.fromordinal, range(1, 8))}

Line = dict[str, Any]


class Finding(NamedTuple):
    headline: str
    detail: str
    component: int | None = None


class Leaning(NamedTuple):
    days: str
    """When a pattern is stronger: one of `LEANINGS`."""
    ratio: float


def scope(subject: Subject) -> str:
    """Give the data's size and dates."""
    tells_rows = subject.has_curves or not subject.dated
    sizes = [
        *([counted(len(subject.regions.labels), "region")] if subject.has_regions else []),
        *([counted(len(subject.rows.labels), subject.row_noun)] if tells_rows else []),
        counted(len(subject.columns.labels), subject.column_noun),
        *([counted(len(subject.groups.labels), "group")] if subject.groups else []),
    ]
    if subject.dated:
        covered = subject.calendar["covered"] if subject.calendar else []
        # A week's or a year's label is only its first day.
        ends = [date.fromisoformat(end) for span in covered for end in span]
        sizes.append(f"{day(min(ends or subject.dates))} to {day(max(ends or subject.dates))}")
    return " \N{MIDDLE DOT} ".join(sizes)


def tell_components(subject: Subject) -> Iterator[Finding]:
    told = subject.largest[: MOST_TOLD if subject.model.rank > MOST_TOLD + 1 else None]
    leaders = subject.regions.values.argmax(axis=0)
    for k in told:
        when = f" ({nickname(subject, k)})" if nickname(subject, k) else ""
        name, share = subject.name(k), percent(subject.shares[k])
        if subject.model.names[k] == subject.default_names[k] != str(k):
            name = subject.quote(name)
        size = f"{share} of the total" if subject.model.rank > 1 else f"the only {subject.noun}"
        # The busiest region often leads every pattern, which is worth saying once.
        said = k != told[0] and leaders[k] == leaders[told[0]] == subject.busiest[0]
        yield Finding(f"{name}{when} is {size}.", describe(subject, k, with_largest=not said), k)
    if others := subject.largest[len(told) :]:
        rest = percent(subject.shares[others].sum())
        which = counted(len(others), subject.noun)
        if len(others) <= MOST_TOLD and subject.timed:
            which = listed(subject.quote(subject.name(k)) for k in others)
        yield Finding(f"The remaining {rest}", f"is in {which}.")
    stability = subject.model.metrics.get("stability") or []
    if shaky := [subject.name(k) for k, cosine in enumerate(stability) if cosine < SHAKY]:
        which = listed(shaky) if len(shaky) <= MOST_TOLD else counted(len(shaky), subject.noun)
        yield Finding(f"Read {which} with care.", "Fits of resampled data disagree there.")


def tell_days(subject: Subject, days: list[Line]) -> Iterator[Finding]:
    if days and subject.dated:
        yield from describe_shifts(subject)
        yield _unusual(subject, [line for line in days if not is_shift(line)])


def nickname(subject: Subject, k: int) -> str:
    """Say when a pattern happens, for a model that was stored with numbers: "weekday mornings"."""
    unnamed = not subject.segments and subject.model.names[k] == str(k)
    return subject.default_names[k] if unnamed and subject.default_names[k] != str(k) else ""


def describe(subject: Subject, k: int, with_largest: bool = True) -> str:
    """Say what sets one component apart."""
    component = subject.components[k]
    if not component.peak_rows:
        return "It explains nothing."
    if not subject.segments:
        return " ".join(filter(None, (_when(subject, k), _where(subject, k, with_largest))))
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
    first_of_name = {item.name: item for item in reversed(segment.signature)}
    distinct = [item for item in segment.signature if first_of_name[item.name] is item][:3]
    items = [f"{item.name} ({counted(item.buyers, 'buyer')})" for item in distinct]
    typical = f" It is most typical of group {segment.groups[0].group}." if segment.groups else ""
    return f"{size}, set apart by {listed(items)}.{typical}"


def _when(subject: Subject, k: int) -> str:
    clauses = []
    curve, labels = subject.rows.values[:, k], subject.rows.labels
    if subject.by_clock and (plateau := _find_plateau(curve)):
        clauses.append(f"runs from {labels[plateau[0]]} to {labels[plateau[1]]}")
    elif peaks := [subject.row_name(labels[row]) for row in find_peaks(curve, subject.by_clock)]:
        at = "at" if subject.by_clock else "on" if subject.timed else "in row"
        clauses.append(f"peaks {at} {listed(_DAY_NAMES.get(peak, peak) for peak in peaks)}")
    if leaning := _leaning(subject, k):
        if leaning.ratio < MARKED_RATIO:
            clauses.append("is about as strong at weekends as on weekdays")
        elif leaning.ratio > 10:
            clauses.append(f"happens almost only {leaning.days}")
        else:
            clauses.append(f"is {leaning.ratio:.1f} times as strong {leaning.days}")
    return f"It {', and '.join(clauses)}." if clauses else ""


def _find_plateau(curve: Floats) -> tuple[int, int] | None:
    """Give the first and last rows of a long stretch near the top, in which no peak stands out."""
    high = curve >= PLATEAU_HEIGHT * curve.max()
    starts, ends = (np.flatnonzero(high & ~np.roll(high, step)) for step in (1, -1))
    return (
        (int(starts[0]), int(ends[0]))
        if len(starts) == 1 and high.mean() >= PLATEAU_LENGTH
        else None
    )


def _where(subject: Subject, k: int, with_largest: bool) -> str:
    if not (regions := subject.components[k].regions):
        return ""
    largest = subject.region_name(regions.by_weight[0].label)
    names = (subject.region_name(entry.label) for entry in _marked(regions)[:2])
    others = [name for name in names if name != largest]
    if not with_largest:
        return f"It is especially typical of {listed(others)}." if others else ""
    typical = f", and especially typical of {listed(others)}" if others else ""
    return f"It is largest in {largest}{typical}."


def _marked(ranking: Ranking | None) -> list[Entry]:
    return [entry for entry in ranking.by_lift if entry.lift >= MARKED_RATIO] if ranking else []


def _leaning(subject: Subject, k: int) -> Leaning | None:
    """Find the days on which it stands out most, once there are two weeks to tell by."""
    means = mean_by_weekday(subject.columns, k)
    if subject.column_noun != "day" or means is None:
        return None
    leanings = []
    for name, days in LEANINGS.items():
        within, outside = float(means[days].mean()), float(np.delete(means, days).mean())
        leanings.append(Leaning(name, within / outside if outside else np.inf))
    return max(leanings, key=lambda each: each.ratio)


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
