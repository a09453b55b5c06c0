"""Passes over a sparse matrix with no holes, whose cells are grouped by line: by row or by column.

Line i of the factor being updated needs only the cells of line i, and for each the other factor's
K values at that cell:

    numerator[:, i] = sum over the line's cells (j, y) of t * other[:, j]

where t is y, or y / <mine[:, i], other[:, j]> for KL. So threads can share the lines, with
nothing to add up afterwards. A task is a run of lines. Zeros pad each line to whole groups of four
cells, and each task to whole registers, so that no loop branches on where a line ends.
"""

from typing import Any, NamedTuple

import numpy as np

from rnmf.kernels.algebra import clear, transpose
from rnmf.kernels.compiling import inner, kernel
from rnmf.kernels.gradients import TINY
from rnmf.kernels.layout import KL
from rnmf.kernels.listed import FOUR, ONE, THREE, TWO
from rnmf.kernels.passes import Pass, as_panel, sweep_panel
from rnmf.kernels.scratch import ESTIMATES, LEFT_BY_ROW, NUMERATOR, SUMS_BY_ROW
from rnmf.kernels.simd.panels import Panel, scratch_panel, window
from rnmf.kernels.simd.vectors import (
    LANES,
    load,
    log,
    maximum,
    splat,
    store,
    store_totals,
    total,
)
from rnmf.kernels.tasks import NO_TASK, draw

GROUP = 4
CELLS_IN_CACHE = 128
"""Cells to estimate at a time, so that their rows of `other` are still in cache afterwards."""


class Lines(NamedTuple):
    starts: Any
    """Where each line's cells begin, and where the last one's end."""
    owners: Any
    """Each group's line, counted from the first of its task."""
    positions: Any
    """Each cell's place along its line."""
    values: Panel
    """1 x cells."""


@kernel
def has_repeats(lines: Any, places: Any, last_line: Any) -> bool:
    """Whether cells that are listed line by line hold one twice. `last_line` begins as zeros."""
    for e in range(len(lines)):
        if last_line[places[e]] == lines[e] + 1:
            return True
        last_line[places[e]] = lines[e] + 1
    return False


@kernel
def count_cells(counts: Any, lines: Any) -> None:
    """Add each line's number of cells to `counts`. `lines` holds each cell's line."""
    for line in lines:
        counts[line] += 1


@kernel
def group_cells(
    positions: Any,
    out: Any,
    ends: Any,
    lines: Any,
    places: Any,
    values: Any,
    offset: int,
    factor: float,
) -> None:
    """Append cells to their `lines`, whose `ends` move on. `offset` is added to their `places`."""
    for e in range(len(lines)):
        at = ends[lines[e]]
        positions[at], out[at] = places[e] + offset, values[e] * factor
        ends[lines[e]] = at + 1


@kernel
def transpose_factor(out: Panel, factor: Panel) -> None:
    """`out = factor.T`, so that the K values of each position lie side by side."""
    transpose(as_panel(out), as_panel(factor))


@kernel
def run_lines(
    scratch: Panel,
    tickets: Any,
    thread: int,
    starts: Any,
    owners: Any,
    positions: Any,
    values: Panel,
    step: int,
    kind: int,
    loss: int,
    mine: Panel,
    other: Panel,
    out: Panel,
    sums: Any,
) -> None:
    """Visit the lines, `step` at a time. `mine` is K x lines, and `other` is transposed.

    `Pass.NUMERATOR` fills `out`. `Pass.SOLVE` sweeps `mine`, for the Gram matrix in `out`, and puts
    |Y|^2 - |Y - fit|^2 in `sums`. `Pass.LOSS` puts the sum of y log(y / fit) there.
    """
    rank = mine.shape[0]
    while True:
        ticket = draw(tickets, thread, len(sums))
        if ticket == NO_TASK:
            break
        first = ticket * step
        count = min(step, mine.shape[1] - first)
        own = window(mine, 0, rank, first, count)
        by_line = scratch_panel(scratch, LEFT_BY_ROW, count, other.shape[1])
        products = scratch_panel(scratch, SUMS_BY_ROW, count, other.shape[1])
        clear(products)
        if loss == KL:
            transpose(by_line, own)
        end = starts[first + count]
        for begin in range(starts[first], end, CELLS_IN_CACHE):
            terms = window(values, 0, 1, begin, min(CELLS_IN_CACHE, end - begin))
            if loss == KL:
                fits = scratch_panel(scratch, ESTIMATES, 1, terms.shape[1])
                _estimate(fits, owners, positions, begin, by_line, other)
                if kind == Pass.LOSS:
                    sums[ticket] += _sum_log_ratios(terms, fits)
                    continue
                for j in range(0, fits.shape[1], LANES):
                    store(fits, 0, j, load(terms, 0, j) / maximum(load(fits, 0, j), TINY))
                terms = fits
            _accumulate(products, owners, positions, begin, terms, other)
        if kind == Pass.SOLVE:
            numerator = scratch_panel(scratch, NUMERATOR, rank, count)
            transpose(numerator, products)
            sums[ticket] = sweep_panel(own, numerator, as_panel(out), scratch)
        elif kind == Pass.NUMERATOR:
            transpose(window(out, 0, rank, first, count), products)


@inner
def _estimate(fits: Panel, owners: Any, at: Any, begin: int, mine: Panel, other: Panel) -> None:
    """Give the fit at the cells from `begin` on."""
    for j in range(0, fits.shape[1], GROUP):
        e = np.uint64(begin + j)
        line = owners[e // FOUR]
        p, q, r, s = at[e], at[e + ONE], at[e + TWO], at[e + THREE]
        own = load(mine, line, 0)
        a, b = own * load(other, p, 0), own * load(other, q, 0)
        c, d = own * load(other, r, 0), own * load(other, s, 0)
        for k in range(LANES, mine.shape[1], LANES):
            own = load(mine, line, k)
            a, b = a + own * load(other, p, k), b + own * load(other, q, k)
            c, d = c + own * load(other, r, k), d + own * load(other, s, k)
        store_totals(fits, j, a, b, c, d)


@inner
def _accumulate(out: Panel, owners: Any, at: Any, begin: int, terms: Panel, other: Panel) -> None:
    """Add each cell's term, times its row of `other`, to its line's row of `out`."""
    for k in range(0, out.shape[1], LANES):
        for j in range(0, terms.shape[1], GROUP):
            e, t = np.uint64(begin + j), window(terms, 0, 1, j, GROUP)
            a = t[0, 0] * load(other, at[e], k) + t[0, 1] * load(other, at[e + ONE], k)
            b = t[0, 2] * load(other, at[e + TWO], k) + t[0, 3] * load(other, at[e + THREE], k)
            line = owners[e // FOUR]
            store(out, line, k, load(out, line, k) + (a + b))


@inner
def _sum_log_ratios(values: Panel, fits: Panel) -> float:
    lanes = splat(0)
    for j in range(0, fits.shape[1], LANES):
        y = load(values, 0, j)
        lanes += y * log(maximum(y / maximum(load(fits, 0, j), TINY), TINY))
    result: float = total(lanes)
    return result
