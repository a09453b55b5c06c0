"""Storing a crew's model: each member writes its own regions, and the leader commits them all.

The leader names the model, and asks again and again until every helper has found room.
"""

import json
from dataclasses import replace
from functools import cached_property
from itertools import chain, count

from rnmf.core.factorization import Factorization
from rnmf.engine.crew import LEADER
from rnmf.engine.exchange import Exchange
from rnmf_service.store import chunks
from rnmf_service.store.errors import DiskFullError
from rnmf_service.store.factors import Blocks, encode_share, stored_factors
from rnmf_service.store.models import EncodedModel, encode_model
from rnmf_service.store.tables import StoredModel
from rnmf_workers.attempt import Attempt


class _ShareWriter:
    def __init__(self, attempt: Attempt, id: str, member: int, share: Factorization) -> None:
        self._attempt = attempt
        self.blocks, rows = encode_share(id, member, share)
        self.unwritten, self.has_written = list(chunks.batches(rows)), False

    def write(self, leave: int = 0) -> None:
        """Write short transactions, going on from wherever an earlier call failed."""
        while len(self.unwritten) > leave:
            with self._attempt.worker.store.write() as session:
                chunks.put_draft(session, self.unwritten[-1], self._attempt.hold_job)
            self.unwritten.pop()
            self.has_written = True


def store_share(attempt: Attempt, exchange: Exchange, share: Factorization) -> None:
    """Take a helper's part."""
    writer = None
    for step in (f"model {number}" for number in count()):
        id = exchange.receive(step, [LEADER])[LEADER].decode()
        writer = writer or _ShareWriter(attempt, id, exchange.member, share)
        has_room = attempt.finds_room(writer.write)
        exchange.send(step, {LEADER: json.dumps(writer.blocks if has_room else None).encode()})
        if has_room:
            return


class Result:
    """The leader's part. Its methods may be called again after an error of the database."""

    def __init__(self, attempt: Attempt, exchange: Exchange, share: Factorization) -> None:
        self._attempt, self._exchange, self._share = attempt, exchange, share
        self._id = StoredModel.new_id()
        self._is_whole = len(share.weights) == len(share.columns)
        self._awaited = [] if self._is_whole else list(range(1, exchange.size))
        self._blocks: Blocks = {}
        self._step = 0
        self._ask()

    @cached_property
    def _own(self) -> _ShareWriter:
        return _ShareWriter(self._attempt, self._id, LEADER, self._share)

    def encode(self) -> EncodedModel:
        """Store the shares. Alone, it leaves one batch to the transaction that ends the job."""
        self._store(leave=int(self._is_whole))
        rest = chain(*self._own.unwritten)
        encoded = encode_model(self._attempt.job, self._id, self._share, self._blocks, rest)
        return encoded._replace(has_draft=self._own.has_written or not self._is_whole)

    def whole_model(self) -> Factorization:
        """Give a model that reads its regions from the crew's draft, as it needs them."""
        if self._is_whole:
            return self._share
        self._store(leave=0)
        store, regions = self._attempt.worker.store, list(self._share.columns)
        basis, weights = stored_factors(store, self._id, regions, self._blocks)
        return replace(self._share, basis=basis, weights=weights)

    def _ask(self) -> None:
        self._exchange.send(f"model {self._step}", dict.fromkeys(self._awaited, self._id.encode()))

    def _store(self, leave: int) -> None:
        self._own.write(leave)
        self._blocks |= self._own.blocks
        answers = self._exchange.receive(f"model {self._step}", self._awaited)
        for helper, answer in answers.items():
            if (blocks := json.loads(answer)) is not None:
                self._blocks |= blocks
                self._awaited.remove(helper)
        if self._awaited:
            self._step += 1
            self._ask()
            raise DiskFullError
