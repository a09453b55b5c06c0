"""A dataset as a file that reads back, with no fields, to the same labels and values.

Everything is made in parts, so that writing holds little more than one region at a time.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels
from rnmf.core.writing import PART_LINES, Pieces, Target, npz_steps, text, write_table
from rnmf.reading.datasets import timelines
from rnmf.reading.datasets.npz_about import pack_about
from rnmf.reading.limits import MAX_CELLS, check_limit
from rnmf.reading.recipe import AXES

HEADER = (*AXES, "value")
OBSERVED_ONLY = "observed"
"""The value column's name where cells that are not listed are missing."""
PART_CHARACTERS = 2**23


class _Listed(NamedTuple):
    regions: Integers
    rows: Integers
    columns: Integers
    values: Floats

    def where(self, which: Any) -> "_Listed":
        return _Listed._make(each[which] for each in self)

    @property
    def on_edge(self) -> Any:
        """Which cells are first on two axes. Between them, such cells name every label."""
        return sum((at == 0).view(np.int8) for at in self[:3]) >= 2


def frames(dataset: DatasetRecord) -> Iterator[pl.DataFrame]:
    """List the cells in frames of one schema and of bounded size."""
    sparse = not all(isinstance(matrix, np.ndarray) for matrix in dataset.matrices)
    unlisted_missing = not dataset.shares_columns or (sparse and dataset.absent == "missing")
    if sparse and dataset.shares_columns:
        # Start with a cell for each label, so that empty ones and their order survive.
        rest = (part.where(~part.on_edge) for part in _list_cells(dataset))
        parts: Iterable[_Listed] = chain([_edges(dataset, unlisted_missing)], rest)
    else:
        if zeros := sparse and dataset.absent == "zero":
            check_limit(dataset.cell_count, MAX_CELLS, "cells")
        parts = _list_cells(dataset, zeros=zeros)
    axes = dataset.regions, dataset.rows, dataset.axis("columns")
    labels, name = list(map(text, axes)), OBSERVED_ONLY if unlisted_missing else "value"
    step = max(1, min(PART_LINES, PART_CHARACTERS // sum(map(_longest, axes))))
    for part in parts:
        for start in range(0, len(part.values) or 1, step):
            *places, values = part.where(slice(start, start + step))
            frame = dict(zip(AXES, map(pl.Series.gather, labels, places), strict=True))
            yield pl.DataFrame({**frame, name: pl.Series(values, nan_to_null=True)})


def to_frame(dataset: DatasetRecord) -> pl.DataFrame:
    return pl.concat(frames(dataset), rechunk=True)


def write(dataset: DatasetRecord, target: Target, format: str) -> None:
    if format not in ("csv", "parquet", "npz"):
        raise InputError(f"format must be csv, parquet or npz, not {format!r}", "format")
    if isinstance(target, str | Path):
        with Path(target).expanduser().open("wb") as file:
            write(dataset, file, format)
    elif format == "npz":
        deque(npz_steps(arrays(dataset), target, compress=True), maxlen=0)
    else:
        write_table(frames(dataset), "csv" if format == "csv" else "parquet", target)


def arrays(dataset: DatasetRecord) -> dict[str, Any]:
    """Give the members of the dataset's NPZ file."""
    columns = dataset.axis("columns")
    axes = {"regions": dataset.regions, "rows": dataset.rows, "columns": columns}
    members = {name: _label_pieces(labels) for name, labels in axes.items()} | pack_about(dataset)
    stored = [(isinstance(each, np.ndarray), each.dtype, each.size) for each in dataset.matrices]
    dense, dtypes, sizes = zip(*stored, strict=True)
    if dataset.shares_columns and all(dense) and not dataset.timelines:
        shape = tuple(map(len, axes.values()))
        flat = (piece for matrix in dataset.matrices for piece in _cut(matrix.ravel()))
        return members | {"values": Pieces(shape, np.result_type(*{*dtypes}), flat)}
    places = (np.stack(part[:3], axis=1) for part in _list_cells(dataset))
    values = (part.values for part in _list_cells(dataset))
    members |= {
        "cells": Pieces((sum(sizes), 3), np.dtype(np.int64), places),
        "values": Pieces((sum(sizes),), np.dtype(np.float64), values),
        "absent": dataset.absent,
        **timelines.to_arrays(dataset),
    }
    if not dataset.shares_columns:
        own = Pieces((int(dataset.widths.sum()),), np.dtype(np.int64), _own_columns(dataset))
        members |= {"own_columns": own, "widths": dataset.widths}
    return members


def _longest(labels: Labels) -> int:
    return max(1, max(map(len, labels)))


def _label_pieces(labels: Labels) -> Any:
    """In an array every label takes the room of the longest."""
    width = _longest(labels)
    pieces = _cut(labels, max(1, PART_CHARACTERS // 4 // width))
    return Pieces((len(labels),), np.dtype(f"U{width}"), pieces)


def _cut(items: Any, step: int = PART_LINES) -> Iterator[Any]:
    return (items[start : start + step] for start in range(0, len(items), step))


def _own_columns(dataset: DatasetRecord) -> Iterator[Integers]:
    """Give the places of each region's columns among those of all."""
    position = {label: at for at, label in enumerate(dataset.axis("columns"))}
    last, places = None, np.empty(0, np.int64)
    for labels in dataset.columns:
        if labels is not last:
            last, places = labels, np.array([position[label] for label in labels], np.int64)
        yield places


def _list_cells(dataset: DatasetRecord, *, zeros: bool = False) -> Iterator[_Listed]:
    """List what a dataset stores, or with `zeros` every cell. Small regions share a part."""
    held: list[_Listed] = []
    count = 0
    pairs = zip(dataset.matrices, _own_columns(dataset), strict=True)
    for region, (matrix, places) in enumerate(pairs):
        for rows, columns, values in _list_matrix(matrix, zeros):
            held.append(_Listed(np.full(len(rows), region), rows, places[columns], values))
            if (count := count + len(rows)) >= PART_LINES // 2:
                yield _joined(held)
                held, count = [], 0
    if held:
        yield _joined(held)


def _joined(parts: list[_Listed]) -> _Listed:
    joined = _Listed._make(map(np.concatenate, zip(*parts, strict=True)))
    return joined._replace(values=joined.values.astype(np.float64, copy=False))


def _list_matrix(matrix: Matrix, zeros: bool) -> Iterator[tuple[Integers, Integers, Floats]]:
    height, width = matrix.shape
    if isinstance(matrix, np.ndarray) or zeros:
        step = max(1, PART_LINES // 2 // width)
        for start in range(0, height, step):
            slab = matrix[start : start + step]
            slab = slab if isinstance(slab, np.ndarray) else slab.toarray()
            rows, columns = np.indices(slab.shape).reshape(2, -1)
            yield rows + start, columns, slab.ravel()
        return
    for start in range(0, matrix.nnz or 1, step := PART_LINES // 2):
        at = np.arange(start, min(start + step, matrix.nnz), dtype=matrix.indptr.dtype)
        yield np.searchsorted(matrix.indptr, at, "right") - 1, matrix.indices[at], matrix.data[at]


def _edges(dataset: DatasetRecord, unlisted_missing: bool) -> _Listed:
    regions, height, width = shape = tuple(dataset.shape.values())
    along = np.arange(width), np.arange(1, height) * width, np.arange(1, regions) * height * width
    keys = np.concatenate(along)
    values = np.full(len(keys), np.nan if unlisted_missing else 0.0)
    for part in _list_cells(dataset):
        known = part.where(part.on_edge)
        values[np.searchsorted(keys, np.ravel_multi_index(known[:3], shape))] = known.values
    return _Listed._make((*np.unravel_index(keys, shape), values))
