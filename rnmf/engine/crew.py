"""Who in a crew holds which regions, and the steps that they all take together."""

import io
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import reverse_cuthill_mckee

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.engine.exchange import Exchange
from rnmf.inputs import Graph

LEADER = 0
SMOOTHINGS = 10


def assign_regions(graph: Graph, work: Floats, size: int) -> Integers:
    """Give each region's member, cutting few edges and balancing the work in each colour.

    Regions are put on a line that keeps neighbours close, and each colour is cut along it.
    """
    line = line_up(graph)
    owners = np.zeros(len(work), dtype=np.int64)
    for color in range(graph.color_count):
        regions = line[graph.colors[line] == color]
        middles = np.cumsum(work[regions]) - work[regions] / 2
        owners[regions] = middles * size // work[regions].sum()
    return owners


def line_up(graph: Graph) -> Integers:
    """Start from a banded order, and move each region towards its neighbours, which halves cuts.

    The arithmetic is in integers, so that members on any CPU find the same line.
    """
    links = (graph.adjacency > 0).astype(np.int64)
    line, sizes = reverse_cuthill_mckee(links, symmetric_mode=True), 1 + links.sum(axis=1)
    for _ in range(SMOOTHINGS):
        positions = np.argsort(line) << 16
        for _ in range(SMOOTHINGS):
            positions = (positions + links @ positions) // sizes
        line = np.argsort(positions, stable=True)
    return np.asarray(line)


class Crew:
    """Every member calls the same methods in the same order. Alone, they cost nothing."""

    def __init__(self, exchange: Exchange, owners: Integers) -> None:
        self.exchange, self.owners = exchange, owners
        self.leads = exchange.member == LEADER
        self.own = np.flatnonzero(owners == exchange.member)
        self._helpers = range(1, exchange.size)
        self._by_member = np.argsort(np.argsort(owners, kind="stable"))
        self._steps = count()

    def among(self, regions: Integers) -> "Crew":
        """Give the same members with only some of the regions. Some may then hold none."""
        crew = Crew(self.exchange, self.owners[regions])
        crew._steps = self._steps
        return crew

    def next_step(self) -> str:
        return str(next(self._steps))

    def gather_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Turn a row for each own region into, on the leader, a row for every region."""
        if not self._helpers:
            return rows
        parts = [np.frombuffer(part, rows.dtype) for part in self._gather(rows.tobytes())]
        return (
            np.concatenate(parts).reshape(-1, *rows.shape[1:])[self._by_member] if parts else rows
        )

    def gather_parts(self, parts: Sequence[Floats]) -> list[Floats]:
        """The same for float32 vectors of any lengths. Helpers get an empty list."""
        if not self._helpers:
            return list(parts)
        lengths = self.gather_rows(np.array([len(part) for part in parts], dtype=np.int64))
        messages = self._gather(b"".join(part.tobytes() for part in parts))
        pieces: list[Floats] = []
        for member, message in enumerate(messages):
            ends = np.cumsum(lengths[self.owners == member])
            pieces += np.split(np.frombuffer(message, np.float32), ends)[:-1]
        return [pieces[at] for at in self._by_member] if self.leads else []

    def gather_arrays(self, arrays: Arrays) -> list[Arrays]:
        """Give the leader every member's arrays."""
        if not self._helpers:
            return [arrays]
        return [_decode(message) for message in self._gather(_encode(arrays))]

    def broadcast(self, values: Floats) -> Floats:
        """Give everyone the leader's values, as a float64 vector."""
        vector = np.asarray(values, dtype=np.float64).ravel()
        if not self._helpers:
            return vector
        step = self.next_step()
        if not self.leads:
            return np.frombuffer(self.exchange.receive(step, [LEADER])[LEADER], np.float64)
        self.exchange.send(step, dict.fromkeys(self._helpers, vector.tobytes()))
        return vector

    def add_up(self, rows: Floats) -> Floats:
        """Give everyone the sum over all regions, added in region order whoever holds them."""
        return self.broadcast(self.gather_rows(rows).sum(axis=0))

    def _gather(self, message: bytes) -> list[bytes]:
        step = self.next_step()
        if not self.leads:
            self.exchange.send(step, {LEADER: message})
            return []
        received = self.exchange.receive(step, self._helpers)
        return [message, *(received[helper] for helper in self._helpers)]


def _encode(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _decode(message: bytes) -> Arrays:
    with np.load(io.BytesIO(message)) as arrays:
        return dict(arrays)
