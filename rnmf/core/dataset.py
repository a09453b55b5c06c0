"""Labelled, non-negative matrices: one for each region, all with the same rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from scipy import sparse

from rnmf.core.about import About
from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.errors import InputError
from rnmf.core.frames import is_frame, split_frames
from rnmf.core.kind import Labelled
from rnmf.core.labels import Labels, as_labels, numbered
from rnmf.core.loss import is_mostly_zero
from rnmf.core.matrices import Absent
from rnmf.core.records import promote
from rnmf.core.spelling import describe_matches, match_spellings, respell
from rnmf.core.timeline import Timeline

AxisName = Literal["regions", "rows", "columns"]

_LARGEST_TOTAL = 1e305


class Tallies(NamedTuple):
    """Counts for each region: enough to plan a job without reading any cell."""

    nonzero: Integers
    missing: Integers
    total: Floats


@dataclass(frozen=True, eq=False)
class DatasetRecord(Labelled):
    """Counts by region, row and column. The public `Dataset` adds reading and writing."""

    regions: Labels
    rows: Labels
    columns: tuple[Labels, ...]
    """Each region's column labels. Regions with the same columns share one tuple."""
    matrices: Sequence[Matrix] = field(repr=False)
    """One for each region. A store may load them on demand, so index once and keep the result."""
    tallies: Tallies = field(repr=False)
    absent: Absent = "zero"
    """What a cell that a sparse matrix does not store means."""
    about: About = field(default_factory=About, repr=False)
    """JSON-ready facts from reading: the recipe, the report, the calendar and display names."""
    timelines: Sequence[Timeline] = field(default=(), repr=False)
    """The dates of one matrix of members by items, or else empty. A store loads it on demand."""

    @classmethod
    def of(
        cls,
        data: Any,
        *,
        regions: Iterable[object] | None = None,
        rows: Iterable[object] | None = None,
        columns: Iterable[object] | None = None,
        absent: Absent = "zero",
    ) -> Self:
        """Wrap a 3-D array, a list of matrices, a mapping of label to matrix, or one matrix.

        Any may be sparse. A frame brings its own labels, unless `rows` or `columns` gives others.
        """
        if isinstance(data, DatasetRecord):
            return promote(data, cls)
        if isinstance(data, Mapping):
            regions, data = data.keys(), list(data.values())
        elif is_frame(data):
            data = [data]
        elif not _holds_matrices(data):
            data = data if sparse.issparse(data) else _as_floats(data)
            data = data if data.ndim == 3 else [data]
        parts, own_rows, own_columns = split_frames(list(data), rows is None, columns is None)
        matrices = [_as_matrix(part) for part in parts]
        if not matrices or any(0 in matrix.shape for matrix in matrices):
            raise InputError("the data has no cells", "data")
        region_labels = _axis(regions, len(matrices), "regions")
        if len(heights := {matrix.shape[0] for matrix in matrices}) > 1:
            message = f"every region needs the same number of rows, not {sorted(heights)}"
            raise InputError(message, "data")
        by_width = {m: _axis(columns, m, "columns") for m in {x.shape[1] for x in matrices}}
        return cls(
            regions=region_labels,
            rows=own_rows or _axis(rows, heights.pop(), "rows"),
            columns=own_columns or tuple(by_width[matrix.shape[1]] for matrix in matrices),
            matrices=matrices,
            tallies=tally(region_labels, matrices, absent),
            absent=absent,
        )

    def axis(self, name: AxisName) -> Labels:
        """Give one axis's labels. The columns are those of all regions together."""
        if name != "columns":
            return self.regions if name == "regions" else self.rows
        if self.shares_columns:
            return self.columns[0]
        return tuple(dict.fromkeys(label for labels in self.columns for label in labels))

    def with_axis(self, name: AxisName, labels: Labels) -> Self:
        """Give the same cells with other labels, which take the places of those of `axis`."""
        if name != "columns":
            return (
                replace(self, regions=labels) if name == "regions" else replace(self, rows=labels)
            )
        if self.shares_columns:
            return replace(self, columns=(labels,) * len(self.regions))
        renamed = dict(zip(self.axis(name), labels, strict=True))
        return replace(self, columns=tuple(respell(own, renamed) for own in self.columns))

    def spelled_like(
        self, what: str, *, regions: Labels = (), rows: Labels = (), columns: Labels = ()
    ) -> tuple[Self, list[str]]:
        """Take on another source's spellings, and give the warning that says so of `what`."""
        data, joined = self, dict[str, str]()
        for name, known in zip(get_args(AxisName), (regions, rows, columns), strict=True):
            if known and (matches := match_spellings(data.axis(name), known)):
                data = data.with_axis(name, respell(data.axis(name), matches))
                joined |= matches
        return data, describe_matches(joined, what)

    def column_sets(self) -> Iterable[Labels]:
        return self.columns

    @property
    def shape(self) -> dict[str, int]:
        """The numbers of regions, rows and columns: the most columns, if regions differ."""
        widest = int(self.widths.max())
        return {"regions": len(self.regions), "rows": len(self.rows), "columns": widest}

    @property
    def timeline(self) -> Timeline | None:
        return self.timelines[0] if self.timelines else None

    @property
    def total(self) -> float:
        return float(self.tallies.total.sum())

    @property
    def missing_cells(self) -> int:
        return int(self.tallies.missing.sum())

    @property
    def report(self) -> Mapping[str, Any]:
        """What was read, kept, left out and inferred, with warnings."""
        return dict(self.about.get("report", {}))

    @cached_property
    def widths(self) -> Integers:
        """Each region's number of columns."""
        return np.array([len(labels) for labels in self.columns])

    @cached_property
    def shares_columns(self) -> bool:
        """Whether every region has the same column labels."""
        first = self.columns[0]
        return all(labels is first or labels == first for labels in self.columns)

    @cached_property
    def mostly_zero(self) -> bool:
        """Whether most of the observed cells are zero."""
        return is_mostly_zero(
            self.tallies.nonzero.sum(), self.cell_count - self.tallies.missing.sum()
        )

    @property
    def cell_count(self) -> int:
        return len(self.rows) * int(self.widths.sum())


