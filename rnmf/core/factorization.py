"""Fitted factors with their labels, how they were found and how good they are."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self

import numpy as np

from rnmf.core.about import About
from rnmf.core.arrays import Arrays, Floats, Integers, Matrix
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.graph import GraphRecord
from rnmf.core.kind import Kind, Labelled
from rnmf.core.labels import ByLabel, Labels, as_label, examples, numbered
from rnmf.core.matrices import Absent
from rnmf.core.shop import Shop
from rnmf.core.spelling import describe_matches, match_spellings, respell, spell_like

Axis = Literal["rows", "columns"]


@dataclass(frozen=True)
class Factor:
    """A further labelled result, with one row of `values` for each label."""

    labels: Labels
    values: Floats


@dataclass(eq=False)
class Factorization(Labelled):
    """Region i's matrix is about `basis[i] @ weights[i]`.

    Basis columns sum to 1, so weights are in the data's units. Components are ordered by their
    share of the total, in the same order in every region. The public `Model` adds the questions
    that can be put to these factors.
    """

    method: str
    params: Mapping[str, Any]
    """Every setting, with defaults and "auto" resolved."""
    rows: Labels = field(repr=False)
    columns: ByLabel[Labels] = field(repr=False)
    basis: ByLabel[Floats] = field(repr=False)
    """Rows x rank for each region. Where a method has one basis, all regions share the array."""
    weights: ByLabel[Floats] = field(repr=False)
    """Rank x columns for each region."""
    metrics: Mapping[str, Any] = field(repr=False)
    trace: Mapping[str, list[Any]] = field(repr=False)
    """`iteration`, `objective`, `data_loss`, `penalty` and `accepted`, each by iteration."""
    factors: Mapping[str, Factor] = field(default_factory=dict, repr=False)
    """What only some methods find, such as the `groups` and `c` of `mixed`."""
    warnings: tuple[str, ...] = field(default=(), repr=False)
    about: About = field(default_factory=About, repr=False)
    """The dataset's `about`, so that new lines can be read by the same recipe."""
    data: DatasetRecord | None = field(default=None, repr=False)
    """What it was fitted to, where that is at hand."""
    graph: GraphRecord | None = field(default=None, repr=False)
    """As it was given, so it may have nodes that the data lacks, and lack some regions."""
    names: Labels = field(default=(), repr=False)
    """One for each component. They say when it happens, or are "0", "1", ... if unknown."""
    inputs: Mapping[str, DatasetRecord] = field(default_factory=dict, repr=False)
    """The further datasets of the fit, such as `membership`, where they are at hand."""
    baselines: dict[str, Floats] = field(default_factory=dict, repr=False)
    """What new data is scored against, kept once it has been worked out."""
    absent: Absent = field(default="zero", repr=False)
    """What a cell that a sparse matrix does not store means. It follows `data`."""
    estimates: Arrays = field(default_factory=dict, repr=False)
    """Every cell's expected value, kept once it has been worked out from `data`. Never saved."""
    id: str | None = field(default=None, repr=False)
    """What the server that it came from knows it by."""
    shop: Shop | None = field(default=None, repr=False)
    """What `mixed` ranks offers by. Without it they are ranked by the factors alone."""

    def __post_init__(self) -> None:
        self.names = self.names or numbered(self.rank)
        self.absent = self.data.absent if self.data else self.absent

    @cached_property
    def regions(self) -> Labels:
        return tuple(self.basis)

    def column_sets(self) -> Iterable[Labels]:
        return self.columns.values()

    @property
    def rank(self) -> int:
        return int(self.params["rank"])

    @property
    def history(self) -> list[float]:
        """The objective after each iteration."""
        return self.trace["objective"]

    @property
    def fits_members(self) -> bool:
        """Whether the method itself took the rows for members, whatever their labels."""
        return self.shop is not None or "groups" in self.factors or "attributes" in self.factors

    @property
    def rows_are_members(self) -> bool:
        """Whether the method or the labels make its rows members, and its components segments."""
        return self.fits_members or self.kind is Kind.MEMBERS_BY_ITEMS

    @property
    def group_totals(self) -> Factor | None:
        """Groups x rank, in the data's units, with the members' purchases where those are known."""
        if not (groups := self.factors.get("shoppers") or self.factors.get("groups")):
            return None
        sizes = self.weights[self.regions[0]].sum(axis=1, dtype=np.float64)
        return Factor(groups.labels, groups.values * sizes)

    def reconstruct(self, region: object = None) -> Floats:
        """Give the product of a region's factors, rows x columns."""
        label = self.region_label(region)
        return self.basis[label] @ self.weights[label]

    def region_label(self, region: object = None) -> str:
        """Check a region's label. A model of one matrix needs none."""
        if region is None and len(self.basis) == 1:
            return self.regions[0]
        if region is not None and region not in self.basis:
            (region,) = spell_like((as_label(region),), self.regions)
        if region is None or region not in self.basis:
            found = "name a region" if region is None else f"no region {as_label(region)!r}"
            raise InputError(f"{found}; the model has {examples(self.regions)}", "region")
        return as_label(region)

    def spelled_like(self, data: DatasetRecord) -> tuple[Self, list[str]]:
        """Take on newer data's spellings, and give the warning that says so."""
        by_region = match_spellings(self.regions, data.regions)
        by_row = match_spellings(self.rows, data.rows)
        by_column = match_spellings(chain(*self.regions_by_columns), data.axis("columns"))
        if not (matches := by_region | by_row | by_column):
            return self, []
        regions = respell(self.regions, by_region)
        columns = {labels: respell(labels, by_column) for labels in self.regions_by_columns}
        model = replace(
            self,
            rows=respell(self.rows, by_row),
            columns=ByLabel(regions, map(columns.__getitem__, self.columns.values())),
            basis=ByLabel(regions, self.basis.values()),
            weights=ByLabel(regions, self.weights.values()),
            factors={
                name: Factor(respell(factor.labels, by_region), factor.values)
                if factor.labels == self.regions
                else factor
                for name, factor in self.factors.items()
            },
            data=None,
        )
        return model, describe_matches(matches, "The earlier model's labels")

    def chosen_regions(self, region: object = None) -> Labels:
        """Give the one region named, or else all."""
        return self.regions if region is None else (self.region_label(region),)

    def display_names(self, axis: str) -> Mapping[str, str]:
        """Give the names that a lookup table gave to "region", "row" or "column" labels."""
        return self.about.get("names", {}).get(axis) or {}

    def training(self, purpose: str) -> DatasetRecord:
        """Give the fitted data, or say that `purpose` needs it."""
        if self.data is None:
            message = f"{purpose} needs the data that the model was fitted to"
            raise InputError(f"{message}; use `model.with_data(data)`", "data")
        return self.data

    def observed(self, region: object, purpose: str = "this") -> Matrix:
        """Give one region's fitted matrix."""
        return self.training(purpose).matrices[self.region_positions[self.region_label(region)]]

    @cached_property
    def region_positions(self) -> Mapping[str, int]:
        return {region: at for at, region in enumerate(self.regions)}

    @cached_property
    def regions_by_columns(self) -> Mapping[Labels, list[str]]:
        """The regions that have each distinct set of columns."""
        regions: dict[Labels, list[str]] = {}
        for region, columns in self.columns.items():
            regions.setdefault(columns, []).append(region)
        return regions

    @cached_property
    def column_starts(self) -> Integers:
        """Where each region's columns start, and the last one's end, when laid end to end."""
        return np.cumsum([0, *map(len, self.columns.values())])
