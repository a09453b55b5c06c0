"""A dataset as a file that reads back, with no fields, to the same labels and values."""

from typing import Any

import numpy as np
import polars as pl

from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.writing import Target, write_csv, write_npz
from rnmf.reading.datasets import timelines
from rnmf.reading.datasets.cells import Cells
from rnmf.reading.datasets.npz_about import pack_about
from rnmf.reading.recipe import AXES

HEADER = (*AXES, "value")
OBSERVED_ONLY = "observed"
"""The value column's name where cells that are not listed are missing."""


def to_frame(dataset: DatasetRecord) -> pl.DataFrame:
    cells = Cells.of(dataset)
    sparse = not all(isinstance(matrix, np.ndarray) for matrix in dataset.matrices)
    unlisted_missing = not dataset.shares_columns or (sparse and dataset.absent == "missing")
    keys, values = cells.keys, cells.values
    if sparse and not dataset.shares_columns:
        cells = Cells.of(dataset, zeros=True)
        keys, values = cells.keys, cells.values
    elif sparse:
        # Start with a cell for each label, so that empty ones and their order survive.
        regions, height, width = cells.shape
        edges = np.arange(width), np.arange(height) * width, np.arange(regions) * height * width
        first = np.unique(np.concatenate(edges))
        rest = ~np.isin(keys, first)
        known = np.full(len(first), np.nan if unlisted_missing else 0.0)
        known[np.searchsorted(first, keys[~rest])] = values[~rest]
        keys, values = np.concatenate([first, keys[rest]]), np.concatenate([known, values[rest]])
    places = np.unravel_index(keys, cells.shape)
    frame = {
        axis: pl.Series(labels, dtype=pl.String).gather(at)
        for axis, labels, at in zip(AXES, cells.axes, places, strict=True)
    }
    name = OBSERVED_ONLY if unlisted_missing else "value"
    return pl.DataFrame({**frame, name: pl.Series(values, nan_to_null=True)})


def write(dataset: DatasetRecord, target: Target, format: str) -> None:
    if format == "csv":
        write_csv(to_frame(dataset), target)
    elif format == "parquet":
        to_frame(dataset).write_parquet(target)
    elif format == "npz":
        write_npz(_arrays(dataset) | pack_about(dataset), target, compress=True)
    else:
        raise InputError(f"format must be csv, parquet or npz, not {format!r}", "format")


def _arrays(dataset: DatasetRecord) -> dict[str, Any]:
    labels = {"regions": dataset.regions, "rows": dataset.rows, "columns": dataset.columns[0]}
    matrices = list(dataset.matrices)
    dense = all(isinstance(matrix, np.ndarray) for matrix in matrices)
    if dataset.shares_columns and dense and not dataset.timelines:
        return {**labels, "values": np.stack(matrices)}
    cells = Cells.of(dataset)
    arrays: dict[str, Any] = {
        **labels,
        "columns": cells.axes[2],
        "cells": np.stack(cells.coordinates, axis=1),
        "values": cells.values,
        "absent": dataset.absent,
        **timelines.to_arrays(dataset),
    }
    if not dataset.shares_columns:
        position = {label: at for at, label in enumerate(cells.axes[2])}
        own = [position[label] for labels in dataset.columns for label in labels]
        arrays |= {"own_columns": own, "widths": dataset.widths}
    return arrays
