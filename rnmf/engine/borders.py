"""Sums over a map's edges, whose two ends different members may hold."""

from collections.abc import Callable

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.engine.crew import Crew

VALUES_AT_ONCE = 2**16


def sum_over_edges(
    crew: Crew, edges: Integers, lines: Floats, measure: Callable[[Floats, Floats], Floats]
) -> float:
    """Give everyone the sum, over edges and values, of `measure` of the two ends' lines.

    `lines` has one for each own region. An edge is measured by the holder of its first end.
    """
    member, (takers, givers) = crew.exchange.member, crew.owners[edges].T
    lent, borrowed = (
        {
            other: np.unique(edges[crossing & (others == other), 1])
            for other in np.unique(others[crossing]).tolist()
        }
        for others, crossing in (
            (takers, (givers == member) & (takers != member)),
            (givers, (takers == member) & (givers != member)),
        )
    )
    line_of, held = np.zeros(len(crew.owners), dtype=np.int64), [crew.own, *borrowed.values()]
    line_of[np.concatenate(held)] = np.arange(sum(map(len, held)))
    step = crew.next_step()
    crew.exchange.send(step, {to: lines[line_of[at]].tobytes() for to, at in lent.items()})
    if received := crew.exchange.receive(step, borrowed.keys()):
        theirs = np.frombuffer(b"".join(received[other] for other in borrowed), lines.dtype)
        lines = np.vstack([lines, theirs.reshape(-1, lines.shape[1])])
    ends, count = line_of[edges[takers == member]], max(VALUES_AT_ONCE // lines.shape[1], 1)
    terms = np.empty(len(ends))
    for start in range(0, len(ends), count):
        a, b = ends[start : start + count].T
        terms[start : start + count] = measure(lines[a], lines[b]).sum(axis=1)
    return crew.vote(terms[:, None], 0)[0][0]
