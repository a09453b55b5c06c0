"""Datasets that arrive as matrices: in JSON or in an NPZ file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import IO, Any

import numpy as np
from scipy import sparse

from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.labels import as_labels, examples
from rnmf.core.matrices import Absent
from rnmf.reading.datasets import timelines
from rnmf.reading.datasets.cells import Cells, cell_space, narrowed
from rnmf.reading.datasets.npz_about import MEMBER, unpack_about
from rnmf.reading.files.sources import File
from rnmf.reading.files.tables import parsing
from rnmf.reading.limits import MAX_CELLS, MAX_LABELS, check_limit

_LABELS = ("regions", "rows", "columns")
_VALUES = ("matrices", "matrix", "data", "values")


def from_json(document: Mapping[str, Any], absent: Absent) -> DatasetRecord:
    """Read `{"matrices": ..., "regions": ..., "rows": ..., "columns": ...}`. Null is missing."""
    members = dict(document)
    if isinstance(members.get("regions"), Mapping) and "matrices" not in members:
        members["matrices"] = members.pop("regions")
    labels = {axis: members.pop(axis, None) for axis in _LABELS}
    if len(members) != 1 or not set(members) <= set(_VALUES):
        unknown = [name for name in members if name not in _VALUES]
        message = 'JSON data needs "matrices", with labels in "regions", "rows" and "columns"'
        found = f"; it cannot have {examples(unknown)}" if unknown else ""
        raise InputError(f'{message}, or else "lines"{found}', (unknown or ["matrices"])[0])
    for axis, given in labels.items():
        if given is not None and not (
            isinstance(given, list) and all(isinstance(one, str | int | float) for one in given)
        ):
            raise InputError(f"{axis} must be a list of labels", axis)
    ((field, data),) = members.items()
    return _of(data, labels, absent, field)


def from_npz(file: File, absent: Absent) -> DatasetRecord:
    """Read one array, an array for each region, SciPy's sparse format, or our own."""
    with parsing(file.name), file.open() as stream, np.load(stream, allow_pickle=False) as archive:
        arrays = {name: np.asarray(archive[name]) for name in archive.files}
        for array in arrays.values():
            check_limit(max((array.size, *array.shape)), MAX_CELLS, "cells")
            if not array.nbytes and array.size > 1:
                raise ValueError("an array holds no data")
        # A region of that name would be a matrix.
        about = arrays.pop(MEMBER) if MEMBER in arrays and arrays[MEMBER].ndim == 1 else None
        dataset = _from_arrays(arrays, stream, absent)
    if about is None:
        return dataset
    return replace(dataset, about=unpack_about(about, dataset, file.allowance))


def _from_arrays(arrays: dict[str, np.ndarray], stream: IO[bytes], absent: Absent) -> DatasetRecord:
    labels = {axis: _labels(arrays.pop(axis, None)) for axis in _LABELS}
    if {"format", "shape", "data"} <= set(arrays):
        check_limit(int(arrays["shape"].max()), MAX_LABELS, "rows or columns")
        stream.seek(0)
        matrix = sparse.load_npz(stream)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return _of(matrix, labels, absent, "file")
    if {"cells", "values", "absent"} <= set(arrays):
        return timelines.from_arrays(_from_cells(arrays, labels), arrays)
    if len(arrays) == 1 and ((name := next(iter(arrays))) in _VALUES or arrays[name].ndim != 2):
        return _of(arrays[name], labels, absent, "file")
    if set(arrays) == {"arr_0"}:
        return _of(arrays["arr_0"], labels, absent, "file")
    return _of(arrays, labels, absent, "file")


def _labels(array: np.ndarray | None) -> list[Any] | None:
    if array is None:
        return None
    return list(array.astype(str) if array.dtype.kind in "SM" else array.tolist())


def _of(data: Any, labels: Mapping[str, Any], absent: Absent, field: str) -> DatasetRecord:
    if isinstance(data, np.ndarray):
        check_limit(max(data.shape, default=0), MAX_LABELS, "labels on an axis")
    if isinstance(data, list) and data and _depth(data) == 3:  # Widths may differ.
        regions = labels["regions"] or range(len(data))
        if len(regions) == len(data):
            data = dict(zip(as_labels(regions, "regions"), data, strict=True))
    try:
        dataset = DatasetRecord.of(data, absent=absent, **labels)
    except InputError as error:
        raise (InputError(str(error), field) if "data" in error.fields else error) from None
    for axis, given in zip(
        _LABELS, (dataset.regions, dataset.rows, dataset.columns[0]), strict=True
    ):
        if not all(map(str.strip, given)):
            raise InputError(f"{axis} cannot have a blank label", axis)
    dense = [matrix for matrix in dataset.matrices if isinstance(matrix, np.ndarray)]
    small = [narrowed(matrix) for matrix in dense]
    exact = dense and all(matrix.dtype == np.float32 for matrix in small)
    return replace(dataset, matrices=small) if exact else dataset


def _depth(data: Any) -> int:
    return 1 + _depth(data[0]) if isinstance(data, list) and data else 0


def _from_cells(arrays: Mapping[str, np.ndarray], labels: Mapping[str, Any]) -> DatasetRecord:
    regions, rows, columns = (as_labels(labels[axis], axis) for axis in _LABELS)
    axes = (regions, rows, columns)
    cell_space(axes)
    keys = np.ravel_multi_index(tuple(arrays["cells"].T), tuple(map(len, axes)))
    cells = Cells.combine(axes, keys, arrays["values"].astype(np.float64))
    dataset = cells.to_dataset("missing" if str(arrays["absent"]) == "missing" else "zero")
    if "own_columns" not in arrays:
        return dataset
    own = np.split(arrays["own_columns"], arrays["widths"].cumsum()[:-1])
    matrices = [matrix[:, at] for matrix, at in zip(dataset.matrices, own, strict=True)]
    ragged = DatasetRecord.of(
        dict(zip(regions, matrices, strict=True)), rows=rows, absent=dataset.absent
    )
    named = (as_labels((columns[at] for at in places), "columns") for places in own)
    return replace(ragged, columns=tuple(named))
