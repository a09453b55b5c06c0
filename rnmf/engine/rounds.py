"""Colour rounds over a member's regions, and the messages that keep its neighbours' copies true."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.engine.packing import PackedRegion, block_table, block_work
from rnmf.engine.schedule import Round, plan_rounds
from rnmf.engine.training import Training
from rnmf.inputs import Graph
from rnmf.kernels.layout import LINK, PLACE
from rnmf.kernels.scratch import aligned_zeros
from rnmf.kernels.simd.panels import padded
from rnmf.kernels.tasks import FRESH, PREPARED, UPDATED

Kernel = Callable[..., None]
REUSED_BYTES = 2**24
BATCH_FLOATS = 2**17


class Rounds:
    """Holds a place for each own region, then for each neighbour that another member holds."""

    def __init__(self, training: Training, graph: Graph, regions: Sequence[PackedRegion]) -> None:
        self._data, self._crew, self._threads = training.data, training.crew, training.threads
        own = self._crew.own
        self.adjacency = graph.adjacency / (graph.weights.mean() if len(graph.weights) else 1)
        self.adjacency.sort_indices()
        edges = self.adjacency[own]
        self.held = np.concatenate([own, np.setdiff1d(edges.indices, own)])
        place_of = np.zeros(len(graph.nodes), dtype=np.int64)
        place_of[self.held] = np.arange(len(self.held))

        self.blocks = block_table(regions)
        self._mean_work = float(block_work(self.blocks).sum()) / max(len(own), 1)
        self._links = np.zeros(edges.nnz, dtype=LINK)
        self._links["place"], self._links["weight"] = place_of[edges.indices], edges.data
        self.places = np.zeros(len(self.held), dtype=PLACE)
        self.places["height"] = padded(len(self._data.rows))
        self.places["width"] = padded(self._data.widths[self.held])
        self.places["color"] = graph.colors[self.held]
        self.places["degree"] = self.adjacency.sum(axis=1)[self.held]
        self.places["first_link"][: len(own)] = edges.indptr[:-1]
        self.places["end_link"][: len(own)] = edges.indptr[1:]

        if self._crew.exchange.size > 1:
            # Freeing one large block makes glibc reuse memory for messages, not map fresh pages.
            np.empty(REUSED_BYTES, dtype=np.uint8)
        plan = plan_rounds(graph, self._crew.owners, self._crew.exchange.member)
        self._rounds = [round_.renumbered(place_of) for round_ in plan]
        self._rank, self._ends = 0, np.zeros(1, dtype=np.int64)

    def new_state(self, rank: int) -> Floats:
        """Lay the places out for a rank, and give zeros for them all."""
        self._rank = self.places["rank"] = rank
        self._ends = np.cumsum([0, *self._sizes(self.held)])
        self.places["offset"] = self._ends[:-1]
        self._threads.reserve(rank, max(len(self._data.rows), int(self._data.widths.max())))
        return aligned_zeros(int(self._ends[-1]))

    def parts(self, state: Floats, at: int) -> tuple[Floats, Floats, Floats]:
        """Give views of a place's basis (rank x rows), weights (rank x columns) and scales."""
        rank, rows, columns = self._rank, len(self._data.rows), self._data.widths[self.held[at]]
        run = state[self._ends[at] : self._ends[at + 1]]
        middle, end = rank * padded(rows), len(run) - padded(rank)
        basis, weights = run[:middle].reshape(rank, -1), run[middle:end].reshape(rank, -1)
        return basis[:, :rows], weights[:, :columns], run[end : end + rank]

    def batches(self, state: Floats) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        """Give `parts` for many own places at once: their range, and views with a line for each."""
        rank, rows, widths = self._rank, len(self._data.rows), self._data.widths[self._crew.own]
        middle = rank * padded(rows)
        for first, end in pairwise(np.flatnonzero(np.diff(widths, prepend=0, append=0)).tolist()):
            size = int(self._ends[first + 1] - self._ends[first])
            for start in range(first, end, step := max(BATCH_FLOATS // size, 1)):
                stop = min(start + step, end)
                runs = state[self._ends[start] : self._ends[stop]].reshape(-1, size)
                basis, weights, scales = np.split(runs, [middle, size - padded(rank)], axis=1)
                shape = len(runs), rank, -1
                yield (
                    slice(start, stop),
                    basis.reshape(shape)[..., :rows],
                    weights.reshape(shape)[..., : widths[first]],
                    scales[:, :rank],
                )

    def run(
        self, kernel: Kernel, settings: Any, state: Floats, *, prepare: bool, bases_only: bool
    ) -> Floats:
        """Give every region its turn, and give each own region's loss and penalty.

        With `prepare`, the kernel visits a place, as task `~place`, before a turn reads it. That
        is never after the place has been received, since its sender waited for those turns.
        """
        stages = np.full(len(self.places), FRESH if prepare else PREPARED)
        sums = np.zeros((len(self.blocks), 2))
        for round_ in self._rounds:
            step = self._crew.next_step()
            self._launch(kernel, settings, round_.border, stages, sums)
            self._send(step, round_, state, bases_only)
            self._launch(kernel, settings, round_.interior, stages, sums)
            self._receive(step, round_, state, bases_only)
            for places in round_.incoming.values():
                stages[places] = UPDATED
        return sums

    def run_apart(self, kernel: Kernel, settings: Any, places: Integers) -> Floats:
        """Give some places a turn that reads no neighbour."""
        stages, sums = np.full(len(self.places), UPDATED), np.zeros((len(self.blocks), 2))
        stages[places] = PREPARED
        self._launch(kernel, settings, places, stages, sums)
        return sums

    def share(self, state: Floats) -> None:
        """Bring every copy of a neighbour up to date."""
        steps = [(self._crew.next_step(), round_) for round_ in self._rounds]
        for move in (self._send, self._receive):
            for step, round_ in steps:
                move(step, round_, state, False)

    def own_part(self, state: Floats) -> Floats:
        """Give a view of the own regions' states, in region order."""
        return state[: self._ends[len(self._crew.own)]]

    def pick(self, state: Floats, saved: Floats, regions: Integers | None) -> None:
        """Fill in the own regions that are among those of some member's `own_part`, or all."""
        regions = np.arange(len(self._data.regions)) if regions is None else regions
        starts = np.cumsum([0, *self._sizes(regions)])
        _, places, found = np.intersect1d(self._crew.own, regions, return_indices=True)
        for run, at in zip(self._runs(state, places, False), found, strict=True):
            run[:] = saved[starts[at] : starts[at + 1]]

    def _launch(
        self, kernel: Kernel, settings: Any, tasks: Integers, stages: Integers, sums: Floats
    ) -> None:
        if len(tasks):
            work = 3 * self._rank * self._mean_work * len(tasks)
            tables = self.blocks, self.places, self._links
            self._threads.run(kernel, work, tasks, stages, *tables, settings, sums)

    def _sizes(self, regions: Integers) -> Integers:
        lengths = padded(len(self._data.rows)) + padded(self._data.widths[regions])
        sizes: Integers = self._rank * lengths + padded(self._rank)
        return sizes

    def _runs(self, state: Floats, places: Integers, bases_only: bool) -> list[Floats]:
        starts = self._ends[places]
        basis = self._rank * padded(len(self._data.rows))
        ends = starts + basis if bases_only else self._ends[places + 1]
        return [state[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def _send(self, step: str, round_: Round, state: Floats, bases_only: bool) -> None:
        messages = {
            member: b"".join(run.data for run in self._runs(state, places, bases_only))
            for member, places in round_.outgoing.items()
        }
        if messages:
            self._crew.exchange.send(step, messages)

    def _receive(self, step: str, round_: Round, state: Floats, bases_only: bool) -> None:
        if not round_.incoming:
            return
        for member, message in self._crew.exchange.receive(step, round_.incoming.keys()).items():
            values = np.frombuffer(message, dtype=np.float32)
            for run in self._runs(state, round_.incoming[member], bases_only):
                run[:], values = values[: len(run)], values[len(run) :]
