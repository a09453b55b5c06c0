"""The two distances between data and a fit, and all that differs between them outside kernels."""

from enum import IntEnum
from typing import Literal, Self

import numpy as np
from scipy.special import kl_div

from rnmf.core.arrays import Floats

LossName = Literal["frobenius", "kl"]
"""How parameters and model files spell a loss."""


def is_mostly_zero(nonzero: float, observed: float) -> bool:
    """Whether more than half of the observed cells are zero."""
    return bool(2 * nonzero < observed)


class Loss(IntEnum):
    """A beta-divergence. Its value is its beta, and is what compiled kernels are given."""

    KL = 1
    """Generalized Kullback-Leibler: the sum of y log(y / fit) - y + fit. It suits counts."""
    FROBENIUS = 2
    """The sum of (y - fit)^2."""

    @classmethod
    def named(cls, name: LossName) -> Self:
        return cls[name.upper()]

    @classmethod
    def default_for(cls, nonzero: float, observed: float) -> "Loss":
        return cls.KL if is_mostly_zero(nonzero, observed) else cls.FROBENIUS

    @property
    def label(self) -> LossName:
        return "kl" if self is Loss.KL else "frobenius"

    @property
    def multiplicative(self) -> bool:
        """Whether its steps multiply a factor, and so cannot move a zero. The others are HALS."""
        return self is Loss.KL

    @property
    def poisson(self) -> bool:
        """Whether it takes a cell's variance to grow with its mean, as that of a count does."""
        return self is Loss.KL

    @property
    def relative_cost(self) -> int:
        """The arithmetic of one iteration, where that of least squares is 1."""
        return 3 if self is Loss.KL else 1

    def units(self, scale: float) -> float:
        """What the loss is multiplied by when the data and the fit are multiplied by `scale`."""
        return float(scale**self.value)

    def deviance(self, values: Floats, fits: Floats, floor: float = 0.0) -> Floats:
        """Give each cell's Poisson deviance or squared error."""
        if self is Loss.FROBENIUS:
            return np.asarray((values - fits) ** 2)
        return np.asarray(2 * kl_div(values, floor_rates(values, fits, floor)))


def floor_rates(values: Floats, fits: Floats, floor: float) -> Floats:
    """Keep Poisson rates off 0, but never past the value, so that an exact fit loses nothing."""
    return np.maximum(fits, np.minimum(floor, values))
