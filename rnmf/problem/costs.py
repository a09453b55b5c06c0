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
WORKER_SECONDS = 0.54e-9, 51e-6
REDIS_SECONDS = 0.36e-9, 14e-6
"""CPU time for each byte and each message, in or out. `benchmarks/crews.py` measures these."""
BORDER, BUSIEST_BORDER, NEIGHBORS = 4.3, 5.4, 4.8
"""Far from a map's edge: a share's border over the root of its regions, and members in a round."""
UNEVENNESS = 1.08
"""The largest share of a colour over the mean, in crews of more than four."""
ROUNDS_COST = 1.27
"""Going colour by colour finds less in the cache than a lone worker's sweep across the map."""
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
    by_color = ROUNDS_COST * (UNEVENNESS if crew_size > 4 else 1) * np.bincount(graph.colors, work)
    arithmetic = np.maximum(by_color / (crew_size * threads), work.mean()).sum()

    share, vote_rounds = len(work) / crew_size, np.ceil(np.log2(crew_size) / 2)
    rounds = graph.color_count if len(graph.edges) else 0
    neighbors = min(crew_size - 1, NEIGHBORS * (1 - crew_size**-0.5))
    messages = 2 * (rounds * neighbors + min(crew_size - 1, 3 * vote_rounds))

    def mail_seconds(border: float, prices: tuple[float, float]) -> float:
        regions = min(share, border * share**0.5 * (1 - 1 / crew_size)) if rounds else 0
        size = 2 * regions * 4 * rank * (len(data.rows) + data.widths.mean())
        return float(size * prices[0] + messages * prices[1])

    barriers = (rounds + vote_rounds) * (SECONDS_PER_BARRIER + 2 * delay)
    worker = arithmetic + mail_seconds(BUSIEST_BORDER, WORKER_SECONDS) + barriers
    redis = np.ceil(crew_size / servers) * mail_seconds(BORDER, REDIS_SECONDS)
    # A server takes borders in while its members update their interiors. They wait for the rest.
    return float(max(worker + redis / 2, redis))


def useful_crew(
    data: Dataset, graph: Graph, rank: int, loss: Loss, threads: int, servers: int = 1
) -> int:
    sizes, plan = np.arange(1, min(len(data.regions), LARGEST_CREW) + 1), (data, graph, rank, loss)
    seconds = [iteration_seconds(*plan, threads, size, servers) for size in sizes.tolist()]
    return int(sizes[np.argmin(seconds / (1 - LEAST_GAIN) ** np.log2(sizes))])
