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

SECONDS_PER_MULTIPLY_ADD = 1 / 66e9
SECONDS_PER_BARRIER = 0.08e-3
WORKER_SECONDS = 0.40e-9, 24e-6
REDIS_SECONDS = 0.25e-9, 9e-6
"""CPU time for each byte and each message, in or out. `benchmarks/crews.py` measures these."""
ROUNDS_COST = 1.28
"""A member's other work over a lone worker's: it copies borders, and shares the CPU's cache."""
BORDER, NEIGHBORS = 4.4, 6.4
"""Far from a map's edge: a share's border over the root of its regions, and its neighbours."""
BUSIEST = 1.3
"""The busiest member's traffic over the mean."""
MOST_ROUNDS, MESSAGES_PER_NEIGHBOR = 5, 3
"""On a planar map, unless it has fewer colours."""
FORMING_SECONDS = 0.5e-3
"""Forming a crew takes a hundred times this, and a fit about a hundred iterations."""
LEAST_GAIN = 0.15
"""The share of an iteration that a larger crew must save for each doubling."""
LARGEST_CREW = 64
USEFUL_SEARCHERS, MOST_SEARCHERS = 4, 8
"""A search can tell about this many of its next trials, and now and then the second number."""
TRIAL_RANK, TRIAL_ITERATIONS = 8, 60
"""A usual trial, with its start and its hidden cells counted as further iterations."""
SHORTEST_SHARED_TRIAL = 0.1
"""In seconds. Shorter ones are over before a crew has formed."""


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


def trial_seconds(data: Dataset, share: float, loss: Loss, threads: int) -> float:
    """Model one trial of the search for "auto", on a share of the data."""
    work = share * float(region_work(data, TRIAL_RANK).sum()) * loss.relative_cost
    return work * TRIAL_ITERATIONS * SECONDS_PER_MULTIPLY_ADD / threads


def iteration_seconds(
    data: Dataset,
    graph: Graph,
    rank: int,
    loss: Loss,
    threads: int,
    crew_size: int,
    servers: int = 1,
    delay: float = 0,
) -> float:
    """Model one iteration, given the Redis servers and the seconds that a link takes each way."""
    work = region_work(data, rank) * loss.relative_cost * SECONDS_PER_MULTIPLY_ADD
    if crew_size == 1:
        return float(max(work.sum() / threads, work.max()))
    share, inland = len(work) / crew_size, 1 - crew_size**-0.5
    # A region waits for its neighbours of earlier colours, however many workers there are.
    divided = max(work.sum() / (crew_size * threads), graph.color_count * work.mean(), work.max())
    rounds = min(graph.color_count, MOST_ROUNDS) if len(graph.edges) else 0
    vote_rounds = np.ceil(np.log2(crew_size) / 2)

    borrowed = min(len(work) - share, BORDER * share**0.5 * inland) if rounds else 0
    size = 2 * borrowed * 4 * rank * (len(data.rows) + data.widths.mean())
    borders = min(rounds, MESSAGES_PER_NEIGHBOR) * min(crew_size - 1, NEIGHBORS * inland)
    mail = np.array([size, 2 * (borders + min(crew_size - 1, 3 * vote_rounds))])

    barriers = (rounds + vote_rounds) * (SECONDS_PER_BARRIER + 2 * delay)
    worker = ROUNDS_COST * divided + BUSIEST * mail @ WORKER_SECONDS + barriers
    redis = np.ceil(crew_size / servers) * mail @ REDIS_SECONDS
    # A server takes borders in while its members update their interiors. They wait for the rest.
    return float(max(worker + redis / 2, redis))


def useful_crew(
    data: Dataset, graph: Graph, rank: int, loss: Loss, threads: int, servers: int = 1
) -> int:
    sizes, plan = np.arange(1, min(len(data.regions), LARGEST_CREW) + 1), (data, graph, rank, loss)
    seconds = np.array(
        [iteration_seconds(*plan, threads, size, servers) for size in sizes.tolist()]
    )
    seconds += FORMING_SECONDS * (sizes > 1)
    return int(sizes[np.argmin(seconds / (1 - LEAST_GAIN) ** np.log2(sizes))])
