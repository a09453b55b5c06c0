"""A caller's start values, checked and put on the data's labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import ByLabel, Labels, as_label, examples
from rnmf.core.positions import locate
from rnmf.inputs import Dataset
from rnmf.params import MAX_RANK


@dataclass(frozen=True, eq=False)
class WarmStart:
    data: Dataset
    bases: Mapping[str, Floats]
    weights: Mapping[str, Floats]
    model: Factorization | None
    """Where the factors came from. Its labels may differ from the data's."""

    @classmethod
    def of(cls, init: Any, data: Dataset) -> "WarmStart":
        if isinstance(init, Factorization):
            if set(init.rows).isdisjoint(data.rows):
                raise InputError(
                    f"the earlier model shares no row with the data: it has {examples(init.rows)}",
                    "init",
                )
            return cls(data, init.basis, init.weights, init)
        if not isinstance(init, tuple | list) or len(init) != 2:
            raise InputError("init is an earlier model or a pair: (bases, weights)", "init")
        start = cls(data, _by_region(init[0], data), _by_region(init[1], data), None)
        for label, width in zip(data.regions, data.widths.tolist(), strict=True):
            shapes = start.bases[label].shape, start.weights[label].shape
            wanted = (len(data.rows), start.rank), (start.rank, width)
            if shapes != wanted:
                raise InputError(f"init for region {label!r} is {shapes}, not {wanted}", "init")
        if not 1 <= start.rank <= MAX_RANK:
            raise InputError(f"init's rank must be 1 to {MAX_RANK}, not {start.rank}", "init")
        if not all(any(map(np.any, side.values())) for side in (start.bases, start.weights)):
            raise InputError("init is all zeros, which no update can leave", "init")
        return start

    @property
    def rank(self) -> int:
        return int(next(iter(self.bases.values())).shape[-1])

    def pair(self, index: int) -> tuple[Floats, Floats, bool]:
        """Give a region's basis and weights, and whether all those weights were known.

        A new region, row or column starts at the mean of the old ones.
        """
        label, columns = self.data.regions[index], self.data.columns[index]
        if self.model is None:
            return self.bases[label], self.weights[label], True
        if label not in self.bases:
            basis = _placed(self._mean_basis.T, self.model.rows, self.data.rows).T
            level = self.mean_weights[:, None]
            return basis, np.broadcast_to(level, (self.rank, len(columns))), False
        basis = _placed(self.bases[label].T, self.model.rows, self.data.rows).T
        known = self.model.columns[label]
        return basis, _placed(self.weights[label], known, columns), set(columns) <= set(known)

    def city_basis(self) -> Floats:
        """Give each component's total in each of the data's rows. A dead one is flat."""
        totals: Floats = np.zeros(next(iter(self.bases.values())).shape)
        for label, basis in self.bases.items():
            totals += basis * self.weights[label].sum(axis=1, dtype=np.float64)
        if self.model is not None:
            totals = _placed(totals.T, self.model.rows, self.data.rows).T
        return np.where(totals.any(axis=0), totals, 1)

    @cached_property
    def _mean_basis(self) -> Floats:
        return np.asarray(sum(self.bases.values()) / len(self.bases))

    @cached_property
    def mean_weights(self) -> Floats:
        return np.asarray(np.mean([part.mean(axis=1) for part in self.weights.values()], axis=0))


def _placed(factor: Floats, old: Labels, new: Labels) -> Floats:
    if old == new:
        return factor
    extended = np.column_stack([factor, factor.mean(axis=1)])
    return extended[:, locate(new, old)]


def _by_region(factors: Any, data: Dataset) -> ByLabel[Floats]:
    """Read a mapping by region, a sequence in region order, or one matrix for all regions."""
    try:
        if isinstance(factors, Mapping):
            given = {as_label(label): factor for label, factor in factors.items()}
            factors = [given[label] for label in data.regions]
        elif np.ndim(factors[0]) < 2:
            factors = [factors] * len(data.regions)
        parts: list[Floats] = [np.array(part, np.float64, ndmin=2) for part in factors]
        arrays = ByLabel(data.regions, parts)
    except (LookupError, TypeError, ValueError):
        message = f"init needs a matrix of numbers for each region: {examples(data.regions)}"
        raise InputError(message, "init") from None
    if not all(np.all((part >= 0) & (part < np.inf)) for part in arrays.values()):
        raise InputError("init must be finite and not negative", "init")
    return arrays
