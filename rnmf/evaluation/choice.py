"""The rule that picks a setting from held-out losses."""

from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Floats

STANDARD_ERRORS = 2


class Choice(NamedTuple):
    chosen: int
    best: int
    excess: Floats
    """Each candidate's mean loss above the best one's."""
    standard_error: Floats
    """The standard error of each `excess`."""

    @property
    def close(self) -> np.typing.NDArray[np.bool_]:
        """Which candidates the evidence cannot tell from the best."""
        return self.excess <= STANDARD_ERRORS * self.standard_error


def simplest_near_best(losses: Floats) -> Choice:
    """Choose the first candidate within two paired standard errors of the best.

    `losses` is candidates x samples, the simplest candidate first. Samples are splits or blocks
    of cells that all candidates share, so what makes a sample hard cancels in the differences.
    """
    best = int(losses.mean(axis=1).argmin())
    differences = losses - losses[best]
    spread = np.sqrt(differences.var(axis=1) / max(losses.shape[1] - 1, 1))
    choice = Choice(best, best, differences.mean(axis=1), spread)
    return choice._replace(chosen=int(choice.close.argmax()))
