"""Days in blocks. Whatever is learnt for one comes from the others, or only the earlier ones."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.smoothing import smooth_days

_FIRST_BLOCKS = (0, 4, 7, 14, 21, 28, 42, 56, 70)
_BLOCK_DAYS = 28
_MEMORY = 280
"""In days."""


@dataclass(frozen=True)
class Blocks:
    """The days in blocks, which later days do not move. They are short while little is known."""

    days: int
    causal: bool
    skipped: int
    """So many of the first days are learnt from, and need no score."""

    @cached_property
    def starts(self) -> Integers:
        if not self.causal and self.days > 6 * _BLOCK_DAYS:
            return np.arange(0, self.days, _BLOCK_DAYS * (1 + (self.days > 10 * _BLOCK_DAYS)))
        starts = np.append(_FIRST_BLOCKS, np.arange(3 * _BLOCK_DAYS, self.days, _BLOCK_DAYS))
        return starts[starts < self.days]

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([*self.starts.tolist(), self.days])]

    def pool(self, sums: Floats) -> Floats:
        """Give each block, on the last axis, the sums of those that it may learn from."""
        width = max(int(np.diff(self.starts).max(initial=0)), _BLOCK_DAYS)
        return smooth_days(sums, _MEMORY / width, causal=self.causal, own=False)

    def pool_days(self, values: Floats) -> Floats:
        return self.pool(np.add.reduceat(values, self.starts, axis=-1))

    def repeat(self, values: Floats) -> Floats:
        return np.repeat(values, np.diff(self.starts, append=self.days), axis=-1)
