"""The order in which one worker's threads visit its regions.

Any order that puts a region after its neighbours of earlier colours gives the same result. This one
sweeps across the map, so that neighbours' factors are still in cache when they are needed.
"""

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from rnmf.core.arrays import Integers
from rnmf.inputs import Graph


def sweep_order(graph: Graph, threads: int) -> Integers:
    """Give tasks: `~region` to prepare it, and `region` for its turn.

    Dependent tasks are kept some places apart, so that threads seldom wait for each other.
    """
    gap, times = 2 * threads, np.argsort(reverse_cuthill_mckee(graph.adjacency, True))
    near, far = graph.adjacency.tocoo().coords
    waiting = np.flatnonzero(graph.colors[far] < graph.colors[near])
    colors = graph.colors[near[waiting]]
    for waits in np.split(waiting[np.argsort(colors)], np.cumsum(np.bincount(colors))):
        np.maximum.at(times, near[waits], times[far[waits]] + gap)
    needed = times.copy()
    np.minimum.at(needed, near, times[far])
    regions = np.arange(len(times))
    order = np.argsort(np.concatenate([needed - gap, times]), stable=True)
    return np.concatenate([~regions, regions])[order]
