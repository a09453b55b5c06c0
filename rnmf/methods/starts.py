"""Start values for a joined matrix, and the plain NMF iteration that refines them."""

import numpy as np
from scipy.linalg import eigh, qr

from rnmf.arrays import Floats
from rnmf.engine.joined import Joined
from rnmf.kernels.blocks import COLUMNS, ROWS
from rnmf.kernels.joined import multiply_factor

OVERSAMPLING = 5
POWER_ITERATIONS = 2
JITTER = 0.01
LIFT = 0.01
"""Multiplicative steps cannot move a zero, so they start at this share of the row's mean."""
LEAST = 1e-10
START_GUESS_WEIGHT = 0.01


def start_factors(joined: Joined, rank: int, seed: int, rounds: int) -> tuple[Floats, Floats]:
    """NNDSVD, then some least-squares iterations, which also refill any holes."""
    joined.fill_with_guesses(START_GUESS_WEIGHT)
    left, right = _nndsvd(joined, rank, np.random.default_rng(seed))
    if joined.listed_only:
        lift(joined, left, right, share=1.0)
    for _ in range(rounds):
        nmf_step(joined, left, right, kl=False)
    joined.weigh_guesses(left, right)
    return left, right


def nmf_step(
    joined: Joined, left: Floats, right: Floats, kl: bool, fixed_left: bool = False
) -> float:
    """Update both factors in place, and give the loss: by HALS where that applies."""
    joined.fill(left, right)
    if kl or joined.listed_only:
        if not fixed_left:
            multiply_factor(left, *joined.split(left, right, ROWS, kl), LEAST)
        multiply_factor(right, *joined.split(left, right, COLUMNS, kl), LEAST)
        return joined.loss(left, right, kl)
    if not fixed_left:
        joined.solve_left(left, right)
    return joined.solve_right(left, right)


def lift(joined: Joined, left: Floats, right: Floats, share: float = LIFT) -> None:
    """Raise both factors' zeros, in place, leaving their padding alone."""
    for side, factor in ((ROWS, left), (COLUMNS, right)):
        real = joined.factor(1, side, 1.0)
        factor += real * lifted_level(factor.sum(axis=1, keepdims=True) / real.sum(), share)


def lifted_level(means: Floats, share: float = LIFT) -> Floats:
    """What to add to rows with these means. A dead row gets a little of the others' level."""
    return share * np.maximum(means, LIFT * means.mean())


def _nndsvd(joined: Joined, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Keep the larger signed half of each singular pair (Boutsidis and Gallopoulos, 2008)."""
    us, vs = _leading_pairs(joined, rank, rng)
    left, right = joined.factor(rank, ROWS), joined.factor(rank, COLUMNS)
    for k, (u, v) in enumerate(zip(us, vs, strict=True)):
        halves = [(np.maximum(sign * u, 0), np.maximum(sign * v, 0)) for sign in (1, -1)]
        norms = np.array([[np.linalg.norm(part) for part in half] for half in halves])
        best = int(norms.prod(axis=1).argmax())
        if norms[best].all():
            balance = np.sqrt(norms[best, 1] / norms[best, 0])
            left[k], right[k] = halves[best][0] * balance, halves[best][1] / balance
    # Noise gives each seed its own start, and life to components past the data's rank.
    noise = JITTER * np.sqrt(joined.mean / rank) * rng.random((rank, joined.rows), np.float32)
    left[:, : joined.rows] += noise
    return left, right


def _leading_pairs(joined: Joined, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Give left singular vectors and scaled right ones, by randomized subspace iteration."""
    size = min(rank + OVERSAMPLING, joined.rows)
    space = joined.factor(size, ROWS, rng.standard_normal((size, joined.rows), np.float32))
    images = joined.factor(size, COLUMNS)
    for _ in range(POWER_ITERATIONS):
        images = joined.numerator(space, images, COLUMNS)
        spread = joined.numerator(space, images, ROWS)[:, : joined.rows]
        space[:, : joined.rows] = qr(spread.T, mode="economic", check_finite=False)[0].T
    images = joined.numerator(space, images, COLUMNS)
    rotation = eigh((images @ images.T).astype(np.float64))[1].T[::-1][:rank].astype(np.float32)
    return rotation @ space, rotation @ images
