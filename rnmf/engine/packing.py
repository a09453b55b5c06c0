"""One region's matrix: measured, scaled to about 1 and laid out as blocks for the kernels."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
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
_NOWHERE = np.empty(0, dtype=np.int64)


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
    def places(self) -> tuple[Integers, Integers]:
        rows, columns = self.lines[:2, : self.length].view(np.uint32)
        return rows, columns

    @property
    def values(self) -> Floats:
        return self.lines[2, : self.length]


@dataclass
class Tile:
    columns: slice
    dense: Floats | None
    stored: Listing
    holes: Listing
    square_sum: float


@dataclass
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


def measure_region(
    matrix: Matrix, listed_only: bool
) -> tuple[RegionStats, Matrix, tuple[Integers, Integers]]:
    """Give the statistics, the matrix with zeros for its holes, and the holes' rows and columns."""
    holes = _NOWHERE, _NOWHERE
    if isinstance(matrix, np.ndarray):
        values = known = matrix
        column_sums = matrix.sum(axis=0, dtype=np.float64)
        if np.isnan(column_sums.sum()):
            holes = np.divmod(np.flatnonzero(np.isnan(matrix)), matrix.shape[1])
            values = known = np.fmax(matrix, 0)
            column_sums = known.sum(axis=0, dtype=np.float64)
    else:
        values, known = matrix.data, matrix
        kept = values >= 0 if listed_only else values > 0
        if not kept.all():
            cells, values = matrix.tocoo(), values[kept]
            known = sparse.csr_array((values, (cells.row[kept], cells.col[kept])), matrix.shape)
            if not listed_only:
                holes = cells.row[np.isnan(cells.data)], cells.col[np.isnan(cells.data)]
        column_sums = np.bincount(known.indices, values, matrix.shape[1]).astype(np.float64)
    height, width = map(int, matrix.shape)
    stats = RegionStats(
        shape=(height, width),
        observed=values.size if listed_only else height * width - len(holes[0]),
        nonzero=int(np.count_nonzero(values > 0)),
        total=float(column_sums.sum()),
        column_sums=column_sums,
    )
    return stats, known, holes


def pack(
    matrix: Matrix, arena: Arena, *, listed_only: bool, tiled: bool, masked: bool = False
) -> PackedRegion:
    """Lay out a matrix by what it holds, however it was stored.

    With `listed_only`, the cells that a sparse matrix lacks are missing and are never visited.
    `masked` holes are only exact in a dense block, so they keep all but huge matrices dense.
    """
    stats, known, holes = measure_region(matrix, listed_only)
    height, width = matrix.shape
    listed = stats.nonzero + len(holes[0])
    fewest = FEWEST_MASKED_SPARSE_CELLS if masked and len(holes[0]) else FEWEST_SPARSE_CELLS
    if listed_only or (fewest < height * width > listed / SPARSE_BELOW):
        known = sparse.csr_array(known)
        tile_width = width * (32 * height + TILE_CELLS // 8) // max(listed, 1)
        if not (listed_only or len(holes[0])) and listed >= FEWEST_COMPRESSED_CELLS:
            tile_width = width
    else:
        known = known if isinstance(known, np.ndarray) else known.toarray()
        tile_width = TILE_CELLS // height
    tile_count = max(width // max(tile_width, 8 * PADDING), 1) if tiled else 1
    edges = [min(padded(width * at // tile_count), width) for at in range(tile_count + 1)]
    scale = scale_near(stats.total / max(stats.nonzero, 1))
    tiles = [_pack_tile(*piece, scale, arena) for piece in _cut_columns(known, holes, edges)]
    ridge = ABSENT_WEIGHT * stats.observed / (height * width)
    return PackedRegion(stats, scale, tiles, ridge if listed_only else 1.0)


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


def _cut_columns(
    known: Matrix, holes: tuple[Integers, Integers], edges: list[int]
) -> Iterator[tuple[Matrix, tuple[Integers, Integers], slice]]:
    """Give the cells, holes and columns between each pair of edges."""
    if len(edges) == 2:
        yield known, holes, slice(*edges)
        return
    order = np.argsort(holes[1], stable=True)
    groups = np.split(order, np.searchsorted(holes[1][order], edges[1:-1]))
    by_column = known if isinstance(known, np.ndarray) else known.tocsc()
    for (start, end), inside in zip(pairwise(edges), groups, strict=True):
        own_holes = holes[0][inside], holes[1][inside] - start
        yield by_column[:, start:end], own_holes, slice(start, end)


def _pack_tile(
    known: Matrix, holes: tuple[Integers, Integers], columns: slice, scale: float, arena: Arena
) -> Tile:
    width = columns.stop - columns.start
    dense, stored = None, NO_CELLS
    if isinstance(known, np.ndarray):
        values = dense = arena.take(known.shape[0], padded(width))
        np.multiply(known, 1 / scale, out=dense[:, :width], casting="same_kind")
    else:
        cells = known.tocoo(copy=False)
        stored = _list_cells(arena, 3, cells.row, cells.col, cells.data / scale)
        values = stored.values
    wide = values.astype(np.float64).ravel()
    return Tile(columns, dense, stored, _list_cells(arena, 4, *holes), float(wide @ wide))


def _list_cells(
    arena: Arena, lines: int, rows: Integers, columns: Integers, values: Floats | None = None
) -> Listing:
    if not len(rows):
        return NO_CELLS
    listing = Listing(arena.take(lines, padded(len(rows))), len(rows))
    # Interleave runs of the list, so that one cell's sum need not wait for the last one's.
    whole = len(rows) - len(rows) % STREAMS
    for line, source in zip(
        (*listing.places, listing.values), (rows, columns, values), strict=True
    ):
        if source is not None:
            line[:whole].reshape(-1, STREAMS)[:] = source[:whole].reshape(STREAMS, -1).T
            line[whole:] = source[whole:]
    return listing
