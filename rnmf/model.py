"""A fitted model: labelled factors, how they were found and how good they are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from rnmf.arrays import Floats, Integers, Matrix
from rnmf.dataset import Absent, Dataset
from rnmf.errors import InputError
from rnmf.graph import Graph
from rnmf.labels import ByLabel, Labels, as_label, examples, numbered

# The answers import this module, and load Polars or Numba, so each is imported on first use.
if TYPE_CHECKING:
    import polars as pl

    from rnmf.answers.components import Component
    from rnmf.answers.projecting import Projection

Axis = Literal["rows", "columns"]


@dataclass(frozen=True)
class Factor:
    """A further labelled result, with one row of `values` for each label."""

    labels: Labels
    values: Floats


@dataclass(eq=False)
class Model:
    """Region i's matrix is about `basis[i] @ weights[i]`.

    Basis columns sum to 1, so weights are in the data's units. Components are ordered by their
    share of the total, in the same order in every region.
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
    about: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The dataset's `about`, so that new lines can be read by the same recipe."""
    data: Dataset | None = field(default=None, repr=False)
    """What it was fitted to, where that is at hand."""
    graph: Graph | None = field(default=None, repr=False)
    """As it was given, so it may have nodes that the data lacks, and lack some regions."""
    names: Labels = field(default=(), repr=False)
    """One for each component. They are "0", "1", ... until `rename` sets them."""
    inputs: Mapping[str, Dataset] = field(default_factory=dict, repr=False)
    """The further datasets of the fit, such as `membership`, where they are at hand."""
    baselines: dict[str, Floats] = field(default_factory=dict, repr=False)
    """What new data is scored against, kept once it has been worked out."""
    absent: Absent = field(default="zero", repr=False)
    """What a cell that a sparse matrix does not store means. It follows `data`."""
    id: str | None = field(default=None, repr=False)
    """What the server that it came from knows it by."""

    def __post_init__(self) -> None:
        self.names = self.names or numbered(self.rank)
        self.absent = self.data.absent if self.data else self.absent

    @cached_property
    def regions(self) -> Labels:
        return tuple(self.basis)

    @property
    def rank(self) -> int:
        return int(self.params["rank"])

    @property
    def history(self) -> list[float]:
        """The objective after each iteration."""
        return self.trace["objective"]

    def reconstruct(self, region: object = None) -> Floats:
        """Give the expected value of each of a region's cells, rows x columns."""
        label = self.region_label(region)
        return self.basis[label] @ self.weights[label]

    def components(self, top: int = 10) -> "list[Component]":
        """Describe each component: its share, peak rows and `top` regions, columns and groups."""
        from rnmf.answers.components import describe_components

        return describe_components(self, top)

    def rename(self, names: Sequence[str] | Mapping[int | str, str]) -> Self:
        """Name every component, or some by their position or present name."""
        from rnmf.answers.components import renamed

        self.names = renamed(self.names, names)
        return self

    def expected(self, cells: "Iterable[Sequence[object]] | pl.DataFrame") -> "pl.DataFrame":
        """Give the expected value of each (region, row, column), or (row, column) of one matrix."""
        from rnmf.answers.cells import expected_cells

        return expected_cells(self, cells)

    def cells(self, region: object = None, *, gaps_only: bool = False) -> "pl.DataFrame":
        """Give every cell, or every missing one, with its expected, observed and filled values."""
        from rnmf.answers.cells import all_cells

        return all_cells(self, region, gaps_only)

    def fill(self, region: object = None) -> Floats:
        """Give a region's data, rows x columns, with expected values in its missing cells."""
        from rnmf.answers.cells import filled

        return filled(self, region)

    def project(
        self, data: Any, *, axis: Axis | None = None, region: object = None, **fields: Any
    ) -> "Projection":
        """Express new days (columns) or members (rows) in the components, and score them.

        `data` is a Dataset, matrices, or raw lines, which are read by the stored recipe and any
        further dataset `fields`. Its labels or shape settle `axis`, unless that is given.
        """
        from rnmf.answers.projecting import project

        return project(self, data, axis, region, fields)

    def recommend(
        self,
        member: object = None,
        top: int = 10,
        *,
        group: object = None,
        include_bought: bool = False,
        region: object = None,
    ) -> "pl.DataFrame":
        """Give the best items not yet bought by a member, a list of them, a group or everyone."""
        from rnmf.answers.recommending import recommend

        return recommend(self, member, group, top, include_bought, region)

    def unusual_days(self, top: int | None = 10, *, region: object = None) -> "pl.DataFrame":
        """Give the columns furthest from their weekday's typical one, overall or in a region."""
        from rnmf.answers.unusual import unusual_days

        return unusual_days(self, top, region)

    def unusual_region_days(self, top: int | None = 10) -> "pl.DataFrame":
        """Give the single regions' columns that are furthest from that region's typical ones."""
        from rnmf.answers.unusual import unusual_region_days

        return unusual_region_days(self, top)

    def similar_regions(self, region: object, top: int = 10) -> "pl.DataFrame":
        """Give the regions whose fitted counts correlate best with `region`'s."""
        from rnmf.answers.similarity import similar_regions

        return similar_regions(self, region, top)

    def refit(self, data: Any, graph: Any = None, **changes: Any) -> "Model":
        """Fit newer data from this model, with its settings, component order and names.

        `changes` are arguments of `rnmf.fit`. The new model's `metrics["drift"]` says what moved.
        """
        from rnmf.answers.refitting import refit

        return refit(self, data, graph, changes)

    def frame(self, factor: str = "weights", region: object = None) -> "pl.DataFrame":
        """Give "basis", "weights" or one of `factors`: a line a label, a column a component."""
        from rnmf.answers.exports import wide_frame

        return wide_frame(self, factor, region)

    def export(self, path: str | Path, region: object = None) -> None:
        """Write the labelled factors as .json, .csv, .parquet or .npz, as the path ends."""
        from rnmf.answers.files import export

        export(self, Path(path), region)

    def save(self, path: str | Path) -> None:
        """Write the model to one file. It holds none of the data's cells."""
        from rnmf.answers.files import save

        save(self, Path(path))

    @staticmethod
    def load(path: str | Path) -> "Model":
        """Read a file that `save` wrote, or that a server gave."""
        from rnmf.answers.packing import read_model

        with Path(path).open("rb") as file:
            return read_model(file)

    def with_data(self, data: Any, **inputs: Any) -> "Model":
        """Give a loaded model its data again, and inputs such as `membership`."""
        from rnmf.answers.intake import with_data

        return with_data(self, data, inputs)

    def region_label(self, region: object = None) -> str:
        """Check a region's label. A model of one matrix needs none."""
        if region is None and len(self.basis) == 1:
            return self.regions[0]
        if region is None or region not in self.basis:
            found = "name a region" if region is None else f"no region {as_label(region)!r}"
            raise InputError(f"{found}; the model has {examples(self.regions)}", "region")
        return as_label(region)

    def chosen_regions(self, region: object = None) -> Labels:
        """Give the one region named, or else all."""
        return self.regions if region is None else (self.region_label(region),)

    def display_names(self, axis: str) -> Mapping[str, str]:
        """Give the names that a lookup table gave to "region", "row" or "column" labels."""
        return self.about.get("names", {}).get(axis) or {}

    def training(self, purpose: str) -> Dataset:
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
