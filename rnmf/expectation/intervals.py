"""Intervals from the errors that the same estimate made on cells whose values are known.

An error is (observed - expected) / spread. Its quantiles are kept for each class of expected
size, so that intervals hold for busy and for quiet cells alike (Mondrian conformal prediction).
"""

from numbers import Real

import numpy as np

from rnmf.core.arrays import Arrays, Floats
from rnmf.core.errors import InputError

_TAIL = np.array([0, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.4])
_SHARES = np.concatenate([_TAIL, 1 - _TAIL[::-1]])
_ROUNDING = 1e-3
"""A bound this near to a whole number holds it."""
_CLASS_SIZE = 400
_LEAST_CLASS_SIZE = 50
_MOST_CLASSES = 24
_OFTEN_ZERO = 10
"""Cells that are expected to hold less than this may be empty by chance."""
_ZERO_REACH = 5
"""In spreads. Zeros are not common further than this below what is expected."""


def check_level(level: float) -> float:
    """Refuse a level that is not a share."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}", "level")
    return float(level)


def calibrate(expected: Floats, observed: Floats, spread: Floats) -> Arrays:
    """Tabulate the errors of at least one cell. All three are vectors, and `spread` is positive."""
    order = np.argsort(expected)
    errors = ((observed - expected) / spread)[order]
    edges = _find_classes(expected[order])
    sizes = [np.median(part) for part in np.split(expected[order], edges)]
    # These positions make a new error fall below a quantile with just the stated chance.
    quantiles = [np.quantile(part, _SHARES, method="weibull") for part in np.split(errors, edges)]
    zeros = [np.mean(part == 0) for part in np.split(observed[order], edges)]
    table = {"sizes": sizes, "quantiles": quantiles, "zeros": zeros}
    return {name: np.array(values, np.float64) for name, values in table.items()}


def _find_classes(sizes: Floats) -> list[int]:
    """Give the positions that part ascending sizes evenly, and the largest more finely.

    Where most cells are nearly empty, the last even class would hold all the busy ones as well.
    """
    classes = int(np.clip(len(sizes) // _CLASS_SIZE, 1, _MOST_CLASSES))
    edges = [len(sizes) * at // classes for at in range(classes)]
    while (half := (len(sizes) - edges[-1]) // 2) >= _LEAST_CLASS_SIZE:
        if not sizes[-half] < min(_OFTEN_ZERO, sizes[-1] / 2):
            break
        edges.append(len(sizes) - half)
    return edges[1:]


def name_table(table: Arrays, name: str) -> Arrays:
    """Prefix a table's keys, so that it can be stored among other arrays."""
    return {f"{name}.{key}": values for key, values in table.items()}


def find_table(arrays: Arrays, name: str) -> Arrays:
    start = f"{name}."
    return {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}


def round_inwards(low: Floats, high: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """Give whole bounds, which hold just as many counts, unless they would leave `expected` out."""
    low, high = np.abs(np.ceil(low - _ROUNDING)), np.floor(high + _ROUNDING)
    return np.minimum(low, expected), np.maximum(high, expected)


def bounds(table: Arrays, expected: Floats, spread: Floats, level: float) -> tuple[Floats, Floats]:
    """Give the interval that holds `level` of such cells. It always contains `expected`.

    Where zeros are too common to leave out, it starts at 0 and all that it misses lies above it.
    """
    tail = (1 - check_level(level)) / 2

    def bound(share: float) -> Floats:
        by_class = [np.interp(share, _SHARES, each) for each in table["quantiles"]]
        return np.asarray(expected + spread * np.interp(expected, table["sizes"], by_class))

    low, high = bound(tail), bound(1 - tail)
    zeros = np.interp(expected, table["sizes"], np.minimum.accumulate(table["zeros"]))
    # Cells far larger than any class are not empty as often as that class is.
    zeros *= np.minimum((table["sizes"][-1] + 1) / (expected + 1), 1) ** 2
    # A class of few errors may hold the zeros of closed hours beside busy cells.
    from_zero = (zeros > tail) & (expected < _ZERO_REACH * spread)
    if from_zero.any():
        low, high = np.where(from_zero, 0, low), np.where(from_zero, bound(level), high)
    return np.clip(low, 0, expected), np.maximum(high, expected)
