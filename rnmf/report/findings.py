"""What a model found, in sentences."""

from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from rnmf.answers.components import Entry
from rnmf.report.subject import Subject
from rnmf.report.wording import change, counted, day, listed, number, percent

MOST_TOLD = 5
MARKED_RATIO = 1.25
"""A ratio under this is not worth a remark."""
UNUSUAL_SCORE = 3
"""A day stands out once it is this many times further from typical than the median day."""

Line = dict[str, Any]


class Finding(NamedTuple):
    headline: str
    detail: str
    component: int | None = None


def scope(subject: Subject) -> str:
    """Give the data's size and dates."""
    sizes = [
        *([counted(len(subject.regions.labels), "region")] if subject.has_regions else []),
        counted(len(subject.rows.labels), subject.row_noun),
        counted(len(subject.columns.labels), subject.column_noun),
        *([counted(len(subject.groups.labels), "group")] if subject.groups else []),
    ]
    dates = [f"{day(min(subject.dates))} to {day(max(subject.dates))}"] if subject.dated else []
    return " \N{MIDDLE DOT} ".join([*sizes, *dates])


def findings(subject: Subject, days: list[Line]) -> Iterator[Finding]:
    for k in subject.largest[:MOST_TOLD]:
        if k in subject.drawn:
            headline = f"{subject.name(k)} is {percent(subject.shares[k])} of the total."
            yield Finding(headline, describe(subject, k), k)
    if others := subject.largest[MOST_TOLD:]:
        rest = percent(subject.shares[others].sum())
        yield Finding(f"The remaining {rest}", f"is in {counted(len(others), subject.noun)}.")
    if days and subject.dated:
        yield _unusual(subject, days)
    if not subject.model.metrics["converged"]:
        yield Finding(
            "The fit had not settled",
            f"when it stopped after {counted(subject.model.metrics['iterations'], 'iteration')}, "
            "so a higher max_iter may change these results.",
        )


def describe(subject: Subject, k: int) -> str:
    """Say what sets one component apart."""
    component = subject.components[k]
    if not component.peak_rows:
        return "It explains nothing."
    if subject.segments:
        items = listed(entry.name for entry in component.columns.by_weight[:3])
        marked = _marked(component.groups.by_lift) if component.groups else []
        groups = [f"It is most typical of group {marked[0].name}."] if marked else []
        return " ".join([f"Its largest items are {items}.", *groups])
    peak = component.peak_rows[0].name
    when = f"It peaks at {peak if subject.timed else f'row {peak}'}{_week(subject, k)}."
    if not component.regions:
        return when
    largest = subject.region_name(component.regions.by_weight[0].label)
    marked = [subject.region_name(entry.label) for entry in _marked(component.regions.by_lift)[:2]]
    typical = f", and most typical of {listed(marked)}" if marked not in ([], [largest]) else ""
    return f"{when} It is largest in {largest}{typical}."


def _marked(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.lift >= MARKED_RATIO]


def _week(subject: Subject, k: int) -> str:
    """Say which days of the week carry a pattern, once there are two weeks to tell by."""
    days = np.bincount(subject.weekdays, minlength=7)[:7]
    if subject.column_noun != "day" or days.min() < 2:
        return ""
    means = np.bincount(subject.weekdays, subject.columns.values[:, k]) / days
    working, weekend = means[:5].mean(), means[5:].mean()
    stronger, weaker = max(working, weekend), min(working, weekend)
    if stronger < MARKED_RATIO * weaker:
        return ", on weekdays and weekends alike"
    which = "on weekdays" if working > weekend else "at weekends"
    if stronger > 10 * weaker:
        return f", almost only {which}"
    return f" and is {stronger / weaker:.1f} times as strong {which}"


def _unusual(subject: Subject, days: list[Line]) -> Finding:
    noun = subject.column_noun
    odd = [line for line in days[:3] if line["score"] >= UNUSUAL_SCORE]
    if not odd:
        return Finding(f"No {noun} stands out.", f"Each is close to a typical {noun}.")
    first, *others = odd
    kind = f"{date.fromisoformat(first['column']):%A}" if noun == "day" else noun
    total, typical = first["total"], first["typical"]
    detail = f"Its total of {number(total)} was {change(total, typical)} a typical {kind}'s."
    if max(total, typical) < 1.1 * min(total, typical):
        detail = f"Its total was ordinary for a {kind}, but fell at other times or places."
    if others:
        detail += f" Next: {listed(subject.column_name(line['column']) for line in others)}."
    return Finding(f"The most unusual {noun} was {subject.column_name(first['column'])}.", detail)
