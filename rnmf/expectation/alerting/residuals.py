"""How far each cell lies from what the calendar and the other regions predict, and its spread.

Residuals are taken between square roots, in which chance adds the same variance to any count.
The arrays are filled and rewritten a few regions or days at a time, since fresh memory for a
temporary of their whole size costs more than the arithmetic.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats
from rnmf.expectation.alerting.blocks import Blocks
from rnmf.expectation.levels import batch_regions, take_median, weigh_slots
from rnmf.expectation.regression import regress_on_others
from rnmf.expectation.smoothing import smooth_days
from rnmf.expectation.threads import map_threads

CHANCE = 0.25
"""The variance of the root of a Poisson count."""
CLIP = 3.5
"""In standard deviations. A residual teaches no more than one of this size."""
_FEWEST_SHARING = 5


class Residuals:
    """Regions x slots x days of each, for regions that are regressed on each other.

    `read` gives some regions' counts and typical values, both 0 where missing, and what was seen.
    """

    def __init__(
        self,
        read: Callable[[slice], tuple[Floats, Floats, Floats]],
        shape: tuple[int, int, int],
        blocks: Blocks,
        watch: Callable[[], None],
    ) -> None:
        self._blocks, self._watch = blocks, watch
        self.seen = np.empty(shape, bool)
        self.typical, self.expected, self.spread = (np.empty(shape, np.float32) for _ in range(3))
        self.alone = np.empty(shape, np.float32)
        """From the typical values."""
        self.left = np.empty(shape, np.float32)
        """From the expected ones, in which the other regions have a say."""
        # The roots of the typical and the expected values are done with when those two are written.
        self._due, self._moved = self.expected, self.left
        batches = batch_regions(self.seen)
        map_threads(lambda at: self._take_roots(at, *read(at)), batches)
        if len(self.seen) > 1:
            self._regress()
            map_threads(self._follow_others, batches)
        else:
            self.expected[:], self.left[:] = self.typical, self.alone
        squares, cells = map(np.concatenate, zip(*map_threads(self._add_up, batches), strict=True))
        self.spread *= _estimate_unrest(squares, cells, shape[1], blocks)[:, None]

    def _take_roots(self, at: slice, counts: Floats, typical: Floats, seen: Floats) -> None:
        self._watch()
        self.typical[at], self.seen[at] = typical, seen
        # This root is the mean of the counts' under a Poisson law.
        np.sqrt(typical + 0.125 + 0.25 * np.exp(-1.2 * np.minimum(typical, 30)), out=self._due[at])
        np.multiply(np.sqrt(counts + 0.375) - self._due[at], seen, out=self.alone[at])
        self.spread[at] = _estimate_spread(self.alone[at], typical, seen, self._blocks)

    def _regress(self) -> None:
        """Regress on the other regions, apart for the slow and the quick part of a day's course."""
        blocks, (regions, slots, _) = self._blocks, self.seen.shape
        busy, near = self.typical > 2, weigh_slots(slots, hours=1)
        daily = np.count_nonzero(busy, axis=(0, 1)).astype(np.float32)
        samples = slots * blocks.pool_days(np.sign(daily))
        ridges = 0.05 + 4 * (blocks.pool_days(daily) / (samples + 1) + 1) / (samples + 1)

        def split(clipped: Floats) -> list[Floats]:
            slow = near @ clipped
            return [each.reshape(regions, -1) for each in (slow, clipped - slow)[:slots]]

        def multiply(span: slice) -> Floats:
            self._watch()
            cells = np.s_[:, :, span]
            self._moved[cells] = clipped = _clip(
                self.alone[cells] / self.spread[cells], busy[cells]
            )
            return np.stack([line @ line.T for line in split(clipped)])

        def predict(at: int) -> None:
            self._watch()
            cells = np.s_[:, :, blocks.spans[at]]
            parts = zip(
                regress_on_others(grams[..., at], ridges[at]),
                split(self._moved[cells]),
                strict=True,
            )
            others = np.asarray(sum(weights @ line for weights, line in parts))
            due = self._due[cells]
            moved = np.maximum(due + self.spread[cells] * others.reshape(due.shape), 0)
            moved *= _find_shared_factor(self.alone[cells] + due, moved, self.seen[cells])
            self._moved[cells] = moved

        grams = blocks.pool(np.stack(map_threads(multiply, blocks.spans), axis=-1))
        map_threads(predict, range(len(blocks.spans)))

    def _follow_others(self, at: slice) -> None:
        self._watch()
        due, moved, seen = self._due[at], self._moved[at], self.seen[at].astype(np.float32)
        factor = np.square(moved / due)
        np.multiply(self.alone[at] + due - moved, seen, out=self.left[at])
        np.multiply(self.typical[at], factor, out=self.expected[at])
        self.spread[at] = _estimate_spread(self.left[at], self.expected[at], seen, self._blocks)

    def _add_up(self, at: slice) -> tuple[Floats, Floats]:
        squares = np.minimum(np.square(self.left[at] / self.spread[at]), CLIP**2)
        return squares.sum(1), self.seen[at].sum(1, dtype=np.float32)


