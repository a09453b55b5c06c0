"""The dates of lines that are read as members by items, kept beside the matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnmf.core.dataset import DatasetRecord
from rnmf.core.labels import Labels
from rnmf.core.positions import locate
from rnmf.core.timeline import Timeline
from rnmf.reading.datasets.cells import Cells
from rnmf.reading.datasets.parts import DatedLines

PREFIX = "timeline_"
"""Of the arrays that hold a timeline in an NPZ file."""
MOST_DAYS = 200_000
"""How far from 1970 a day may be."""


def list_lines(dataset: DatasetRecord) -> DatedLines | None:
    """Give a dataset's timeline in the form of a file's lines, so that more can be added."""
    if not (timeline := dataset.timeline):
        return None
    axes = dataset.regions, dataset.rows, dataset.columns[0]
    keys = timeline.rows.astype(np.int64) * len(axes[2]) + timeline.columns
    return DatedLines(Cells(axes, keys, timeline.amounts, timeline.lines), timeline.days)


def with_dates(
    dataset: DatasetRecord, parts: Sequence[DatedLines | None], replacing: bool, axis: int = 1
) -> DatasetRecord:
    """Give one matrix its timeline, if all its parts are dated.

    Its rows are the labels of the parts' `axis`. If `replacing`, a later part's lines for a cell
    take the place of the earlier parts'.
    """
    dated = [part for part in parts if part]
    if len(dated) < len(parts) or len(dataset.regions) > 1:
        return dataset
    placed = [_place(part, axis, dataset.rows, dataset.columns[0]) for part in dated]
    width = len(dataset.columns[0])
    for at in range(len(placed) - 1) if replacing else ():
        own, *later = (part.rows * width + part.columns for part in placed[at:])
        placed[at] = placed[at].where(~np.isin(own, np.concatenate(later)))
    lines = Timeline._make(map(np.concatenate, zip(*placed, strict=True)))
    if not len(lines.days):
        return dataset
    first = lines.days.min()
    span = int(lines.days.max() - first) + 1
    keys = (lines.rows * width + lines.columns) * span + (lines.days - first)
    keys, entry = np.unique(keys, return_inverse=True)
    cells, days = np.divmod(keys, span)
    timeline = Timeline(
        rows=(cells // width).astype(np.int32),
        columns=(cells % width).astype(np.int32),
        days=(days + first).astype(np.int32),
        amounts=np.bincount(entry, lines.amounts).astype(np.float64),
        lines=np.bincount(entry, lines.lines).astype(np.int32),
    )
    return replace(dataset, timelines=(timeline,))


def to_arrays(dataset: DatasetRecord) -> dict[str, Any]:
    timeline = dataset.timeline
    return {PREFIX + name: part for name, part in timeline._asdict().items()} if timeline else {}


def from_arrays(dataset: DatasetRecord, arrays: Mapping[str, NDArray[Any]]) -> DatasetRecord:
    """Undo `to_arrays`, raising `ValueError` if they cannot be this dataset's dates."""
    if PREFIX + "days" not in arrays:
        return dataset
    kinds = zip(Timeline._fields, ("i4", "i4", "i4", "f8", "i4"), strict=True)
    timeline = Timeline._make(arrays[PREFIX + name].astype(kind) for name, kind in kinds)
    lowest = 0, 0, -MOST_DAYS, 0, 1
    beyond = len(dataset.rows), len(dataset.columns[0]), MOST_DAYS, np.inf, np.inf
    for part, least, limit in zip(timeline, lowest, beyond, strict=True):
        if part.shape != (timeline.days.size,) or not least <= part.min() <= part.max() < limit:
            raise ValueError("its timeline does not match its cells")
    return replace(dataset, timelines=(timeline,) * (len(dataset.regions) == 1))


def _place(part: DatedLines, axis: int, rows: Labels, columns: Labels) -> Timeline:
    """Put the purchases on the dataset's labels. Returns are netted in the matrix alone."""
    cells = part.cells
    lines = Timeline(
        cells.coordinates[axis], cells.coordinates[2], part.days, cells.values, cells.lines
    )
    return lines.where(cells.values > 0).move(
        locate(cells.axes[axis], rows), locate(cells.axes[2], columns)
    )
