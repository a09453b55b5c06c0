"""The rules that pick a setting from held-out losses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Floats

STANDARD_ERRORS = 2
PRICE = 0.02
"""A pattern must lower the loss by this share of the lowest, or of the whole gain over rank 1."""
LEAST_PRICE = 1e-4
"""As a share of that gain, so that an exact fit is not improved on by rounding."""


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


def price_pattern(losses: Mapping[int, float]) -> float:
    """Give the loss that each pattern must save, from the losses at some ranks, 1 among them."""
    lowest = min(losses.values())
    gain = losses[1] - lowest
    return max(PRICE * min(lowest, gain), LEAST_PRICE * gain)
