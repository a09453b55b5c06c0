"""Cells to forecast from earlier origins, whose outcomes teach the network and size intervals."""

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.expectation.forecasting.features import Cells, Features
from rnmf.expectation.forecasting.network import FEW, Examples

_BUSY_FIRST = 0.7
"""Cells are drawn in proportion to this power of their size, since large ones hold the error."""


def draw_cells(
    features: Features, ahead: range, count: int, power: float, memory: float, seed: int
) -> tuple[Cells, Floats]:
    """Draw measured cells that lie so many days `ahead` of an origin, and give each one's chance.

    The chance grows with the `power` of a cell's usual size, and falls with exp(-age / `memory`).
    """
    past, counts, random = features.past, features.counts, np.random.default_rng(seed)
    origins = np.arange(max(past.week, 3), len(counts) - ahead.start)
    sizes = past.level[origins - 1] ** power * past.started[origins - 1]
    sizes /= sizes.sum(1, keepdims=True) + 1e-30
    running = np.cumsum(sizes * np.exp((origins - len(counts)) / memory)[:, None], dtype=np.float64)
    if not running.size or not running[-1]:
        return Cells(*np.zeros((4, 0), np.int64)), np.zeros(0, np.float32)
    count = min(count, 2 * sizes.size * counts.shape[2] * len(ahead))
    drawn = np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])
    at, region = np.divmod(drawn, counts.shape[1])
    day = origins[at] + random.integers(ahead.start, ahead.stop, count)
    by_slot = past.expected[-7:].mean((0, 1), dtype=np.float64) ** power
    by_slot[: features.known if ahead.start == 0 else 0] = 0
    slot = random.choice(len(by_slot), count, p=by_slot / by_slot.sum())
    kept = np.flatnonzero(day < len(counts))
    kept = kept[~np.isnan(counts[day[kept], region[kept], slot[kept]])]
    cells = Cells(origins[at][kept], day[kept], region[kept], slot[kept])
    return cells, (sizes[at, region] * by_slot[slot])[kept]


def draw_examples(
    features: Features, ahead: range, count: int, memory: float, seed: int = 0
) -> Examples:
    """Draw shuffled examples, weighted so that every origin's relative error counts alike."""
    cells, chance = draw_cells(features, ahead, count, _BUSY_FIRST, memory, seed)
    table, base = features.describe(cells)
    city = (features.past.level + FEW * features.counts.shape[2]).sum(1)
    weight = 1 / (chance * city[cells.origin - 1])
    weight *= len(base) / ((weight * (base + FEW)).sum() + 1e-300)
    observed = features.counts[cells.day, cells.region, cells.slot]
    order = np.random.default_rng(seed).permutation(len(base))
    return Examples(*(each[order] for each in (table, base, observed, weight.astype(np.float32))))
