"""Sums over a map's edges, whose two ends different members may hold."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.engine.crew import Crew

VALUES_AT_ONCE = 2**16


def sum_over_edges(
    crew: Crew, edges: Integers, lines: Floats, measure: Callable[[Floats, Floats], Floats]
) -> float:
    """Give everyone the sum, over edges and values, of `measure` of the two ends' lines.

    `lines` has one for each own region. An edge is measured by the holder of its first end.
    """
    lines, line_of = _borrow_lines(crew, edges, lines)
    ends = line_of[edges[crew.owners[edges[:, 0]] == crew.exchange.member]]
    terms, count = np.empty(len(ends)), max(VALUES_AT_ONCE // lines.shape[1], 1)
    for start in range(0, len(ends), count):
        a, b = ends[start : start + count].T
        terms[start : start + count] = measure(lines[a], lines[b]).sum(axis=1)
    return crew.vote(terms[:, None], 0)[0][0]


def sum_neighbors(crew: Crew, adjacency: sparse.csr_array, lines: Floats) -> Floats:
    """Give each own region the weighted sum of its neighbours' lines, added in region order."""
    lines, line_of = _borrow_lines(crew, np.column_stack(adjacency.tocoo().coords), lines)
    own = adjacency[crew.own]
    links = own.data, line_of[own.indices], own.indptr
    return np.asarray(sparse.csr_array(links, shape=(len(crew.own), len(lines))) @ lines)


def _borrow_lines(crew: Crew, edges: Integers, lines: Floats) -> tuple[Floats, Integers]:
    """Add the lines of the second ends of own regions' edges, and give each region's line."""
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
    return lines, line_of
