"""What a model is about, which decides a report's words and charts."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from rnmf.answers.components import Component, default_names, is_quiet, mix, region_amounts, totals
from rnmf.answers.documents import Segment
from rnmf.answers.history import Layout, day_numbers
from rnmf.answers.region_table import name_regions, place_in_types, region_map
from rnmf.answers.region_types import RegionType
from rnmf.core.arrays import Floats, Integers
from rnmf.core.calendar import UNDATED, parse_clock, weekdays
from rnmf.core.factorization import Factor
from rnmf.core.labels import Labels
from rnmf.fitting.model import Model
from rnmf.inputs import Graph
from rnmf.report import wording
from rnmf.report.ticks import Tick, label_ticks

MOST_DRAWN = 20
"""The largest components get charts of their own. Any others are only listed."""
TOP = 8


class Subject:
    """Either patterns, which are curves along the rows, or segments of members and items."""

    def __init__(
        self, model: Model, graph: Graph | None = None, *, types: list[RegionType] | None = None
    ) -> None:
        """`types` are the model's kinds of region, if the caller has them already."""
        self.model, self._types = model, types
        self._mapped = replace(model, graph=graph) if graph else model
        self.graph = region_map(self._mapped)
        self.fitted_regions, self.rows, self.columns = summed = totals(model)
        self.regions = region_amounts(model)
        self.sizes: Floats = self.regions.values.sum(axis=1)
        self.total_counted = float(self.sizes.sum())
        self.city_mix = mix(self.regions.values.sum(axis=0))
        self.quiet = is_quiet(self.sizes)
        self.shares = summed.shares
        self.total = float(self.fitted_regions.values.sum())
        self.largest: list[int] = np.argsort(-self.shares, kind="stable").tolist()
        self.drawn = sorted(k for k in self.largest[:MOST_DRAWN] if self.shares[k] > 0)
        self.recipe = model.about.get("recipe") or {}
        self.calendar = model.calendar
        self.weekdays = weekdays(self.columns.labels)
        self.dated = bool((self.weekdays != UNDATED).all())
        self.by_clock = all(parse_clock(row) is not None for row in model.rows)
        self.timed = self.by_clock or bool(self.calendar)
        self.segments = model.rows_are_members
        self.noun = "segment" if self.segments else "pattern"
        self.row_noun = "member" if self.segments else "time slot" if self.timed else "row"
        self.column_noun = "item" if self.segments else self._period() if self.dated else "column"

    def _period(self) -> str:
        """Weekly or monthly totals are often read as days, with nothing in between."""
        period = self.calendar["period"] if self.calendar else "day"
        if period != "day" or len(self.days) == 1:
            return period
        if len(set(self.weekdays.tolist())) == 1:
            return "week"
        return "month" if all(each.day == 1 for each in self.dates) else "day"

    @property
    def has_curves(self) -> bool:
        """Daily or weekly totals have one row, and so no shape within a column."""
        return len(self.model.rows) > 1

    @property
    def has_regions(self) -> bool:
        return len(self.model.regions) > 1

    @property
    def shares_one_basis(self) -> bool:
        first, *others = self.model.basis.values()
        return all(basis is first for basis in others)

    @property
    def measure(self) -> str:
        """What was counted: the name of the value column, where the data had one."""
        return str(self.recipe.get("value") or "count")

    @cached_property
    def components(self) -> list[Component]:
        return self.model.components(TOP)

    @cached_property
    def default_names(self) -> Labels:
        return default_names(self.model)

    @cached_property
    def dates(self) -> list[date]:
        """Each column's date. Only a dated model has them."""
        return [date.fromisoformat(label) for label in self.columns.labels]

    @cached_property
    def days(self) -> Integers:
        """The same, counted from 1 January 1970."""
        return day_numbers(self.columns.labels)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.model, "a chart over time")

    @cached_property
    def row_ticks(self) -> list[Tick]:
        return label_ticks(self.rows.labels, self.row_name)

    @cached_property
    def types(self) -> list[RegionType]:
        return self._types or self.model.region_types()

    @cached_property
    def type_of(self) -> Integers:
        return place_in_types(self.model, self.types)

    @cached_property
    def groups(self) -> Factor | None:
        """Each group's fitted total by component."""
        return self.model.group_totals

    @cached_property
    def profiles(self) -> list[Segment]:
        """Each segment's members and signature items, where the model has counted them."""
        return self.model.segments(TOP) if self.model.shop else []

    @cached_property
    def busiest(self) -> Integers:
        """The regions' positions, by falling total."""
        return np.argsort(-self.sizes, kind="stable")

    @cached_property
    def places(self) -> Integers:
        """Each region's place in `busiest`."""
        return np.argsort(self.busiest)

    @cached_property
    def region_names(self) -> list[str]:
        return [self.region_name(label) for label in self.model.regions]

    def sort_key(self, region: int) -> str:
        """Order regions by name, with "stop 9" before "stop 10"."""
        return re.sub(
            "[0-9]+", lambda digits: digits[0].zfill(12), self.region_names[region].casefold()
        )

    @cached_property
    def _region_names(self) -> Mapping[str, str]:
        """Places that share a name are told apart by their labels."""
        names = name_regions(self._mapped)
        uses = Counter(names.get(label) for label in self.model.regions)
        return {key: f"{name} ({key})" if uses[name] > 1 else name for key, name in names.items()}

    def region_name(self, label: str) -> str:
        """A bare number would read as an amount, so it says what it numbers: "stop 1568"."""
        kind, *joined = self.recipe.get("region") or ["region"]
        plain = kind.isalpha() and kind.islower() and not joined
        bare = f"{kind if plain else 'region'} {label}" if label.isdigit() else label
        return self._region_names.get(label) or bare

    def member_name(self, label: str) -> str:
        return self.model.display_names("row").get(label) or f"Member {label}"

    def row_name(self, label: str) -> str:
        return self.model.display_names("row").get(label, label)

    def column_name(self, label: str) -> str:
        if self.dated:
            first = date.fromisoformat(label)
            if self.column_noun == "month":
                return f"{first:%B} {first.year}"
            return str(first.year) if self.column_noun == "year" else wording.day(first)
        name = self.model.display_names("column").get(label, label)
        return f"{name} ({label})" if self._column_name_counts[name] > 1 else name

    def name_span(self, span: Mapping[str, Any]) -> str:
        """Say when an alert or a gap was. Weekly and monthly totals have no days to name."""
        if self.has_curves or self.column_noun == "day" or span.get("kind") == "shift":
            return wording.spell_span(span, self.has_curves)
        return self.name_columns(span["column"], span["last_column"])

    def name_columns(self, first: str, last: str) -> str:
        names = " to ".join(map(self.column_name, dict.fromkeys((first, last))))
        if self.column_noun == "week":
            return f"week of {names}" if first == last else f"weeks of {names}"
        return names

    @cached_property
    def _column_name_counts(self) -> Counter[str]:
        """Many products may go by one name, and then the label tells them apart."""
        return Counter(self.model.display_names("column").values())

    def name(self, component: int) -> str:
        """Give a component's name. The user's own is never changed, even in its capitals."""
        given = self.model.names[component]
        if given == str(component):
            return f"{self.noun.title()} {given}"
        return wording.capitalized(given) if given == self.default_names[component] else given

    @staticmethod
    def quote(name: str) -> str:
        return f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"
