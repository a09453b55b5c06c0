"""A dataset as a list of cells, the form in which it is merged, trimmed and relabelled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.about import About
from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.dataset import DatasetRecord, tally
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels
from rnmf.core.matrices import Absent
from rnmf.core.positions import locate
from rnmf.reading.limits import MAX_CELLS, MAX_FILLED_CELLS, check_limit
from rnmf.reading.recipe import AXES, Recipe
from rnmf.reading.values.folding import Folding
from rnmf.reading.values.labels import Axis, distinct

Axes = tuple[Labels, Labels, Labels]

_DENSE_SHARE = 1 / 3


def cell_space(axes: Sequence[Labels]) -> int:
    """Give the number of cells, refusing more than a key or a sparse index can hold."""
    check_limit(len(axes[0]) * len(axes[1]), MAX_CELLS, "rows in all regions together")
    space = math.prod(map(len, axes))
    check_limit(space, 2**62, "cells, counting the empty ones")
    return space


@dataclass(frozen=True)
class Cells:
    axes: Axes
    """The labels of regions, rows and columns."""
    keys: Integers
    """Flat positions in the regions x rows x columns array, each once."""
    values: Floats
    """NaN where a cell is missing."""
    lines: Integers
    """How many of the lines just read went into each cell."""

    ARRAYS: ClassVar = ("keys", "values", "lines")

    @classmethod
    def combine(
        cls,
        axes: Axes,
        keys: Integers,
        values: Floats | None,
        aggregate: str = "sum",
        lines: Integers | None = None,
    ) -> Self:
        """Combine entries with equal keys, in their order. Without values, count them."""
        found, at = distinct(keys, cell_space(axes))
        counts = np.bincount(at, minlength=len(found))
        merged = counts if lines is None else np.bincount(at, lines, len(found)).astype(np.int64)
        if values is None:
            return cls(axes, found, counts.astype(np.float64), merged)
        if (blank := np.isnan(values)).any():
            at, values = at[~blank], values[~blank]
            counts = np.bincount(at, minlength=len(found))
        if aggregate == "max":
            combined = np.full(len(found), -np.inf)
            np.maximum.at(combined, at, values)
        else:
            combined = np.bincount(at, values, len(found)).astype(np.float64, copy=False)
        if aggregate == "mean":
            combined /= np.maximum(counts, 1)
        combined[counts == 0] = np.nan
        return cls(axes, found, combined, merged)

    @classmethod
    def join(cls, parts: Sequence[Self], aggregate: str = "sum") -> Self:
        """Combine cells that are on the same axes."""
        if len(parts) == 1:
            return parts[0]
        keys, values, lines = (
            np.concatenate([getattr(cells, name) for cells in parts]) for name in cls.ARRAYS
        )
        return cls.combine(parts[0].axes, keys, values, aggregate, lines)

    @classmethod
    def of(cls, dataset: DatasetRecord, *, zeros: bool = False) -> Self:
        """List what a dataset stores. With `zeros`, list the zeros that it leaves out too."""
        shared = dataset.shares_columns
        columns = dataset.columns[0] if shared else union(dataset.columns)
        axes = (dataset.regions, dataset.rows, columns)
        height, width = len(dataset.rows), len(columns)
        keys, values = [], []
        for region, (matrix, own) in enumerate(zip(dataset.matrices, dataset.columns, strict=True)):
            if zeros and dataset.absent == "zero" and not isinstance(matrix, np.ndarray):
                check_limit(dataset.cell_count, MAX_CELLS, "cells")
                matrix = matrix.toarray()
            if isinstance(matrix, np.ndarray):
                (row, column), stored = np.indices(matrix.shape).reshape(2, -1), matrix.ravel()
            else:
                row = np.repeat(np.arange(height), np.diff(matrix.indptr))
                column, stored = matrix.indices, matrix.data
            places = column if shared else locate(own, columns)[column]
            keys.append((region * height + row) * width + places)
            values.append(stored)
        joined = np.concatenate(keys)
        return cls(axes, joined, np.concatenate(values, dtype=np.float64), np.zeros_like(joined))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.axes[0]), len(self.axes[1]), len(self.axes[2])

    @cached_property
    def coordinates(self) -> tuple[Integers, Integers, Integers]:
        _, height, width = self.shape
        flat_row = self.keys // width
        region = flat_row // height
        return region, flat_row - region * height, self.keys - flat_row * width

    @cached_property
    def grid(self) -> Floats | None:
        """The values as regions x rows x columns, if every cell is listed and in that order."""
        whole = len(self.keys) == math.prod(self.shape) and (self.keys[1:] > self.keys[:-1]).all()
        return self.values.reshape(self.shape) if whole else None

    def totals(self, axis: int) -> Floats:
        if self.grid is not None:
            others = tuple({0, 1, 2} - {axis})
            return np.asarray(np.fmax(self.grid, 0).sum(axis=others, dtype=np.float64))
        sums = np.bincount(self.coordinates[axis], np.fmax(self.values, 0), self.shape[axis])
        return sums.astype(np.float64)

    def labels(self, at: int) -> tuple[str, str, str]:
        region, row, column = np.unravel_index(self.keys[at], self.shape)
        return self.axes[0][region], self.axes[1][row], self.axes[2][column]

    def find(self, keys: Integers) -> Integers:
        """Give the position of each of these keys, which must be listed."""
        if self.grid is not None:
            return keys
        order = np.argsort(self.keys, kind="stable")
        return order[np.searchsorted(self.keys, keys, sorter=order)]

    def describe(self, at: int) -> str:
        region, row, column = self.labels(at)
        return f"region {region!r}, " * (self.shape[0] > 1) + f"row {row!r}, column {column!r}"

    def where(self, mask: NDArray[np.bool_]) -> Self:
        if mask.all():
            return self
        return replace(self, keys=self.keys[mask], values=self.values[mask], lines=self.lines[mask])

    def on(self, axes: Axes) -> Self:
        """Move the cells to other labels, dropping those whose label is not among them."""
        if axes == self.axes:
            return self
        cell_space(axes)
        region, row, column = (
            at if old == new else locate(old, new)[at]
            for old, new, at in zip(self.axes, axes, self.coordinates, strict=True)
        )
        keys = (region * len(axes[1]) + row) * len(axes[2]) + column
        return replace(self, axes=axes, keys=keys).where((region | row | column) >= 0)

    def without_unused_labels(self, axes_to_check: int) -> Self:
        axes = list(self.axes)
        size = math.prod(self.shape)
        for axis in range(axes_to_check * (len(self.keys) < size)):
            used = np.bincount(self.coordinates[axis], minlength=len(axes[axis]))
            axes[axis] = axes[axis] if used.all() else tuple(compress(axes[axis], used))
        return self.on((axes[0], axes[1], axes[2]))

    def with_regions_renamed(self, names: Mapping[str, str], aggregate: str = "sum") -> Self:
        """Regions that come to share a name are combined."""
        if names.keys().isdisjoint(self.axes[0]):
            return self
        regions = Axis(self.coordinates[0], self.axes[0]).renamed(names)
        size = self.shape[1] * self.shape[2]
        keys, axes = regions.codes * size + self.keys % size, (regions.labels, *self.axes[1:])
        return self.combine(axes, keys, self.values.astype(float), aggregate, self.lines)

    def blank(self, keys: Integers) -> Self:
        """Make these cells missing, whether they are listed or not."""
        if self.grid is not None:
            values = self.values.copy()
            values[keys] = np.nan
            return replace(self, values=values)
        listed = np.isin(self.keys, keys)
        return replace(self, values=np.where(listed, np.nan, self.values))._add_missing(
            np.setdiff1d(keys, self.keys[listed], assume_unique=True)
        )

    def with_missing(self, places: NDArray[np.bool_], absent: Absent) -> Self:
        """Mark these flat positions as missing in every region, unless they hold a count."""
        if not places.any():
            return self
        regions, size = self.shape[0], places.size
        marked = places[self.keys % size]
        kept = self.where((self.values > 0) | ~marked)
        count = regions * int(places.sum())
        most = min(MAX_CELLS // 4, max(MAX_FILLED_CELLS, 4 * len(self.keys)))
        if absent == "missing" and count > most:
            return kept
        check_limit(count, most, "missing cells in days that no file covers", "start")
        added = (np.arange(regions)[:, None] * size + np.flatnonzero(places)).ravel()
        counted = self.keys[marked & (self.values > 0)]
        return kept._add_missing(np.delete(added, np.searchsorted(added, counted)))

    def _add_missing(self, keys: Integers) -> Self:
        return replace(
            self,
            keys=np.concatenate([self.keys, keys]),
            values=np.concatenate([self.values, np.full(len(keys), np.nan)]),
            lines=np.concatenate([self.lines, np.zeros_like(keys)]),
        )

    def spread(self, values: Floats, absent: float) -> Floats:
        """Give regions x rows x columns, with `values` in the places of these cells."""
        if self.grid is not None:
            return values.reshape(self.shape)
        array = np.full(math.prod(self.shape), absent, dtype=values.dtype)
        array[self.keys] = values
        return array.reshape(self.shape)

    def to_dataset(self, absent: Absent, about: About | None = None) -> DatasetRecord:
        """Build the matrices: sparse if most cells need not be stored, float32 if that is exact."""
        regions, rows, columns = self.axes
        if not (space := cell_space(self.axes)):
            raise InputError("the data has no cells", "file")
        if len(self.keys) == space:
            absent = "zero"
        stored = self.values != 0 if absent == "zero" else ~np.isnan(self.values)
        values = narrowed(self.values)
        matrices: list[Matrix]
        if np.count_nonzero(stored) < _DENSE_SHARE * space:
            matrices = _sparse(self.keys[stored], values[stored], self.shape)
        else:
            check_limit(space, MAX_CELLS, "cells")
            matrices = list(self.spread(values, 0 if absent == "zero" else np.nan))
        tallies = tally(regions, matrices, absent)
        shared = (columns,) * len(regions)
        return DatasetRecord(regions, rows, shared, matrices, tallies, absent, about or {})


def aligned(
    dataset: DatasetRecord, wanted: Sequence[Labels | None]
) -> tuple[DatasetRecord, dict[str, list[str]]]:
    held = (dataset.regions, dataset.rows, dataset.columns[0])
    if dataset.shares_columns and all(b in (None, a) for a, b in zip(held, wanted, strict=True)):
        return dataset, {f"{name}s": [] for name in AXES}
    recipe = Recipe.parse(dataset.about.get("recipe", {}))
    absent = "missing" if dataset.absent == "missing" else recipe.absent_cells or "missing"
    cells = Cells.of(dataset, zeros=absent == "missing")
    regions, rows, columns = (
        own if labels is None else tuple(labels)
        for own, labels in zip(cells.axes, wanted, strict=True)
    )
    axes = (regions, rows, columns)
    unknown = {
        f"{name}s": [own[at] for at in np.flatnonzero(locate(own, labels) < 0)]
        for name, own, labels in zip(AXES, cells.axes, axes, strict=True)
    }
    placed = cells.on(axes)
    if "calendar" in dataset.about and axes[1:] == cells.axes[1:]:
        placed = placed.with_missing(~Folding.of(dataset.about).covered, absent)
    return placed.to_dataset(absent, dataset.about), unknown


def union(axes: Sequence[Labels]) -> Labels:
    """Give all the labels, in order of first appearance."""
    return tuple(dict.fromkeys(chain.from_iterable(axes)))


def narrowed(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        small = values.astype(np.float32)
    return small if np.array_equal(small, values, equal_nan=True) else values


def _sparse(keys: Integers, values: Floats, shape: tuple[int, int, int]) -> list[Matrix]:
    regions, height, width = shape
    # Each row of each region takes room, even if it is empty.
    most = max(MAX_FILLED_CELLS, 4 * len(keys))
    what = "rows in all regions together (is region an id of each line, or slot too short?)"
    check_limit(regions * height, most, what, "region")
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], values[order]
    starts = np.searchsorted(keys, np.arange(regions * height + 1) * width)
    columns = (keys % width).astype(np.int32)
    matrices = []
    for region in range(regions):
        own = starts[region * height : (region + 1) * height + 1]
        span = slice(own[0], own[-1])
        parts = (values[span], columns[span], (own - own[0]).astype(np.int32))
        matrices.append(sparse.csr_array(parts, shape=(height, width)))
    return matrices
