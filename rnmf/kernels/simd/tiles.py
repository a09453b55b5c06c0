"""The innermost loops of the matrix products, unrolled so that a tile stays in registers.

At the ranks that people use, BLAS spends most of its time packing. These read the data in place.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from rnmf.kernels.compiling import instruction
from rnmf.kernels.simd.panels import PADDING, WORD, Grid
from rnmf.kernels.simd.vectors import (
    FUSABLE,
    LANES,
    REGISTER,
    ZEROS,
    add_lanes,
    broadcast,
    emit_prefetch,
    shuffle,
)

ROWS_AHEAD = 8
TILE_ROWS = 5
TILE_VECTORS = 4 if LANES == 16 else 2
"""With `TILE_ROWS`, as many sums as fit in the 32 or 16 registers beside their operands."""


def _cases(builder: Any, value: Any, most: int) -> Iterator[int]:
    """Emit the caller's loop body once for each of 1 to `most`, chosen by `value` at run time."""
    end = builder.append_basic_block()
    switch = builder.switch(value, end)
    for case in range(1, most + 1):
        block = builder.append_basic_block()
        switch.add_case(WORD(case), block)
        builder.position_at_end(block)
        yield case
        builder.branch(end)
    builder.position_at_end(end)


def _sums(builder: Any, rows: int, columns: int) -> list[list[Any]]:
    return [
        [cgutils.alloca_once_value(builder, ZEROS) for _ in range(columns)] for _ in range(rows)
    ]


def _add_product(builder: Any, cell: Any, a: Any, b: Any) -> None:
    term = builder.fmul(a, b, flags=FUSABLE)
    builder.store(builder.fadd(builder.load(cell), term, flags=FUSABLE), cell)


def _grids(context: Any, builder: Any, signature: Any, args: Any, count: int) -> list[Grid]:
    return [Grid(context, builder, signature.args[at], args[at]) for at in range(count)]


@instruction
def matmul_tile(_: Any, out: Any, coefficients: Any, source: Any, adding: Any) -> Any:
    """`out (+)= coefficients @ source`, for an `out` of at most one tile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, coefficients, source = _grids(context, builder, signature, args, 3)
        width = builder.udiv(out.shape[1], WORD(LANES))
        for rows in _cases(builder, out.shape[0], TILE_ROWS):
            for vectors in _cases(builder, width, TILE_VECTORS):
                sums = _sums(builder, rows, vectors)
                cells = [
                    (sums[i][j], out.pointer(WORD(i), WORD(j * LANES), REGISTER))
                    for i, j in product(range(rows), range(vectors))
                ]
                with builder.if_then(args[3]):
                    for cell, place in cells:
                        builder.store(builder.load(place, align=4), cell)
                with cgutils.for_range(builder, source.shape[0]) as loop:
                    line = [
                        builder.load(source.pointer(loop.index, WORD(j * LANES), REGISTER), align=4)
                        for j in range(vectors)
                    ]
                    for i in range(rows):
                        place = coefficients.pointer(WORD(i), loop.index, ir.FloatType(), True)
                        weight = broadcast(builder, builder.load(place))
                        for j in range(vectors):
                            _add_product(builder, sums[i][j], weight, line[j])
                for cell, place in cells:
                    builder.store(builder.load(cell), place, align=4)

    return types.void(out, coefficients, source, types.boolean), emit


@instruction
def matmul_transposed_tile(_: Any, out: Any, left: Any, right: Any) -> Any:
    """`out = left @ right.T`, for at most one tile. It always writes `TILE_VECTORS` columns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, left, right = _grids(context, builder, signature, args, 3)
        present = [builder.icmp_signed("<", WORD(j), right.shape[0]) for j in range(TILE_VECTORS)]
        lines = [builder.select(there, WORD(j), WORD(0)) for j, there in enumerate(present)]
        for rows in _cases(builder, left.shape[0], TILE_ROWS):
            sums = _sums(builder, rows, TILE_VECTORS)
            with cgutils.for_range_slice(builder, WORD(0), left.shape[1], WORD(LANES)) as (at, _):
                line = [builder.load(right.pointer(j, at, REGISTER), align=4) for j in lines]
                # Several rows read in step defeat the processor's own prefetcher.
                ahead = builder.mul(at, WORD(TILE_VECTORS))
                for cell in range(0, TILE_VECTORS * LANES, PADDING):
                    column = builder.add(ahead, WORD(cell))
                    emit_prefetch(builder, right.pointer(WORD(ROWS_AHEAD), column, REGISTER))
                for i in range(rows):
                    own = builder.load(left.pointer(WORD(i), at, REGISTER), align=4)
                    for j in range(TILE_VECTORS):
                        _add_product(builder, sums[i][j], own, line[j])
            for i in range(rows):
                kept = [
                    builder.select(there, builder.load(cell), ZEROS)
                    for there, cell in zip(present, sums[i], strict=True)
                ]
                dots = add_lanes(builder, kept)
                builder.store(dots, out.pointer(WORD(i), WORD(0), dots.type), align=4)

    return types.void(out, left, right), emit


@instruction
def transpose_tile(_: Any, out: Any, source: Any) -> Any:
    """`out = source.T` on one LANES x LANES square, of which either may hold only the top rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, source = _grids(context, builder, signature, args, 2)
        lines = []
        for i in map(WORD, range(LANES)):
            there = builder.icmp_signed("<", i, source.shape[0])
            place = source.pointer(builder.select(there, i, WORD(0)), WORD(0), REGISTER)
            lines.append(builder.select(there, builder.load(place, align=4), ZEROS))
        zips = np.arange(2 * LANES).reshape(2, LANES).T.reshape(2, LANES)
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(lines[: LANES // 2], lines[LANES // 2 :], strict=True)
            lines = [shuffle(builder, a, b, picks) for a, b in pairs for picks in zips]
        for i, line in enumerate(lines):
            with builder.if_then(builder.icmp_signed("<", WORD(i), out.shape[0])):
                builder.store(line, out.pointer(WORD(i), WORD(0), REGISTER), align=4)

    return types.void(out, source), emit
