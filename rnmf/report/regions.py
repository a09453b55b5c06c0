"""What a report says of single regions and of kinds of region."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup

from rnmf.answers.attribution import fill_from_fit
from rnmf.answers.components import TYPICAL_LIFT, mix
from rnmf.answers.region_types import RegionType
from rnmf.core.arrays import Floats
from rnmf.report.colors import INK, SOFT, component_tone, type_tone
from rnmf.report.curves import against_the_city
from rnmf.report.findings import Finding, Line
from rnmf.report.maps import Atlas
from rnmf.report.mixes import Part, parts
from rnmf.report.outlook import Outlook
from rnmf.report.page import render
from rnmf.report.subject import Subject
from rnmf.report.wording import capitalized, counted, listed, percent

MEMBERS_NAMED = 4
TYPES_TOLD = 4
CARD_BYTES = 2_000_000
"""The busiest regions get whole cards until these take so much, and the others short ones."""
MOST_CARDS = 5000
CARD_ALERTS = 3


class Kind(NamedTuple):
    name: str
    tone: str
    size: int
    share: float
    examples: list[int]
    """The positions of its busiest members."""
    parts: list[Part]
    curve: Markup | None


class Share(NamedTuple):
    name: str
    tone: str
    share: float
    lift: float


def describe_kinds(subject: Subject) -> list[Kind]:
    city, positions = subject.rows.values.sum(axis=1), subject.model.region_positions
    return [
        Kind(
            name := capitalized(each.name),
            tone := _tone(subject, each.type),
            len(each.members),
            each.share,
            [positions[member.label] for member in each.members[:MEMBERS_NAMED]],
            parts(subject, np.array(each.mix)),
            against_the_city(subject, np.array(each.curve), city, tone, name)
            if each.share and subject.has_curves
            else None,
        )
        for each in subject.types
    ]


def map_kinds(subject: Subject, atlas: Atlas) -> Markup:
    types = subject.types
    paints = [*((_tone(subject, each.type), 0.9) for each in types), (SOFT, 0.5)]
    description = "A map of the kinds of region"
    return atlas.draw(
        description,
        paints,
        np.where(subject.quiet, len(types), subject.type_of),
        subject.sizes,
        lambda at: types[subject.type_of[at]].name,
    )


def tell_kinds(subject: Subject) -> Iterator[Finding]:
    if len(types := [each for each in subject.types if each.share]) < 2:
        return
    told = [
        f"{subject.quote(each.name)} ({_tell_members(subject, each)})"
        for each in types[: TYPES_TOLD if len(types) > TYPES_TOLD + 1 else None]
    ]
    rest = [f"{len(types) - len(told)} smaller kinds"] * (len(types) > len(told))
    yield Finding(f"There are {len(types)} kinds of region:", f"{listed([*told, *rest])}.")


def _tell_members(subject: Subject, kind: RegionType) -> str:
    busiest, count = subject.region_name(kind.members[0].label), len(kind.members)
    return f"{count:,}, such as {busiest}" if count > 1 else f"only {busiest}"


class Region:
    """One region, as its card and its page show it."""

    def __init__(self, subject: Subject, at: int) -> None:
        self.subject, self.at = subject, at
        self.label, self.name = subject.model.regions[at], subject.region_names[at]
        self.total, self.type = float(subject.sizes[at]), subject.types[subject.type_of[at]]
        self.tone = _tone(subject, self.type.type)

    @property
    def standing(self) -> str:
        subject = self.subject
        place, share = subject.places[self.at] + 1, self.total / (subject.total_counted or 1)
        among = counted(len(subject.sizes), "region")
        return f"{percent(share)} of all, and number {place:,} of {among}"

    @property
    def has_gaps(self) -> bool:
        data = self.subject.model.data
        return bool(data and data.tallies.missing[self.at])

    @cached_property
    def shares(self) -> list[Share]:
        subject = self.subject
        own, city = mix(subject.regions.values[self.at]), subject.city_mix
        return [
            Share(subject.name(k), component_tone(k), own[k], own[k] / city[k])
            for k in subject.drawn
            if self.total and city[k]
        ]

    @property
    def character(self) -> str:
        """Say in which pattern it differs most from the city."""
        if not self.total:
            return "It has no counts."
        if self.subject.model.rank == 1:
            return ""
        if self.subject.quiet[self.at]:
            return "It is too quiet for its mix of patterns to be told."
        most = max(
            self.shares, key=lambda part: part.share * (1 - part.lift**-0.5 if part.lift else 0)
        )
        if most.lift < TYPICAL_LIFT:
            return "Its mix of patterns is like that of all regions together."
        return (
            f"{self.subject.quote(most.name)} is {percent(most.share)} of its total, against "
            f"{percent(most.share / most.lift)} over all regions."
        )

    @cached_property
    def cells(self) -> Floats:
        """Its counts, rows x columns. The fit stands in for gaps, or for data that is not there."""
        return fill_from_fit(self.subject.model, self.label)[0]

    def curve(self) -> Markup | None:
        subject = self.subject
        if not (self.total and subject.has_curves and subject.timed):
            return None
        city = subject.rows.values.sum(axis=1)
        return against_the_city(subject, self.cells.sum(axis=1), city, INK, self.name)


def write_cards(subject: Subject, outlook: Outlook) -> tuple[list[int], Markup]:
    """Give the regions that have a card, in the order of their names, and the cards."""
    chosen, cards, room = subject.busiest[:MOST_CARDS].tolist(), [], CARD_BYTES
    alerts = outlook.alerts.partition_by("region", as_dict=True) if outlook.has_alerts else {}
    ahead = _sum_weeks(outlook) if outlook.has_forecast else {}
    for at in chosen:
        region = Region(subject, at)
        own = alerts.get((region.label,))
        cards.append(
            render(
                "card.html",
                subject=subject,
                region=region,
                whole=room > 0,
                alerts=outlook.describe(own.head(CARD_ALERTS))
                if own is not None and room > 0
                else [],
                alert_count=0 if own is None else len(own),
                ahead=ahead.get(region.label),
            )
        )
        room -= len(cards[-1])
    return sorted(chosen, key=lambda at: subject.sort_key(at)), Markup().join(cards)


def _sum_weeks(outlook: Outlook) -> dict[str, Line]:
    days = outlook.forecast("day").drop_nulls("expected")
    totals = days.group_by("region").agg(pl.col("expected").sum(), last=pl.col("column").max())
    return {line["region"]: line for line in totals.iter_rows(named=True)}


def _tone(subject: Subject, position: int) -> str:
    return type_tone(position) if subject.types[position].share else SOFT
