"""One region's matrix, scaled to about 1 and laid out as the blocks that kernels read."""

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
from rnmf.engine.survey import Survey, survey
from rnmf.kernels.blocks import BLOCK
from rnmf.kernels.scratch import aligned_zeros
from rnmf.kernels.views import PADDING, padded
from rnmf.problem.costs import SPARSE_BELOW

FEWEST_SPARSE_CELLS = 4096
FEWEST_MASKED_SPARSE_CELLS = 2**17
TILE_CELLS = 2**16
ABSENT_WEIGHT = 0.03
"""Where absent cells are missing, together they count as zeros at this share of the observed."""
STREAMS = 8


class Listing(NamedTuple):
    """Some cells: a line of `lines` each for their rows, columns, values and perhaps guesses."""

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
    survey: Survey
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
        self._slab_size = min(expected, 2**23)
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


def pack(
    matrix: Matrix, arena: Arena, *, listed_only: bool, tiled: bool, masked: bool = False
) -> PackedRegion:
    """Lay out a matrix by what it holds, however it was stored.

    With `listed_only`, the cells that a sparse matrix lacks are missing and are never visited.
    `masked` holes are only exact in a dense block, so they keep all but huge matrices dense.
    """
    found, known, holes = survey(matrix, listed_only)
    height, width = matrix.shape
    listed = found.nonzero + len(holes[0])
    fewest = FEWEST_MASKED_SPARSE_CELLS if masked and len(holes[0]) else FEWEST_SPARSE_CELLS
    if listed_only or (fewest < height * width > listed / SPARSE_BELOW):
        known = sparse.csr_array(known)
        tile_width = width * (32 * height + TILE_CELLS // 8) // max(listed, 1)
    else:
        known = known if isinstance(known, np.ndarray) else known.toarray()
        tile_width = TILE_CELLS // height
    tile_count = max(width // max(tile_width, 8 * PADDING), 1) if tiled else 1
    edges = [min(padded(width * at // tile_count), width) for at in range(tile_count + 1)]
    scale = scale_near(found.total / max(found.nonzero, 1))
    tiles = [_tile(*piece, scale, arena) for piece in _cut(known, holes, edges)]
    ridge = ABSENT_WEIGHT * found.observed / (height * width)
    return PackedRegion(found, scale, tiles, ridge if listed_only else 1.0)


def block_table(regions: Sequence[PackedRegion]) -> NDArray[Any]:
    """Describe the regions' tiles to the kernels, as if side by side in one matrix."""
    records, start = [], 0
    for region in regions:
        height, width = region.survey.shape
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


_NO_CELLS = Listing(np.zeros((4, 0), dtype=np.float32), 0)


def _locate(listing: Listing) -> tuple[int, int]:
    return (listing.lines.ctypes.data, listing.length) if listing.length else (0, 0)


def _cut(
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


def _tile(
    known: Matrix, holes: tuple[Integers, Integers], columns: slice, scale: float, arena: Arena
) -> Tile:
    width = columns.stop - columns.start
    dense, stored = None, _NO_CELLS
    if isinstance(known, np.ndarray):
        values = dense = arena.take(known.shape[0], padded(width))
        np.multiply(known, 1 / scale, out=dense[:, :width], casting="same_kind")
    else:
        cells = known.tocoo()
        stored = _listing(arena, 3, cells.row, cells.col, cells.data / scale)
        values = stored.values
    wide = values.astype(np.float64).ravel()
    return Tile(columns, dense, stored, _listing(arena, 4, *holes), float(wide @ wide))


def _listing(
    arena: Arena, lines: int, rows: Integers, columns: Integers, values: Floats | None = None
) -> Listing:
    if not len(rows):
        return _NO_CELLS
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