def tally(regions: Labels, matrices: Iterable[Matrix], absent: Absent) -> Tallies:
    """Count each region's cells, refusing negative and infinite values."""
    counts = []
    with np.errstate(over="ignore"):
        for region, matrix in zip(regions, matrices, strict=True):
            values = matrix if isinstance(matrix, np.ndarray) else matrix.data
            missing = math.prod(matrix.shape) - values.size if absent == "missing" else 0
            lowest = np.minimum.reduce(values, axis=None, initial=0)
            if math.isnan(lowest):
                known = values[~np.isnan(values)]
                missing += values.size - known.size
                values, lowest = known, known.min(initial=0)
            total = np.add.reduce(values, axis=None, dtype=np.float64) if lowest >= 0 else math.nan
            if not math.isfinite(total):
                raise InputError(_describe_bad_cell(region, matrix), "data")
            counts.append((np.count_nonzero(values > 0), missing, total))
    if sum(float(total) for _, _, total in counts) > _LARGEST_TOTAL:
        raise InputError(
            f"the values are too large: they add up to over {_LARGEST_TOTAL:g}", "data"
        )
    return Tallies(*map(np.array, zip(*counts, strict=True)))


def _describe_bad_cell(region: str, matrix: Matrix) -> str:
    cells = sparse.coo_array(matrix)
    negative = cells.data < 0
    at = int(np.argmax(negative) if negative.any() else np.nanargmax(cells.data))
    fault = "negative" if negative.any() else "infinite or too large"
    return (
        f"region {region!r} holds {cells.data[at]:g} at row {cells.row[at]}, column "
        f"{cells.col[at]} (counted from 0): values cannot be {fault}. Mark missing cells with NaN"
    )


def _holds_matrices(data: Any) -> bool:
    """Whether to take these one by one, as stacking them would lose masks or sparsity."""
    if isinstance(data, list | tuple):
        return all(getattr(each, "ndim", None) == 2 or is_frame(each) for each in data)
    return bool(sparse.issparse(data) and data.ndim == 3)


def _as_floats(data: Any) -> Floats:
    try:
        array = np.asarray(data)
        if array.dtype == object and hasattr(data, "isna"):  # pandas' own marker is not a number.
            array = np.where(data.isna(), np.nan, array)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"found values of type {array.dtype}")
        array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the data is not a regular array of numbers: {error}", "data") from None
    return np.where(data.mask, np.nan, array) if np.ma.isMaskedArray(data) else array


def _as_matrix(data: Any) -> Matrix:
    matrix = data if sparse.issparse(data) else _as_floats(data)
    if matrix.ndim != 2:
        raise InputError(f"a matrix has two dimensions, not {matrix.ndim}", "data")
    if sparse.issparse(matrix):
        _check_indices(matrix)
        matrix = sparse.csr_array(matrix)
        matrix.data = _as_floats(matrix.data)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    return matrix


def _check_indices(matrix: Any) -> None:
    """SciPy builds a compressed matrix from any indices, and compiled code would follow them."""
    if hasattr(matrix, "check_format"):
        try:
            copy(matrix).check_format()  # It replaces the arrays of the matrix that it checks.
        except ValueError as error:
            raise InputError(f"the sparse matrix is malformed: {error}", "data") from None


def _axis(labels: Iterable[object] | None, length: int, name: str) -> Labels:
    given = numbered(length) if labels is None else as_labels(labels, name)
    if len(given) != length:
        raise InputError(f"{len(given)} labels were given for {length} {name}", name)
    return given
