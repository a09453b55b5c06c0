"""Estimates of a fit's work and time, from labels and tallies alone."""

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.loss import Loss
from rnmf.core.matrices import Absent
from rnmf.inputs import Dataset, Graph

SPARSE_BELOW = 0.12
"""The share of non-zero and missing cells below which listing them beats visiting every cell."""
LISTED_ONLY_BELOW = 0.1
MOST_CELLS_FILLED = 2**22
TRIAL_SHARE = 0.1
"""The share of cells that the search for "auto" settings holds out."""

SECONDS_PER_MULTIPLY_ADD = 1 / 60e9
SECONDS_PER_BARRIER = 0.15e-3
SECONDS_PER_BYTE = 1.2e-9
MEMBERS_PER_REDIS = 3
"""Every byte passes one Redis thread, which is taken to keep up with this many members."""
SECONDS_PER_MEMBER = 40e-6
LEAST_GAIN = 0.15
"""The share of an iteration that a larger crew must save for each doubling."""
LARGEST_CREW = 64


def is_listed_only(absent: Absent, observed: float, cell_count: float) -> bool:
    """Whether to visit observed cells only. Filling is more accurate, where it is affordable."""
    return absent == "missing" and MOST_CELLS_FILLED < cell_count > observed / LISTED_ONLY_BELOW


def visited_cells(data: Dataset) -> Floats:
    """Give each region's cost in dense cells. A listed cell costs as much as several."""
    cells, tallies = len(data.rows) * data.widths.astype(np.float64), data.tallies
    observed = cells - tallies.missing
    if is_listed_only(data.absent, observed.sum(), cells.sum()):
        return np.asarray(observed / SPARSE_BELOW)
    return np.asarray(np.minimum(cells, (tallies.nonzero + tallies.missing) / SPARSE_BELOW))


def region_work(data: Dataset, rank: int) -> Floats:
    """Give each region's multiply-adds in one Frobenius iteration."""
    sides = len(data.rows) + data.widths
    return np.asarray(2 * rank * (visited_cells(data) + (rank + 10) * sides))


def iteration_seconds(
    data: Dataset, graph: Graph, rank: int, loss: Loss, threads: int, crew_size: int
) -> float:
    """Model one iteration: arithmetic, a barrier for each colour, bytes, and the leader's vote."""
    work = region_work(data, rank) * loss.relative_cost * SECONDS_PER_MULTIPLY_ADD
    if crew_size == 1:
        return float(max(work.sum() / threads, work.max()))
    by_color = np.bincount(graph.colors, work)
    arithmetic = np.maximum(by_color / (crew_size * threads), work.mean()).sum()
    # A share of a map has about the root of its regions on its border, to send and to receive.
    share = len(work) / crew_size
    border = min(share, 5 * share**0.5 * (1 - 1 / crew_size)) if len(graph.edges) else 0
    traffic = 2 * border * 4 * rank * (len(data.rows) + data.widths.mean())
    traffic *= max(1, crew_size / MEMBERS_PER_REDIS)
    barriers = (graph.color_count + 2) * SECONDS_PER_BARRIER + crew_size * SECONDS_PER_MEMBER
    return float(arithmetic + traffic * SECONDS_PER_BYTE + barriers)


def useful_crew(data: Dataset, graph: Graph, rank: int, loss: Loss, threads: int) -> int:
    sizes = np.arange(1, min(len(data.regions), LARGEST_CREW) + 1)
    seconds = [iteration_seconds(data, graph, rank, loss, threads, size) for size in sizes.tolist()]
    return int(sizes[np.argmin(seconds / (1 - LEAST_GAIN) ** np.log2(sizes))])
