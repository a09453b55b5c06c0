"""The dates behind a matrix of members by items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats, Integers


class Timeline(NamedTuple):
    """One entry for each row, column and day on which something was bought.

    The matrix stays the authority on amounts: it nets returns, and may hold only bought-or-not.
    """

    rows: Integers
    columns: Integers
    days: Integers
    """Counted from 1970-01-01."""
    amounts: Floats
    lines: Integers

    def where(self, kept: NDArray[np.bool_]) -> "Timeline":
        return self if kept.all() else Timeline._make(part[kept] for part in self)

    def move(self, rows: Integers | None = None, columns: Integers | None = None) -> "Timeline":
        """Give each row and column its new position. Those at -1 are dropped."""
        moved = self._replace(
            rows=self.rows if rows is None else rows[self.rows],
            columns=self.columns if columns is None else columns[self.columns],
        )
        return moved.where((moved.rows >= 0) & (moved.columns >= 0))

    def add_up(self, shape: tuple[int, int]) -> sparse.csr_array:
        """Give the amounts by row and column."""
        return sparse.csr_array((self.amounts, (self.rows, self.columns)), shape, dtype=np.float64)

    def day_at(self, share: float) -> int:
        """Give the first day by whose end this share of the lines was rung up."""
        first = int(self.days.min())
        so_far = np.cumsum(np.bincount(self.days - first, self.lines))
        return first + int(np.searchsorted(so_far, share * so_far[-1]))
