"""One region's matrix: measured, scaled to about 1 and laid out as blocks for the kernels."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.kernels.cells import copy_cells, survey_cells, survey_entries
from rnmf.kernels.layout import BLOCK
from rnmf.kernels.scratch import aligned_zeros
from rnmf.kernels.simd.panels import PADDING, padded
from rnmf.problem.costs import SPARSE_BELOW

FEWEST_SPARSE_CELLS = 4096
FEWEST_MASKED_SPARSE_CELLS = 2**17
FEWEST_COMPRESSED_CELLS = 2**14
"""A sparse matrix with no holes and this many entries repays the kernel of a compressed layout."""
TILE_CELLS = 2**16
ABSENT_WEIGHT = 0.03
"""Where absent cells are missing, together they count as zeros at this share of the observed."""
STREAMS = 8
LARGEST_SLAB = 2**23

Places = tuple[Integers, Integers]
"""The rows and the columns of some cells."""
Cells = tuple[Integers, Integers, Floats]
"""The same with their values."""
_NOWHERE: Cells = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64), np.empty(0)


class RegionStats(NamedTuple):
    """Counts and sums over a region's training cells, in the data's units."""

    shape: tuple[int, int]
    observed: int
    nonzero: int
    total: float
    column_sums: Floats

    @property
    def mean(self) -> float:
        return self.total / max(self.observed, 1)


class Listing(NamedTuple):
    """Some cells. `lines` holds their rows, columns, values and, for holes, imputed values."""

    lines: Floats
    length: int

    @property
    def places(self) -> Places:
        rows, columns = self.lines[:2, : self.length].view(np.uint32)
        return rows, columns

    @property
    def values(self) -> Floats:
        return self.lines[2, : self.length]


@dataclass(slots=True)
class Tile:
    columns: slice
    dense: Floats | None
    stored: Listing
    holes: Listing
    square_sum: float


@dataclass(slots=True)
class PackedRegion:
    stats: RegionStats
    scale: float
    """What the values were divided by: a power of two, so that nothing is rounded."""
    tiles: list[Tile]
    absent_weight: float = 1.0

    def rescale(self, scale: float) -> None:
        factor, self.scale = self.scale / scale, scale
        for tile in self.tiles if factor != 1 else ():
            (tile.stored.values if tile.dense is None else tile.dense)[:] *= factor
            tile.square_sum *= factor**2

    def mask_holes(self) -> None:
        for tile in self.tiles:
            if tile.dense is not None and tile.holes.length:
                np.abs(tile.dense, out=tile.dense)
                tile.dense[tile.holes.places] = -0.0


class Arena:
    """Hands out aligned zeros from large slabs, which the system backs with huge pages."""

    def __init__(self, expected: int) -> None:
        self._slab_size = min(expected, LARGEST_SLAB)
        self._free: Floats = np.empty(0, dtype=np.float32)
        self._lock = threading.Lock()

    def take(self, rows: int, width: int) -> Floats:
        size = rows * width
        if size > self._slab_size // 8:
            return aligned_zeros(rows, width)
        with self._lock:
            if size > len(self._free):
                self._free = aligned_zeros(self._slab_size)
            taken, self._free = self._free[:size], self._free[size:]
        return taken.reshape(rows, width)


def scale_near(mean: float) -> float:
    return 2.0 ** max(round(math.log2(mean)), -100) if mean > 0 else 1.0


def _measure(matrix: Matrix, listed_only: bool) -> tuple[RegionStats, int]:
    """Give the statistics, and the number of holes."""
    height, width = map(int, matrix.shape)
    column_sums = np.zeros(width)
    if isinstance(matrix, np.ndarray):
        total, nonzero, missing = survey_cells(column_sums, matrix)
    else:
        columns = _read_only(matrix.indices.astype(np.int32, copy=False))
        total, nonzero, missing = survey_entries(column_sums, columns, _read_only(matrix.data))
    observed = (matrix.size if listed_only else height * width) - missing
    stats = RegionStats((height, width), observed, nonzero, total, column_sums)
    return stats, 0 if listed_only else missing


def pack(
    matrix: Matrix, arena: Arena, *, listed_only: bool, tiled: bool, masked: bool = False
) -> PackedRegion:
    """Lay out a matrix by what it holds, however it was stored.

    With `listed_only`, the cells that a sparse matrix lacks are missing and are never visited.
    `masked` holes are only exact in a dense block, so they keep all but huge matrices dense.
    """
    if isinstance(matrix, np.ndarray):
        matrix = _read_only(matrix)
    stats, hole_count = _measure(matrix, listed_only)
    (height, width), listed = stats.shape, stats.nonzero + hole_count
    scale = scale_near(stats.total / max(stats.nonzero, 1))
    holes = _find_cells(matrix, np.isnan) if hole_count else _NOWHERE
    fewest = FEWEST_MASKED_SPARSE_CELLS if masked and hole_count else FEWEST_SPARSE_CELLS
    if listed_only or (fewest < height * width > listed / SPARSE_BELOW):
        tile_width = width * (32 * height + TILE_CELLS // 8) // max(listed, 1)
        whole = not (listed_only or hole_count) and listed >= FEWEST_COMPRESSED_CELLS
        spans = _cut_columns(width, tile_width if tiled and not whole else width)
        cells = _find_cells(matrix, lambda values: values >= 0 if listed_only else values > 0)
        parts = zip(spans, _share_out(cells, spans), _share_out(holes, spans), strict=True)
        tiles = [_list_tile(*part, scale, arena) for part in parts]
    else:
        values = matrix if isinstance(matrix, np.ndarray) else _read_only(matrix.toarray())
        if tiled:
            spans = _cut_columns(width, TILE_CELLS // height)
            pairs = zip(spans, _share_out(holes, spans), strict=True)
            tiles = [_copy_tile(span, values, own, scale, arena) for span, own in pairs]
        else:
            tiles = [_copy_tile(slice(0, width), values, holes, scale, arena)]
    ridge = ABSENT_WEIGHT * stats.observed / (height * width) if listed_only else 1.0
    return PackedRegion(stats, scale, tiles, ridge)


def block_table(regions: Sequence[PackedRegion]) -> NDArray[Any]:
    """Describe the regions' tiles to the kernels, as if side by side in one matrix."""
    records, start = [], 0
    for region in regions:
        height, width = region.stats.shape
        records += [
            (
                height,
                tile.columns.stop - tile.columns.start,
                start + tile.columns.start,
                0 if tile.dense is None else tile.dense.ctypes.data,
                *_locate(tile.stored),
                *_locate(tile.holes),
                0.0,
                region.absent_weight,
                tile.square_sum,
            )
            for tile in region.tiles
        ]
        start += padded(width)
    return np.array(records, dtype=BLOCK)


