"""Who in a crew holds which regions, and the steps that they all take together."""

import io
import json
import math
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.engine.exchange import Exchange

LEADER = 0
FAN_OUT = 4
"""Each round of a vote multiplies by this the members that one has heard from."""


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
        return self.holding(self.owners[regions])

    def holding(self, owners: Integers) -> "Crew":
        """Give the same members with other shares."""
        crew = Crew(self.exchange, owners)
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

    def vote(self, rows: Floats, motion: int) -> tuple[list[float], int]:
        """Give everyone the sum of each column over all regions, and the leader's motion.

        No member collects for the rest. The sums are exact until they are rounded, once, so they
        depend neither on who holds a region nor on the order of the messages.
        """
        columns = rows.T.tolist()
        if not self._helpers:
            return list(map(_total, columns)), motion
        ballots = self._tell_all([motion, *map(_exact_terms, columns)])
        (motion, *_), *sums = zip(*ballots, strict=True)
        return [_total([term for terms in column for term in terms]) for column in sums], motion

    def _tell_all(self, value: Any) -> list[Any]:
        """Give everyone each member's small JSON value, by Bruck's all-gather."""
        member, size = self.exchange.member, self.exchange.size
        known = [value]  # This member's, then those of the members after it.
        while (count := len(known)) < size:
            step, gaps = self.next_step(), range(count, min(FAN_OUT * count, size), count)
            message, senders = json.dumps(known).encode(), [(member + gap) % size for gap in gaps]
            self.exchange.send(step, {(member - gap) % size: message for gap in gaps})
            received = self.exchange.receive(step, senders)
            known += [each for sender in senders for each in json.loads(received[sender])]
        return [known[(at - member) % size] for at in range(size)]

    def _gather(self, message: bytes) -> list[bytes]:
        step = self.next_step()
        if not self.leads:
            self.exchange.send(step, {LEADER: message})
            return []
        received = self.exchange.receive(step, self._helpers)
        return [message, *(received[helper] for helper in self._helpers)]


def _total(terms: list[float]) -> float:
    try:
        return math.fsum(terms)
    except ValueError:  # Infinities of both signs.
        return math.nan


def _exact_terms(terms: list[float]) -> list[float]:
    """Give a few numbers whose sum is exactly that of these."""
    kept: list[float] = []
    while rest := _total([*terms, *(-term for term in kept)]):
        kept.append(rest)
        if not math.isfinite(rest):
            break
    return kept


def _encode(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _decode(message: bytes) -> Arrays:
    with np.load(io.BytesIO(message)) as arrays:
        return dict(arrays)
