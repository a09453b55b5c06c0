"""Cutting a map into a crew's shares: even work, and short borders."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from rnmf.core.arrays import Floats, Integers
from rnmf.engine.crew import Crew
from rnmf.engine.exchange import Exchange
from rnmf.inputs import Graph

LANDMARKS = 4
STRAIGHTENINGS, SMOOTHINGS = 4, 8


def form_crew(exchange: Exchange, graph: Graph, work: Floats) -> Crew:
    """Share the regions out. The leader decides, since CPUs could cut a map differently."""
    owners: Integers = np.zeros(len(work), dtype=np.int64)
    crew = Crew(exchange, owners)
    if crew.leads:
        owners = assign_regions(graph, work, exchange.size)
    return crew.holding(crew.broadcast(owners.astype(np.float64)).astype(np.int64))


def assign_regions(graph: Graph, work: Floats, size: int) -> Integers:
    """Give each region's member."""
    links, work = sparse.csr_array(graph.adjacency > 0, dtype=np.float64), work / work.mean()
    # Islands are spread out: they are work that a member can do while it waits for others.
    owners, is_linked = np.zeros(len(work), dtype=np.int64), np.diff(links.indptr) > 0
    for part in (is_linked, ~is_linked):
        owners[part] = _divide(links[part][:, part], work[part], size)
    # Members take turns at the Redis servers, so this order spreads their traffic evenly.
    return np.argsort(np.argsort(_count_borrowed(links, owners, size), stable=True))[owners]


def _count_borrowed(links: sparse.csr_array, owners: Integers, size: int) -> Integers:
    """Give the number of other members' regions that each member has to receive."""
    members, regions = (sparse.eye_array(size, format="csr")[owners].T @ links).tocoo().coords
    return np.bincount(members[owners[regions] != members], minlength=size)


def _divide(links: sparse.csr_array, work: Floats, size: int) -> Integers:
    """Halve the map, and then each half."""
    owners = np.zeros(len(work), dtype=np.int64)
    if size > 1 and len(work) > 1:
        half = size // 2
        is_low = _halve(links, work, half / size)
        for side, first, members in ((is_low, 0, half), (~is_low, half, size - half)):
            owners[side] = first + _divide(links[side][:, side], work[side], members)
    return owners


def _halve(links: sparse.csr_array, work: Floats, share: float) -> NDArray[np.bool_]:
    """Cut off a share of the work in several directions, straighten the cuts, and take the best."""
    pieces = connected_components(links, directed=False)[1]
    # The regions' own order wins a tie, as members then read different blocks of stored data.
    heights = np.column_stack([np.arange(len(work)), _directions(links, pieces)])
    sizes = 1 + links.sum(axis=1)[:, None]
    for _ in range(1 + STRAIGHTENINGS):
        for _ in range(SMOOTHINGS):
            heights = (heights + links @ heights) / sizes
        # Pieces that no edge joins come one after another, so that at most one of them is cut.
        order = np.argsort(heights + pieces[:, None] * (1 + np.ptp(heights)), axis=0)
        is_low = np.empty(heights.shape, dtype=np.bool_)
        middles = np.cumsum(work[order], axis=0) - work[order] / 2
        np.put_along_axis(is_low, order, middles < share * work.sum(), axis=0)
        heights = 1.0 - is_low
    return np.asarray(is_low[:, ((links @ heights) * is_low).sum(axis=0).argmin()])


def _directions(links: sparse.csr_array, pieces: Integers) -> Floats:
    """Give a column for each pair of far-flung landmarks: how much nearer a region is to one."""
    ends, hops = np.cumsum(np.bincount(pieces)) - 1, [np.zeros(len(pieces))]
    for _ in range(1 + LANDMARKS):
        # The first landmark of each piece is arbitrary, and only serves to find the second.
        nearest = np.min(hops[2:] or hops[-1:], axis=0)
        hops.append(dijkstra(links, indices=np.lexsort((nearest, pieces))[ends], min_only=True))
    found, (one, other) = np.array(hops[2:]), np.triu_indices(LANDMARKS, 1)
    return np.ascontiguousarray((found[one] - found[other]).T)