def block_work(blocks: NDArray[Any]) -> Floats:
    """Estimate each block's multiply-adds in one product, for each unit of rank."""
    cells = np.where(blocks["dense"], blocks["rows"] * blocks["columns"], 0)
    listed = blocks["stored_count"] + blocks["hole_count"]
    work: Floats = cells + listed / SPARSE_BELOW + 10.0 * (blocks["rows"] + blocks["columns"])
    return work


NO_CELLS = Listing(np.zeros((4, 0), dtype=np.float32), 0)


def _locate(listing: Listing) -> tuple[int, int]:
    return (listing.lines.ctypes.data, listing.length) if listing.length else (0, 0)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Give the one form of an array that the kernels are compiled for."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def _find_cells(matrix: Matrix, test: Callable[[Floats], NDArray[np.bool_]]) -> Cells:
    """Give the stored cells whose values pass a test, row by row."""
    if isinstance(matrix, np.ndarray):
        rows, columns = np.divmod(np.flatnonzero(test(matrix)), matrix.shape[1])
        return rows, columns, matrix[rows, columns]
    starts, kept = matrix.indptr, test(matrix.data)
    rows = np.arange(len(starts) - 1, dtype=np.uint32).repeat(starts[1:] - starts[:-1])
    if kept.all():
        return rows, matrix.indices, matrix.data
    return rows[kept], matrix.indices[kept], matrix.data[kept]


def _cut_columns(width: int, tile_width: int) -> list[slice]:
    count = width // max(tile_width, 8 * PADDING)
    if count < 2:
        return [slice(0, width)]
    edges = (min(padded(width * at // count), width) for at in range(count + 1))
    return list(starmap(slice, pairwise(edges)))


def _share_out(cells: Cells, spans: list[slice]) -> list[Cells]:
    """Give each span its cells, with their columns counted from its start."""
    rows, columns, values = cells
    if len(spans) == 1 or not len(rows):
        return [cells] * len(spans)
    numbers = np.arange(len(spans), dtype=np.min_scalar_type(len(spans)))
    owners = numbers.repeat([span.stop - span.start for span in spans])[columns]
    ends = np.bincount(owners, minlength=len(spans)).cumsum()
    groups = np.split(np.argsort(owners, stable=True), ends[:-1])
    return [
        (rows[own], columns[own] - span.start, values[own])
        for span, own in zip(spans, groups, strict=True)
    ]


def _copy_tile(span: slice, values: Floats, holes: Cells, scale: float, arena: Arena) -> Tile:
    width = span.stop - span.start
    dense = arena.take(len(values), padded(width))
    square_sum = copy_cells(dense, values, span.start, width, 1 / scale)
    return Tile(span, dense, NO_CELLS, _list_cells(arena, 4, holes[:2]), square_sum)


def _list_tile(span: slice, cells: Cells, holes: Cells, scale: float, arena: Arena) -> Tile:
    rows, columns, values = cells
    scaled = np.empty((1, len(values)), dtype=np.float32)
    square_sum = copy_cells(scaled, _read_only(values[None]), 0, len(values), 1 / scale)
    stored = _list_cells(arena, 3, (rows, columns, scaled[0]))
    return Tile(span, None, stored, _list_cells(arena, 4, holes[:2]), square_sum)


def _list_cells(arena: Arena, lines: int, sources: Sequence[NDArray[Any]]) -> Listing:
    """List cells from their rows, their columns and, unless they are holes, their values."""
    if not (length := len(sources[0])):
        return NO_CELLS
    listing = Listing(arena.take(lines, padded(length)), length)
    # Interleave runs of the list, so that one cell's sum need not wait for the last one's.
    whole = length - length % STREAMS
    for line, source in zip((*listing.places, listing.values), sources, strict=False):
        line[:whole].reshape(-1, STREAMS)[:] = source[:whole].reshape(STREAMS, -1).T
        line[whole:] = source[whole:]
    return listing
