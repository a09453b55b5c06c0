"""Whether patterns come back when the data is resampled."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from rnmf.core.arrays import Floats, Integers

STABLE, SHAKY = 0.95, 0.9
"""From the first cosine a pattern has come back. Under the second, readers are warned."""
MOST_COMPARED_ROWS = 2048


class Recurrence(NamedTuple):
    """Some patterns, a row each, and each one's lowest cosine with its match in resamples."""

    patterns: Floats
    cosines: Floats

    @classmethod
    def among(cls, versions: Sequence[Floats]) -> Self:
        first, *others = versions
        return cls(first, np.min([match_patterns(first, other)[1] for other in others], axis=0))

    def rate(self, patterns: Floats) -> Floats:
        """Give the stability of a final fit's patterns. One that is like none of these is low."""
        partners, likeness = match_patterns(patterns, self.patterns)
        cosines = self.cosines[partners]
        return np.where(likeness >= SHAKY, cosines, np.minimum(cosines, likeness))


def compared_rows(height: int) -> Integers:
    """Give the rows by which patterns are compared: all, or an even spread of very many."""
    count = min(height, MOST_COMPARED_ROWS)
    return np.arange(count) * height // count


def match_patterns(ours: Floats, theirs: Floats) -> tuple[Integers, Floats]:
    """Pair the rows of two arrays one to one. Give each of ours its partner and their cosine."""
    lengths = np.outer(np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1))
    return match_cosines(ours @ theirs.T / np.where(lengths > 0, lengths, 1))


def match_cosines(cosines: Floats) -> tuple[Integers, Floats]:
    """The same from the table of cosines, choosing the pairs with the largest sum."""
    ours, partners = linear_sum_assignment(cosines, maximize=True)
    return partners, np.minimum(cosines[ours, partners], 1)
