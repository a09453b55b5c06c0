"""Single readings such as 9999 or 65535, which a sensor sends in place of a count."""

from collections.abc import Callable

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.reading.datasets.cells import Axes, Cells
from rnmf.reading.values.folding import Folding

_USUAL_CODES = [2.0**bits - less for bits in (8, 10, 11, 12, 15, 16, 24, 31, 32) for less in (1, 2)]
_USUAL_CODES += [10.0**digits - less for digits in range(3, 11) for less in (1, 2)]
_HEIGHT = 3
"""A code is so many times the highest true reading of its region."""
_REPEATS, _LEAST_CODE = 3, 250
"""Any number from this up may be a code, if it comes so often in a row."""
_LEAST_COUNTS, _LEAST_LEVELS = 20, 5
"""The true readings that show what is usual: how many, and how many different ones."""


def find_codes_in_slots(cells: Cells, calendar: Folding) -> Cells | None:
    """Judge slots that are single readings against all days, since one night tells little."""
    keys, size = cells.keys, calendar.covered.size
    return find_codes(cells.axes, keys, cells.values, lambda at: calendar.tick(keys[at] % size))


def find_codes(
    axes: Axes, keys: Integers, values: Floats, times: Callable[[Integers], Integers]
) -> Cells | None:
    """Give the cells that hold a code. `times` gives those of the readings at some positions."""
    size = len(axes[1]) * len(axes[2])
    high = np.flatnonzero(values >= _LEAST_CODE)
    regions, tall = keys[high] // size, values[high]
    tops = np.zeros(len(axes[0]))
    np.maximum.at(tops, regions, tall)
    on_top = tall == tops[regions]
    repeats = np.bincount(regions[on_top], minlength=len(tops))
    suspect = (repeats >= _REPEATS) | np.isin(tops, _USUAL_CODES)
    suspect[regions[~on_top & (_HEIGHT * tall > tops[regions])]] = False
    if not suspect.any():
        return None
    own = np.flatnonzero(suspect[keys // size] & (values > 0))
    own = own[np.argsort(keys[own] // size, kind="stable")]
    found = [high[:0]]
    for lines in np.split(own, np.flatnonzero(np.diff(keys[own] // size)) + 1):
        top = values[lines].max()
        others = values[lines][values[lines] < top]
        telling = len(others) >= _LEAST_COUNTS and len(np.unique(others)) >= _LEAST_LEVELS
        if not telling or top < _HEIGHT * others.max():
            continue
        coded = values[lines] == top
        # A ferry or a stadium may be full again and again, but not reading after reading.
        stamps = np.unique(times(lines), return_inverse=True)[1]
        at = np.unique(stamps[coded])
        in_a_row = (at[_REPEATS - 1 :] - at[: 1 - _REPEATS] < _REPEATS).any()
        if in_a_row or (top in _USUAL_CODES and (top > 2 * _LEAST_CODE or len(at) > 1)):
            found.append(lines[coded])
    at = np.concatenate(found)
    return Cells.combine(axes, keys[at], values[at], "max") if len(at) else None
