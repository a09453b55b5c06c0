"""Seeded splits of one region's matrix into cells to train on and cells to score."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError, LimitError
from rnmf.core.matrices import find_places, stored_places, values_at
from rnmf.core.timeline import Timeline
from rnmf.params import Holdout

MOST_CELLS_VISITED = 2**26
"""Past this size, very sparse data has a sample of its zeros hidden instead of their full share."""
MOST_CELLS_PER_ENTRY = 100
FEWEST_SAMPLED_ZEROS = 10_000
DRAWS_AT_ONCE = 2**18
FLOOR_SHARE = 1e-3


@dataclass(frozen=True)
class HeldOut:
    """One region's cells to score, in row-major order."""

    rows: Integers
    columns: Integers
    values: Floats
    floor: float
    """The least that a prediction counts as inside a logarithm. It depends on training alone."""
    zero_weight: float = 1.0
    """How many zeros each listed zero stands for, where they are a sample."""
    marked: bool = False
    """Whether the training cells show where these are, so that ranking them proves nothing."""


def split(
    data: DatasetRecord, index: int, matrix: Matrix, holdout: Holdout
) -> tuple[Matrix, HeldOut]:
    """Hide cells of `matrix`, which is region `index` of `data` or the training part of it.

    A region's split depends on no other region's cells, so any worker can make it. For "cells",
    it is that region's slice of `default_rng(seed).random((regions, N, M)) < share`. Hidden cells
    become missing, except that "nonzero" turns those of mostly-zero data into zeros.
    """
    if holdout.kind == "latest":
        return _split_by_date(data, matrix, holdout)
    places, zero_weight = _choose(data, index, matrix, holdout)
    absent = 0.0 if data.absent == "zero" else np.nan
    values = values_at(matrix, places, absent)
    observed = ~np.isnan(values)
    places, values = places[observed], values[observed]
    # A fit that knew where the hidden purchases are could recommend them for that reason alone.
    marker = 0.0 if holdout.kind == "nonzero" and data.mostly_zero else np.nan
    training = _overwrite(matrix, places, marker, absent)
    rows, columns = np.divmod(places, matrix.shape[1])
    floor, marked = prediction_floor(training), holdout.kind != "nonzero"
    return training, HeldOut(rows, columns, values, floor, zero_weight, marked)


def first_held_day(timeline: Timeline, holdout: Holdout) -> int:
    """Give the day from which "latest" hides about its share of the members' lines.

    Seed 0 takes the share as given. Other seeds draw from half to one and a half times it, so
    that a study's splits differ.
    """
    stretch = np.random.default_rng(holdout.seed).uniform(0.5, 1.5) if holdout.seed else 1.0
    first, last = int(timeline.days.min()), int(timeline.days.max())
    if first == last:
        raise InputError("all the lines have one date, so none is later", "holdout.kind")
    return min(timeline.day_at(1 - min(holdout.share * stretch, 0.9)) + 1, last)


def earlier_lines(
    timeline: Timeline | None, data: DatasetRecord, holdout: Holdout | None
) -> Timeline | None:
    """Give what `holdout` leaves of a timeline, whether that is the data's or its totals'."""
    if not (timeline and holdout and holdout.kind == "latest" and data.timeline):
        return timeline
    return timeline.where(timeline.days < first_held_day(data.timeline, holdout))


def limit_to(matrix: Matrix, timeline: Timeline) -> Matrix:
    """Give the part of each cell that these lines account for."""
    listed = timeline.add_up(matrix.shape)
    if isinstance(matrix, np.ndarray):
        return np.minimum(matrix, listed.toarray())
    return sparse.csr_array(matrix.minimum(listed)).sorted_indices()


def _split_by_date(data: DatasetRecord, matrix: Matrix, holdout: Holdout) -> tuple[Matrix, HeldOut]:
    timeline = data.timeline
    assert timeline
    late = timeline.days >= first_held_day(timeline, holdout)
    training = limit_to(matrix, timeline.where(~late))
    later = sparse.coo_array(limit_to(matrix, timeline.where(late)))
    rows, columns, values = (part[later.data > 0] for part in (*later.coords, later.data))
    return training, HeldOut(rows.astype(np.int64), columns, values, prediction_floor(training))


