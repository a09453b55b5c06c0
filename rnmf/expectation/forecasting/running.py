"""Statistics of each day and the days before it. Days lie along the first axis."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnmf.core.arrays import Floats
from rnmf.expectation.levels import carry_forward, take_median


def delay(values: Floats, days: int, fill: float = np.nan) -> Floats:
    """Give each day the values of so many days before."""
    delayed = np.full_like(values, fill)
    delayed[days:] = values[: max(len(values) - days, 0)]
    return delayed


def running_sum(values: Floats, tau: float, stride: int = 1) -> Floats:
    """Sum with weights exp(-steps / tau), where a step goes `stride` days back."""
    return accumulate(values.copy(), tau, stride)


def accumulate(sums: Floats, tau: float, stride: int = 1) -> Floats:
    """Turn values into their `running_sum` in place."""
    decay = float(np.exp(-1 / tau))
    for start in range(stride, len(sums), stride):
        block = sums[start : start + stride]
        block += decay * sums[start - stride : start - stride + len(block)]
    return sums


def running_mean(values: Floats, tau: float) -> Floats:
    """Average in the same way, passing over NaN. It is 0 until there is a value."""
    both = np.stack([np.nan_to_num(values), ~np.isnan(values)], 1, dtype=np.float64)
    sums = running_sum(both, tau)  # Doubles still remember a region that is silent for years.
    return np.asarray(sums[:, 0] / (sums[:, 1] + 1e-300), np.float32)


def running_median(values: Floats, steps: int, stride: int = 1) -> Floats:
    """Give the median of the last `steps` steps, passing over NaN."""
    reach = (steps - 1) * stride
    padded = np.concatenate([np.full((reach, *values.shape[1:]), np.nan, values.dtype), values])
    return take_median(sliding_window_view(padded, reach + 1, 0)[..., ::stride])


def last_known(values: Floats) -> Floats:
    """Replace NaN in days x regions by the region's last value, or by 0 before its first."""
    return np.ascontiguousarray(carry_forward(values.T, 0).T)


def fill_with(values: Floats, others: Floats) -> Floats:
    return np.where(np.isnan(values), others, values)


def log_ratio(above: Floats, below: Floats, prior: Floats | float) -> Floats:
    """Compare two counts. `prior` is added to both, so that a few counts say little."""
    ratio = np.asarray((above + prior) / (below + prior))
    return np.asarray(np.log(ratio, out=ratio))
