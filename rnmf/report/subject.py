"""What a model is about, which decides a report's words and charts."""

from collections import Counter
from collections.abc import Mapping
from datetime import date
from functools import cached_property

import numpy as np

from rnmf.answers.components import Component, default_names, region_amounts, totals
from rnmf.answers.documents import Segment
from rnmf.core.arrays import Integers
from rnmf.core.calendar import UNDATED, parse_clock, weekdays
from rnmf.core.factorization import Factor
from rnmf.core.kind import Kind
from rnmf.core.labels import Labels
from rnmf.fitting.model import Model
from rnmf.inputs import Graph
from rnmf.params import METHODS
from rnmf.report import wording

MOST_DRAWN = 20
"""The largest components get charts of their own. Any others are only listed."""
TOP = 8


class Subject:
    """Either patterns, which are curves along the rows, or segments of members and items."""

    def __init__(self, model: Model, graph: Graph | None) -> None:
        self.model = model
        graph = None if METHODS[model.method].graph_over == "columns" else graph or model.graph
        self.graph = graph and graph.spelled_like(model.regions)[0]
        self.fitted_regions, self.rows, self.columns = summed = totals(model)
        self.regions = region_amounts(model)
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
        self.segments = bool(METHODS[model.method].inputs) or model.kind is Kind.MEMBERS_BY_ITEMS
        self.noun = "segment" if self.segments else "pattern"
        self.row_noun = "member" if self.segments else "time slot" if self.timed else "row"
        self.column_noun = "item" if self.segments else self._period() if self.dated else "column"

    def _period(self) -> str:
        daily = len(set(self.weekdays.tolist())) > 1 or len(self.weekdays) == 1
        return self.calendar["period"] if self.calendar else "day" if daily else "week"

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
        return np.argsort(-self.regions.values.sum(axis=1), kind="stable")

    @cached_property
    def _region_names(self) -> Mapping[str, str]:
        on_the_map = self.graph.about.get("names") if self.graph else None
        return {**(on_the_map or {}), **self.model.display_names("region")}

    def region_name(self, label: str) -> str:
        """A bare number would read as an amount, so it says what it numbers: "stop 1568"."""
        kind, *joined = self.recipe.get("region") or ["region"]
        plain = kind.isalpha() and kind.islower() and not joined
        bare = f"{kind if plain else 'region'} {label}" if label.isdigit() else label
        return self._region_names.get(label) or bare

    def row_name(self, label: str) -> str:
        return self.model.display_names("row").get(label, label)

    def column_name(self, label: str) -> str:
        if self.dated:
            first = date.fromisoformat(label)
            return str(first.year) if self.column_noun == "year" else wording.day(first)
        name = self.model.display_names("column").get(label, label)
        return f"{name} ({label})" if self._column_name_counts[name] > 1 else name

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