def prediction_floor(training: Matrix) -> float:
    """Give a thousandth of the mean cell. An empty region counts as holding a total of 1."""
    values = training if isinstance(training, np.ndarray) else training.data
    total = float(np.fmax(values, 0).sum(dtype=np.float64)) or 1.0
    return FLOOR_SHARE * total / math.prod(map(int, training.shape))


def sample_zeros(
    matrix: sparse.csr_array, wanted: float, rng: np.random.Generator
) -> tuple[Integers, float]:
    """Stand in for `wanted` unstored cells with about as many as the matrix has entries.

    Gives their positions and how many cells each stands for.
    """
    count = min(int(wanted), max(matrix.nnz, FEWEST_SAMPLED_ZEROS))
    drawn = rng.integers(matrix.shape[0] * matrix.shape[1], size=count)
    places = np.setdiff1d(drawn, stored_places(matrix))
    return places, wanted / max(len(places), 1)


def _choose(
    data: DatasetRecord, index: int, matrix: Matrix, holdout: Holdout
) -> tuple[Integers, float]:
    """Give the positions to hide, ascending, and the weight of each zero among them."""
    height, width = matrix.shape
    rng = np.random.Generator(stream := np.random.PCG64(holdout.seed))
    columns_before = int(data.widths[:index].sum())
    stream.advance(columns_before if holdout.kind == "columns" else columns_before * height)

    if holdout.kind == "nonzero":
        if isinstance(matrix, np.ndarray):
            places: Integers = np.flatnonzero(matrix > 0)
        else:
            places = stored_places(matrix)[matrix.data > 0]
        return places[rng.random(len(places)) < holdout.share], 1.0

    if (
        isinstance(matrix, np.ndarray)
        or data.cell_count <= MOST_CELLS_VISITED
        or height * width <= MOST_CELLS_PER_ENTRY * matrix.nnz
    ):
        if holdout.kind == "cells":
            return _draw_cells(height * width, holdout.share, rng), 1.0
        columns = np.flatnonzero(rng.random(width) < holdout.share)
        return np.add.outer(np.arange(height) * width, columns).ravel(), 1.0
    return _choose_among_entries(matrix, data.absent == "zero", holdout, rng)


def _choose_among_entries(
    matrix: sparse.csr_array, has_zeros: bool, holdout: Holdout, rng: np.random.Generator
) -> tuple[Integers, float]:
    """Choose without visiting every cell."""
    height, width = matrix.shape
    stored = stored_places(matrix)
    if holdout.kind == "columns":
        if has_zeros:
            raise LimitError(
                f"hiding whole columns would fill in this very sparse {height:,} x {width:,} "
                'matrix; hold out "cells" or "nonzero" instead',
                "holdout.kind",
            )
        return stored[(rng.random(width) < holdout.share)[matrix.indices]], 1.0
    places = stored[rng.random(len(stored)) < holdout.share]
    if not has_zeros:
        return places, 1.0
    zeros, weight = sample_zeros(matrix, holdout.share * (height * width - len(stored)), rng)
    return np.union1d(places, zeros), weight


def _draw_cells(count: int, share: float, rng: np.random.Generator) -> Integers:
    return np.concatenate(
        [
            start + np.flatnonzero(rng.random(min(DRAWS_AT_ONCE, count - start)) < share)
            for start in range(0, count, DRAWS_AT_ONCE)
        ]
    )


def _overwrite(matrix: Matrix, places: Integers, marker: float, absent: float) -> Matrix:
    """Copy a matrix with `marker` in some cells. A sparse one drops them if that is `absent`."""
    if isinstance(matrix, np.ndarray):
        training = matrix.copy(order="C")
        training.ravel()[places] = marker
        return training
    stored = stored_places(matrix)
    entries, found = find_places(stored, places)
    if np.array_equal(marker, absent, equal_nan=True):
        values, stored = np.delete(matrix.data, entries[found]), np.delete(stored, entries[found])
    else:
        values = matrix.data.copy()
        values[entries[found]] = marker
        values = np.insert(values, entries[~found], marker)
        stored = np.insert(stored, entries[~found], places[~found])
    height, width = matrix.shape
    starts = np.searchsorted(stored, np.arange(height + 1) * width)
    index_type = sparse.get_index_dtype(maxval=max(height, width, len(values)))
    structure = (stored % width).astype(index_type), starts.astype(index_type)
    return sparse.csr_array((values, *structure), shape=matrix.shape)
