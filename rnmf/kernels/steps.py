"""Updates of one factor, given its products with the data.

With a `pull` (the weighted sum of the neighbours' factors) and its `strength`, they also lower
strength * sum_j w_j |factor - factor_j|^2, beside `weight` times the loss.
"""

import numpy as np

from rnmf.kernels.algebra import combine, normalise_row, row_dot
from rnmf.kernels.blocks import padded_length
from rnmf.kernels.compiling import NO, inner
from rnmf.kernels.products import TINY
from rnmf.kernels.scratch import EARLIER, ESTIMATES, LATER, MIXING
from rnmf.kernels.tiles import TILE_ROWS
from rnmf.kernels.vectors import (
    LANES,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    total,
    where_positive,
)
from rnmf.kernels.views import Panel, spare, window

LEAST_ROOT = 1e-6
"""Multiplicative steps cannot leave zero, so they stop short of it, and so of denormals."""


@inner
def least_squares_step(
    factor: Panel,
    scales: Panel,
    products: Panel,
    gram: Panel,
    pull: Panel,
    strength: float,
    weight: float,
    scratch: Panel,
) -> float:
    """Set each row, at length 1, and its scale to their exact minimisers in turn (HALS).

    Gives |Y|^2 - |Y - fit|^2, which the sweep yields for one more dot product a row.
    """
    rank, length = factor.shape
    target = spare(scratch, ESTIMATES, 1, length)
    explained = 0.0
    for first in range(0, rank, TILE_ROWS):
        count = min(TILE_ROWS, rank - first)
        mixing = spare(scratch, MIXING, count, padded_length(rank))
        for i in range(count):
            for j in range(0, rank, LANES):
                store(mixing, i, j, load(gram, first + i, j) * load(scales, 0, j))
            for j in range(i + 1):
                mixing[i, first + j] = 0
        # What the other components explain, a tile at a time; those within the tile follow below.
        earlier, later = (
            spare(scratch, EARLIER, count, length),
            spare(scratch, LATER, count, length),
        )
        rest = rank - first
        combine(earlier, mixing, window(factor, 0, first, 0, length), NO)
        combine(
            later, window(mixing, 0, count, first, rest), window(factor, first, rest, 0, length), NO
        )
        for k in range(first, first + count):
            if gram[k, k] <= 0:
                continue
            for done in range(first, k):
                mixing[k - first, done] = gram[k, done] * scales[0, done]
            # With no pull the scale drops out, which lets a dead component come back.
            own = weight * scales[0, k] / (weight * scales[0, k] + strength) if strength else 1.0
            square, fit, unshared = splat(0), splat(0), splat(0)
            for j in range(0, length, LANES):
                opening = load(products, k, j) - load(earlier, k - first, j)
                for done in range(first, k):
                    opening -= mixing[k - first, done] * load(factor, done, j)
                residual = opening - load(later, k - first, j)
                best = own * residual + (1 - own) * load(pull, k, j) if strength else residual
                best = where_positive(best - 1e-15, best)
                store(target, 0, j, best)
                square += best * best
                fit += best * residual
                unshared += best * opening
            norm = np.sqrt(total(square))
            scale = 0.0
            if norm > 0:
                scale = max(total(fit), 0.0) / (norm * gram[k, k])
                explained += scale * (2 * total(unshared) / norm - scale * gram[k, k])
                shrink = splat(1 / norm)
                for j in range(0, length, LANES):
                    store(factor, k, j, shrink * load(target, 0, j))
            scales[0, k] = scale
    return explained


@inner
def hellinger_step(
    roots: Panel, scales: Panel, products: Panel, pull: Panel, strength: float, weight: float
) -> None:
    """The KL majorization step, on the square roots of a factor whose rows sum to 1."""
    for k in range(roots.shape[0]):
        scale = scales[0, k]
        own = weight * scale / (weight * scale + strength) if strength else 1.0
        mass, square = splat(0), splat(0)
        for j in range(0, roots.shape[1], LANES):
            root = load(roots, k, j)
            share = root * root * load(products, k, j)
            mass += share
            if strength:
                share = own * share + (1 - own) * root * load(pull, k, j)
            share = where_positive(root, maximum(share, LEAST_ROOT**2))
            square += share
            store(roots, k, j, sqrt(share))
        normalise_row(roots, k, total(square))
        scales[0, k] = max(scale * total(mass), LEAST_ROOT**2) if weight else 0.0


@inner
def observed_step(
    factor: Panel,
    scales: Panel,
    split: tuple[Panel, Panel],
    pull: Panel,
    strength: float,
    weight: float,
    kl: bool,
) -> None:
    """The multiplicative step for either loss when only listed cells are observed."""
    above, below = split
    for k in range(factor.shape[0]):
        scale = scales[0, k]
        own = weight * scale / (weight * scale + strength) if strength else 1.0
        overlap = (1 - own) * row_dot(factor, pull, k) if strength else 0.0
        square, gain, cost = splat(0), splat(0), splat(0)
        for j in range(0, factor.shape[1], LANES):
            old, up, down = load(factor, k, j), load(above, k, j), load(below, k, j)
            drawn = (1 - own) * load(pull, k, j) if strength else splat(0)
            if kl:
                new = sqrt(old * (own * up * old + drawn) / maximum(own * down + overlap, TINY))
            else:
                new = old * (own * up + drawn) / maximum(own * down + overlap * old, TINY)
            new = where_positive(old, maximum(new, LEAST_ROOT))
            store(factor, k, j, new)
            square += new * new
            gain += up * old * old if kl else up * new
            cost += down * new * new if kl else down * new * new / maximum(old, TINY)
        norm = np.sqrt(total(square))
        normalise_row(factor, k, norm * norm)
        growth = (norm * norm if kl else norm) * total(gain) / max(total(cost), TINY)
        scales[0, k] = max(scale * growth, LEAST_ROOT**2) if weight else 0.0


@inner
def multiplicative_step(factor: Panel, above: Panel, below: Panel, least: float) -> None:
    """`factor *= above / below`, keeping what is positive at `least` or more."""
    for k in range(factor.shape[0]):
        for j in range(0, factor.shape[1], LANES):
            old = load(factor, k, j)
            new = old * (load(above, k, j) / maximum(load(below, k, j), TINY))
            store(factor, k, j, where_positive(old, maximum(new, least)))


@inner
def extrapolate(trial: Panel, current: Panel, momentum: float, by_ratio: bool) -> None:
    """Overwrite `trial`, the iterate before `current`, with a step past `current`."""
    for k in range(trial.shape[0]):
        for j in range(0, trial.shape[1], LANES):
            now, before = load(current, k, j), load(trial, k, j)
            if momentum and by_ratio:
                ratio = minimum(maximum(now / maximum(before, TINY), 0.5), 2)
                now = now + momentum * now * (ratio - 1)
            elif momentum:
                now = maximum(now + momentum * (now - before), 0)
            store(trial, k, j, now)
