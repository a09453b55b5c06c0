"""Tables of how each region's or group's total divides among the components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnmf.answers.components import NEGLIGIBLE, mix
from rnmf.answers.shoppers import group_amounts
from rnmf.core.arrays import Floats
from rnmf.evaluation.ranking import highest_cells
from rnmf.report.colors import COMPONENT_COLORS, SOFT, component_tone
from rnmf.report.subject import Subject

MOST_LINES = 12
MOST_GROUPS = 100
GROUP_ITEMS = 3


class Part(NamedTuple):
    name: str
    tone: str
    share: float


class Mix(NamedTuple):
    name: str
    total: float
    parts: list[Part]
    items: Sequence[str] = ()
    """What a group buys most."""
    favourites: Sequence[str] = ()
    """What it buys most beyond its share, by the taste of all groups together."""


def colored(subject: Subject) -> list[int]:
    """Give the components that a stack can tell apart: the largest of each colour."""
    largest_of = {k % len(COMPONENT_COLORS): k for k in reversed(subject.largest)}
    return sorted(largest_of.values())


def parts(subject: Subject, amounts: Floats) -> list[Part]:
    shares, shown = mix(amounts), colored(subject)
    named = [Part(subject.name(k), component_tone(k), shares[k]) for k in shown]
    others = np.delete(shares, shown)
    return [*named, Part("Others", SOFT, others.sum())] if len(others) else named


def region_mixes(subject: Subject) -> dict[int, list[Part]]:
    """Give the busiest regions' mixes, by position."""
    busiest = subject.busiest[:MOST_LINES].tolist()
    return {at: parts(subject, subject.regions.values[at]) for at in busiest}


def group_mixes(subject: Subject) -> list[Mix]:
    """Give the largest groups, in their own order, each with its top items."""
    if not subject.groups:
        return []
    labels, values, items = subject.groups.labels, subject.groups.values, subject.columns
    shown = np.sort(np.argsort(-values.sum(axis=1), kind="stable")[:MOST_GROUPS])
    if subject.model.shop:
        shares = mix(group_amounts(subject.model, shown))
    else:
        shares = mix(values[shown]) @ mix(items.values.T)
    usual = mix(values[shown].sum(axis=1) @ shares)

    def names(weights: Floats) -> list[list[str]]:
        positions, scores = highest_cells(weights, min(GROUP_ITEMS, len(items.labels)))
        return [
            [subject.column_name(items.labels[item]) for item in top[score > NEGLIGIBLE]]
            for top, score in zip(positions, scores, strict=True)
        ]

    lists = zip(shown, names(shares), names(shares - usual), strict=True)
    return [
        Mix(labels[at], values[at].sum(), parts(subject, values[at]), most, beyond)
        for at, most, beyond in lists
    ]