def _estimate_spread(residuals: Floats, expected: Floats, seen: Floats, blocks: Blocks) -> Floats:
    """Fit variance = chance + c x expected, with one c for each region, slot and block."""
    near, squares = weigh_slots(residuals.shape[1], hours=0.5), np.square(residuals)
    variance = CHANCE + 0.005 * expected
    for _ in range(2):
        weights = seen * expected / np.square(variance)
        excess = np.minimum(squares, CLIP**2 * variance) - CHANCE
        above, below = (near @ blocks.pool_days(weights * each) for each in (excess, expected))
        variance = CHANCE + expected * blocks.repeat(np.maximum((above + 1) / (below + 100), 1e-4))
    return np.sqrt(variance)


def _clip(residuals: Floats, busy: NDArray[np.bool_]) -> Floats:
    """One region's incident must not pass to the others, but a day that is odd everywhere must."""
    common = (np.minimum(np.square(residuals), 25) * busy).sum(0) / (busy.sum(0, np.float32) + 1)
    limit = 4 * np.sqrt(np.maximum(common, 1))
    return np.asarray(np.clip(residuals, -limit, limit))


def _find_shared_factor(roots: Floats, due: Floats, seen: NDArray[np.bool_]) -> Floats:
    """Give each day's factor on `due` that most regions still share.

    A regression that was learnt on calm days takes off too little of a day that is odd everywhere.
    """
    counted = due * seen
    above, below = (np.einsum("rsd,rsd->rd", each, counted).T for each in (roots, due))
    busy = below > 50 + roots.shape[1]
    changes = np.where(busy, above / (below + 1e-6) - 1, np.nan)
    middle, regions = take_median(changes), busy.sum(1)
    chance = 0.01 + 4 * take_median(np.abs(changes - middle[:, None])) / np.sqrt(regions + 1e-6)
    shared = (np.abs(middle) > chance) & (regions >= _FEWEST_SHARING)
    return np.where(shared, 1 + middle, np.float32(1))


def _estimate_unrest(squares: Floats, cells: Floats, slots: int, blocks: Blocks) -> Floats:
    """Give regions x days of factors on the spread, for restless weeks and days odd everywhere."""
    usual = blocks.repeat((blocks.pool_days(squares) + slots) / (blocks.pool_days(cells) + slots))
    squares /= usual
    prior = 3 * slots + 10
    lately, count = (smooth_days(each, 10, 1, blocks.causal, False) for each in (squares, cells))
    unrest = np.maximum((lately + prior) / (count + prior), 0.6)
    # A geometric mean over regions, drawn towards 1 so that a few regions cannot hide themselves.
    weights = np.minimum(usual, 1) * cells / slots
    logs = weights * np.log((squares / unrest + 2) / (cells + 2))
    everywhere = np.exp((logs.sum(0) - logs) / (weights.sum(0) - weights + 2))
    return np.asarray(np.sqrt(unrest * np.maximum(everywhere, 0.7)))
