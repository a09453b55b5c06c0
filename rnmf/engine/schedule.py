"""When a member updates each of its regions, and when it sends those on its borders.

A region waits for its neighbours of earlier colours, and for nothing else. Its level is the most
borders that a chain of such waits crosses. So a crew needs a round for each level, not each colour,
and most regions can be updated in any round, while messages are under way.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from rnmf.core.arrays import Integers
from rnmf.inputs import Graph


class Round(NamedTuple):
    """Regions to update before and after sending, and by member those to send and to receive."""

    border: Integers
    interior: Integers
    outgoing: dict[int, Integers]
    incoming: dict[int, Integers]

    def renumbered(self, numbers: Integers) -> "Round":
        outgoing, incoming = (
            {member: numbers[regions] for member, regions in messages.items()}
            for messages in (self.outgoing, self.incoming)
        )
        return Round(numbers[self.border], numbers[self.interior], outgoing, incoming)


def plan_rounds(graph: Graph, owners: Integers, member: int) -> list[Round]:
    """Give every member as many rounds. Alone, it has one: a sweep across the map."""
    own = np.flatnonzero(owners == member)
    if len(own) == len(owners):
        return [Round(own[:0], _sweep(graph, own), {}, {})]
    reader, read = graph.adjacency.tocoo().coords
    crosses, waits = owners[reader] != owners[read], graph.colors[read] < graph.colors[reader]
    levels, is_pair = np.zeros(len(owners), dtype=np.int64), owners.max() == 1
    waiting = np.flatnonzero(waits)
    colors = graph.colors[reader[waiting]]
    for links in np.split(waiting[np.argsort(colors)], np.cumsum(np.bincount(colors))):
        ready = levels[read[links]]
        # Two members send in turn, which takes fewer messages. More would need many more rounds.
        pause = (ready + owners[reader[links]]) % 2 if is_pair else 0
        np.maximum.at(levels, reader[links], ready + crosses[links] * (1 + pause))
    count = int(levels.max()) + 1
    deadlines = np.where(waits, levels[reader], count) - 1

    def messages(mine: Integers, theirs: Integers) -> list[dict[int, Integers]]:
        by_round: list[dict[int, Integers]] = [{} for _ in range(count)]
        links = np.flatnonzero(crosses & (owners[mine] == member))
        others = owners[theirs[links]]
        for other in np.unique(others).tolist():
            shared = links[others == other]
            for number, regions in _bundle(read[shared], levels, deadlines[shared]).items():
                by_round[number][other] = regions
        return by_round

    sweep = _sweep(graph, own)
    turns = np.maximum(levels[sweep], np.arange(len(own)) * count // max(len(own), 1))
    rounds, outgoing, incoming = [], messages(read, reader), messages(reader, read)
    for number, (out, into) in enumerate(zip(outgoing, incoming, strict=True)):
        is_sent = np.isin(sweep, np.concatenate([own[:0], *out.values()]))
        turns[is_sent] = -1
        rounds.append(Round(sweep[is_sent], sweep[turns == number], out, into))
    return rounds


def _bundle(regions: Integers, levels: Integers, deadlines: Integers) -> dict[int, Integers]:
    """Give the fewest messages, by round: each goes when it must, with all that is ready."""
    messages = {}
    while len(regions):
        is_ready = levels[regions] <= (number := int(deadlines.min()))
        messages[number] = np.unique(regions[is_ready])
        regions, deadlines = regions[~is_ready], deadlines[~is_ready]
    return messages


def _sweep(graph: Graph, regions: Integers) -> Integers:
    """Order regions across the map, so that neighbours' factors are still in cache."""
    if not len(regions):
        return regions
    is_all = len(regions) == len(graph.nodes)
    links = graph.adjacency if is_all else graph.adjacency[regions][:, regions]
    return np.asarray(regions[reverse_cuthill_mckee(links, True)])
