"""A joined matrix that is large, sparse and complete, held once by row and once by column."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.loss import Loss
from rnmf.engine.joined import JoinedMatrix
from rnmf.engine.packing import (
    FEWEST_COMPRESSED_CELLS,
    LARGEST_SLAB,
    NO_CELLS,
    Arena,
    PackedRegion,
    RegionStats,
    Tile,
    scale_near,
)
from rnmf.engine.threads import Threads
from rnmf.kernels.compressed import (
    GROUP,
    Lines,
    count_cells,
    group_cells,
    has_repeats,
    run_lines,
    transpose_factor,
)
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import Pass
from rnmf.kernels.scratch import aligned_zeros, pad_rows
from rnmf.kernels.simd.panels import PADDING, padded
from rnmf.kernels.simd.vectors import LANES
from rnmf.problem.costs import SPARSE_BELOW

MOST_LINES_AT_ONCE = 256
"""So that a byte can number the lines of a task."""
FEWEST_TASKS = 32
WORK_TO_GROUP_A_CELL = 100


class Entries(NamedTuple):
    """Some non-zero cells, in any order."""

    places: tuple[Integers, Integers]
    """Their rows and columns, as uint32."""
    values: Floats
    first_column: int = 0
    factor: float = 1.0
    """What brings the values to packed units."""


class CompressedMatrix(JoinedMatrix):
    """Gives the same products as its base class, faster and on all threads whatever its shape."""

    def __init__(
        self,
        regions: Sequence[PackedRegion],
        threads: Threads,
        entries: list[Entries] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(regions, threads, **options)
        self._arena = Arena(LARGEST_SLAB)
        self._total = sum(region.stats.total for region in regions) / self.scale
        self._square_sum = float(self.blocks["square_sum"].sum())
        if entries is None:
            tiles = [tile for region in regions for tile in region.tiles]
            entries = [
                Entries(tile.stored.places, tile.stored.values, first)
                for tile, first in zip(tiles, self.blocks["first_column"].tolist(), strict=True)
            ]
        count = sum(len(part.values) for part in entries)
        # Another thread's allocations are fresh pages, which can cost more than the sorting.
        rooms = [aligned_zeros(2, padded(count + GROUP * n)) for n in (self.height, self.width)]
        self._lines = threads.map(
            lambda side: self._group(entries, side, rooms[side]),
            (ROWS, COLUMNS),
            WORK_TO_GROUP_A_CELL * count,
        )

    def zeros(self, rows: int, width: int) -> Floats:
        """From huge pages: small ones would cost more to touch than several iterations do."""
        return self._arena.take(rows, width)

    def loss(self, left: Floats, right: Floats, loss: Loss) -> float:
        if loss is Loss.KL:
            logs = self._visit(Pass.LOSS, left, right, COLUMNS, loss, right)
            fitted = left.sum(axis=1).astype(np.float64) @ right.sum(axis=1)
            return float(logs + fitted - self._total)
        overlap = np.einsum("km,km->", self.numerator(left, right, COLUMNS), right, dtype=float)
        fitted = np.einsum("kl,kl->", left @ left.T, right @ right.T, dtype=float)
        return float(self._square_sum - 2 * overlap + fitted)

    def numerator(
        self, left: Floats, right: Floats, side: int, loss: Loss = Loss.FROBENIUS
    ) -> Floats:
        out = self._output(Pass.NUMERATOR, side, (left, right)[side].shape)
        self._visit(Pass.NUMERATOR, left, right, side, loss, out)
        return out

    def denominator(self, left: Floats, right: Floats, side: int, loss: Loss) -> Floats:
        mine, other = (left, right) if side == ROWS else (right, left)
        out = self._output(Pass.DENOMINATOR, side, mine.shape)
        out[:] = other.sum(axis=1, keepdims=True) if loss is Loss.KL else other @ other.T @ mine
        return out

    def solve_left(self, left: Floats, right: Floats) -> None:
        self._visit(Pass.SOLVE, left, right, ROWS, Loss.FROBENIUS, pad_rows(right @ right.T))

    def solve_right(self, left: Floats, right: Floats) -> float:
        gram = pad_rows(left @ left.T)
        explained = self._visit(Pass.SOLVE, left, right, COLUMNS, Loss.FROBENIUS, gram)
        return self._square_sum - explained

    def _group(self, entries: list[Entries], side: int, room: Floats) -> Lines:
        """Sort the cells into the lines of one side, by counting them first."""
        counts = np.zeros(self.height if side == ROWS else self.width, dtype=np.int64)
        corners = [(0, part.first_column) for part in entries]
        for part, corner in zip(entries, corners, strict=True):
            count_cells(counts[corner[side] :], part.places[side])
        step = _count_lines_at_once(len(counts))
        firsts = np.arange(0, len(counts), step)
        counts += -counts % GROUP
        counts[np.append(firsts[1:], 0) - 1] += -np.add.reduceat(counts, firsts) % PADDING
        starts = np.append(0, np.cumsum(counts))
        owners = np.repeat((np.arange(len(counts)) % step).astype(np.uint8), counts // GROUP)
        positions, values = room[0, : starts[-1]].view(np.uint32), room[1:, : starts[-1]]
        ends = starts.copy()
        for part, corner in zip(entries, corners, strict=True):
            cells = part.places[side], part.places[1 - side], part.values
            own_ends, offset = ends[corner[side] :], corner[1 - side]
            group_cells(positions, values[0], own_ends, *cells, offset, part.factor)
        return Lines(starts, owners, positions, values)

    def _visit(
        self, kind: Pass, left: Floats, right: Floats, side: int, loss: Loss, out: Floats
    ) -> float:
        mine, other = (left, right) if side == ROWS else (right, left)
        (rank, length), lines = mine.shape, self._lines[side]
        by_line = self._output(None, ROWS, (other.shape[1], rank + -rank % LANES))
        transpose_factor(by_line, other)
        step = _count_lines_at_once(length)
        sums = np.zeros(-(-length // step))
        self.threads.reserve(rank, step)
        work = 2 * padded(rank) * len(lines.positions) * loss.relative_cost
        task = step, int(kind), loss.value, mine, by_line, out, sums
        self.threads.run(run_lines, work, *lines, *task)
        return float(sums.sum())


def join_regions(regions: Sequence[PackedRegion], threads: Threads, **options: Any) -> JoinedMatrix:
    """Put regions side by side, in the layout that suits them."""
    tiles = [tile for region in regions for tile in region.tiles]
    compressible = (
        all(region.absent_weight == 1 for region in regions)
        and all(tile.dense is None and not tile.holes.length for tile in tiles)
        and sum(tile.stored.length for tile in tiles) >= FEWEST_COMPRESSED_CELLS
    )
    return (CompressedMatrix if compressible else JoinedMatrix)(regions, threads, **options)


def compress(matrix: Any, threads: Threads) -> CompressedMatrix | None:
    """Lay out a CSR or CSC matrix straight from its entries, if they suit a `CompressedMatrix`.

    They need not be sorted. Its region lists no cells, so it serves for fitting and nothing else.
    """
    cells = math.prod(matrix.shape)
    if not FEWEST_COMPRESSED_CELLS <= matrix.nnz < SPARSE_BELOW * cells:
        return None
    values, total = matrix.data, float(matrix.data.sum(dtype=np.float64))
    lines = np.repeat(np.arange(len(matrix.indptr) - 1, dtype=np.uint32), np.diff(matrix.indptr))
    places = lines, matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    if math.isnan(total) or has_repeats(*places, np.zeros(max(matrix.shape), dtype=np.uint32)):
        return None
    stats = RegionStats(matrix.shape, cells, len(values), total, column_sums=np.empty(0))
    scale = scale_near(total / len(values))
    square_sum = float(np.einsum("e,e->", values, values, dtype=np.float64)) / scale**2
    tile = Tile(slice(0, matrix.shape[1]), None, NO_CELLS, NO_CELLS, square_sum)
    entries = Entries(places if matrix.format == "csr" else places[::-1], values, factor=1 / scale)
    return CompressedMatrix([PackedRegion(stats, scale, [tile])], threads, [entries])


def _count_lines_at_once(length: int) -> int:
    return int(min(padded(-(-length // FEWEST_TASKS)), MOST_LINES_AT_ONCE))
