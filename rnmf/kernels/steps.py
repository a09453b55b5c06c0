"""Updates of one factor (K x length), given its products with the data.

The factor's rows h_k have length 1, and `scales` (1 x K) holds their sizes s_k. With p, the
`neighbor_sum` of w_j h_j over a region's neighbours, a step lowers

    weight * loss  +  strength * sum_j w_j |h - h_j|^2.

On rows of length 1 that penalty is a constant less 2 * strength * <h, p>.
"""

import numpy as np

from rnmf.kernels.algebra import matmul, normalize_row, row_dot
from rnmf.kernels.compiling import NO, inner
from rnmf.kernels.gradients import TINY
from rnmf.kernels.layout import KL, padded_length
from rnmf.kernels.scratch import EARLIER, ESTIMATES, LATER, MIXING
from rnmf.kernels.simd.panels import Panel, scratch_panel, window
from rnmf.kernels.simd.tiles import TILE_ROWS
from rnmf.kernels.simd.vectors import (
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

ROOT_FLOOR = 1e-6
"""Multiplicative steps cannot leave zero, so they stop short of it, and so of denormals."""


@inner
def hals_step(
    factor: Panel,
    scales: Panel,
    products: Panel,
    gram: Panel,
    neighbor_sum: Panel,
    strength: float,
    weight: float,
    scratch: Panel,
) -> float:
    """Set each row and its scale to their exact minimisers in turn, under the squared error.

    With `products` P (K x length) of the data with the other factor, whose `gram` is G (K x K):

        r    = P_k - sum over l != k of G_kl s_l h_l
        h_k  = max(weight s_k r + strength p_k, 0), scaled to length 1
        s_k  = max(<r, h_k>, 0) / G_kk

    With no neighbours this is HALS: Cichocki and Phan, "Fast local algorithms for large scale
    nonnegative matrix and tensor factorizations", 2009.

    Gives |Y|^2 - |Y - fit|^2, which the sweep yields for one more dot product a row.
    """
    rank, length = factor.shape
    targets = scratch_panel(scratch, ESTIMATES, TILE_ROWS, length)
    explained = 0.0
    for first in range(0, rank, TILE_ROWS):
        count = min(TILE_ROWS, rank - first)
        mixing = scratch_panel(scratch, MIXING, count, padded_length(rank))
        for i in range(count):
            for j in range(0, rank, LANES):
                store(mixing, i, j, load(gram, first + i, j) * load(scales, 0, j))
            for j in range(i + 1):
                mixing[i, first + j] = 0
        # What the other components explain, a tile at a time; those within the tile follow below.
        earlier, later = (
            scratch_panel(scratch, EARLIER, count, length),
            scratch_panel(scratch, LATER, count, length),
        )
        rest = rank - first
        matmul(earlier, mixing, window(factor, 0, first, 0, length), NO)
        matmul(
            later, window(mixing, 0, count, first, rest), window(factor, first, rest, 0, length), NO
        )
        for i in range(count):
            k = first + i
            # With no pull the scale drops out, which lets a dead component come back.
            own = weight * scales[0, k] / (weight * scales[0, k] + strength) if strength else 1.0
            square, fit, unshared = splat(0), splat(0), splat(0)
            for j in range(0, length, LANES):
                opening = load(products, k, j) - load(earlier, i, j)
                for done in range(i):
                    opening -= mixing[i, first + done] * load(targets, done, j)
                residual = opening - load(later, i, j)
                best = (
                    own * residual + (1 - own) * load(neighbor_sum, k, j) if strength else residual
                )
                best = where_positive(best - 1e-15, best)
                store(targets, i, j, best)
                square += best * best
                fit += best * residual
                unshared += best * opening
            # The next row reads this one before it has length 1, so as not to wait for the root.
            size = total(square) * gram[k, k]
            gain = max(total(fit), 0.0) / size if size > 0 else 0.0
            for after in range(i + 1, count):
                mixing[after, k] = gram[first + after, k] * gain
            explained += gain * (2 * total(unshared) - gain * size)
            norm = np.sqrt(total(square))
            if gram[k, k] > 0:
                scales[0, k] = gain * norm
            if size > 0:
                shrink = splat(1 / norm)
                for j in range(0, length, LANES):
                    store(factor, k, j, shrink * load(targets, i, j))
    return explained


@inner
def hellinger_step(
    roots: Panel,
    scales: Panel,
    products: Panel,
    neighbor_sum: Panel,
    strength: float,
    weight: float,
) -> None:
    """The KL majorization step, on the square roots of a factor whose rows h_k sum to 1.

    With `products` P (K x length), the KL numerator without the scales:

        h_k  = weight s_k h_k P_k + strength sqrt(h_k) p_k, scaled to sum to 1
        s_k  = s_k <h_k, P_k>, for the h_k before the step

    With no neighbours this is Lee and Seung's KL update.
    """
    for k in range(roots.shape[0]):
        scale = scales[0, k]
        own = weight * scale / (weight * scale + strength) if strength else 1.0
        mass, square = splat(0), splat(0)
        for j in range(0, roots.shape[1], LANES):
            root = load(roots, k, j)
            share = root * root * load(products, k, j)
            mass += share
            if strength:
                share = own * share + (1 - own) * root * load(neighbor_sum, k, j)
            share = where_positive(root, maximum(share, ROOT_FLOOR**2))
            square += share
            store(roots, k, j, sqrt(share))
        normalize_row(roots, k, total(square))
        scales[0, k] = max(scale * total(mass), ROOT_FLOOR**2) if weight else 0.0


@inner
def observed_step(
    factor: Panel,
    scales: Panel,
    gradient: tuple[Panel, Panel],
    neighbor_sum: Panel,
    strength: float,
    weight: float,
    loss: int,
) -> None:
    """The multiplicative step for either loss when only listed cells are observed.

    With the numerator U and denominator D (K x length) of `gradient`, a = weight s_k, b = strength:

        Frobenius    h_k *= (a U_k + b p_k) / (a D_k + b <h_k, p_k> h_k)
        KL           h_k  = sqrt(h_k (a U_k h_k + b p_k) / (a D_k + b <h_k, p_k>)), on the roots

    The row then gets length 1, and s_k the minimiser of the same majorizing function.
    """
    numerator, denominator = gradient
    for k in range(factor.shape[0]):
        scale = scales[0, k]
        own = weight * scale / (weight * scale + strength) if strength else 1.0
        overlap = (1 - own) * row_dot(factor, neighbor_sum, k) if strength else 0.0
        square, gain, cost = splat(0), splat(0), splat(0)
        for j in range(0, factor.shape[1], LANES):
            old, up, down = load(factor, k, j), load(numerator, k, j), load(denominator, k, j)
            drawn = (1 - own) * load(neighbor_sum, k, j) if strength else splat(0)
            if loss == KL:
                new = sqrt(old * (own * up * old + drawn) / maximum(own * down + overlap, TINY))
            else:
                new = old * (own * up + drawn) / maximum(own * down + overlap * old, TINY)
            new = where_positive(old, maximum(new, ROOT_FLOOR))
            store(factor, k, j, new)
            square += new * new
            gain += up * old * old if loss == KL else up * new
            cost += down * new * new if loss == KL else down * new * new / maximum(old, TINY)
        norm = np.sqrt(total(square))
        normalize_row(factor, k, norm * norm)
        growth = (norm * norm if loss == KL else norm) * total(gain) / max(total(cost), TINY)
        scales[0, k] = max(scale * growth, ROOT_FLOOR**2) if weight else 0.0


@inner
def multiplicative_step(factor: Panel, numerator: Panel, denominator: Panel, floor: float) -> None:
    """`factor *= numerator / denominator`, keeping what is positive at `floor` or more."""
    for k in range(factor.shape[0]):
        for j in range(0, factor.shape[1], LANES):
            old = load(factor, k, j)
            new = old * (load(numerator, k, j) / maximum(load(denominator, k, j), TINY))
            store(factor, k, j, where_positive(old, maximum(new, floor)))


@inner
def extrapolate(trial: Panel, current: Panel, momentum: float, by_ratio: bool) -> None:
    """Overwrite `trial`, the iterate before `current`, with a step past `current`.

        trial = max(current + momentum (current - trial), 0)
        trial = current (1 + momentum (clip(current / trial, 1/2, 2) - 1))      `by_ratio`

    The second keeps entries positive, as multiplicative steps need. The idea is that of Ang and
    Gillis, "Accelerating nonnegative matrix factorization algorithms using extrapolation", 2019.
    """
    for k in range(trial.shape[0]):
        for j in range(0, trial.shape[1], LANES):
            now, before = load(current, k, j), load(trial, k, j)
            if momentum and by_ratio:
                ratio = minimum(maximum(now / maximum(before, TINY), 0.5), 2)
                now = now + momentum * now * (ratio - 1)
            elif momentum:
                now = maximum(now + momentum * (now - before), 0)
            store(trial, k, j, now)
