"""A member's share of the data, with the held-out cells hidden before anything else sees it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rnmf.core.arrays import Integers, Matrix
from rnmf.core.calendar import weekdays
from rnmf.core.matrices import to_dense, with_absent_marked
from rnmf.engine.crew import Crew
from rnmf.engine.packing import Arena, PackedRegion, pack
from rnmf.engine.threads import Threads
from rnmf.evaluation.holdout import HeldOut, split
from rnmf.inputs import Dataset
from rnmf.kernels.simd.panels import padded
from rnmf.params import Holdout
from rnmf.problem.costs import is_listed_only, visited_cells

NUMPY_BOUND_CELLS = 30_000
"""Regions this large spend their time inside NumPy, where threads can overlap."""
MOST_CELLS_SPLIT_DENSE = 2**15
"""Hiding cells of a sparse matrix this small costs more than filling it in."""


@dataclass
class Training:
    data: Dataset
    crew: Crew
    threads: Threads
    holdouts: Sequence[Holdout] = ()
    """Applied in turn. The cells of the last are kept in `held`."""
    held: dict[int, HeldOut] = field(default_factory=dict)

    @cached_property
    def listed_only(self) -> bool:
        observed = self.data.cell_count - int(self.data.tallies.missing.sum())
        return is_listed_only(self.data.absent, observed, self.data.cell_count)

    @cached_property
    def numpy_work(self) -> float:
        """The `work` to declare for a NumPy pass over this member's regions."""
        return np.inf if visited_cells(self.data).mean() > NUMPY_BOUND_CELLS else 0

    def weekdays(self) -> list[Integers | None]:
        """Give the weekdays of each own region's columns, or None where they are not days."""
        daily = self.data.calendar and self.data.calendar["period"] == "day"
        return [weekdays(self.data.columns[at]) if daily else None for at in self.crew.own]

    def matrix(self, index: int) -> Matrix:
        """Read one region's training cells."""
        matrix = self.data.matrices[index]
        if self.holdouts and math.prod(matrix.shape) <= MOST_CELLS_SPLIT_DENSE:
            matrix = to_dense(matrix, self.data.absent)
        for holdout in self.holdouts:
            matrix, self.held[index] = split(self.data, index, matrix, holdout)
        return with_absent_marked(matrix, self.data.absent, self.listed_only)

    def pack(
        self,
        *,
        tiled: bool,
        masked: bool = False,
        visit: Callable[[int, Matrix, PackedRegion], None] | None = None,
    ) -> list[PackedRegion]:
        """Read and pack this member's regions, holding one unpacked matrix on each thread."""
        own, listed_only = self.crew.own, self.listed_only
        arena = Arena(len(self.data.rows) * int(padded(self.data.widths[own]).sum()))

        def read(index: int) -> PackedRegion:
            matrix = self.matrix(index)
            region = pack(matrix, arena, listed_only=listed_only, tiled=tiled, masked=masked)
            if visit:
                visit(index, matrix, region)
            return region

        return self.threads.map(read, own.tolist(), self.numpy_work, "reading the data")
