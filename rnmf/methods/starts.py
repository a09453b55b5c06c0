"""Start values for a joined matrix, and the plain NMF iteration that refines them."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh, qr

from rnmf.core.arrays import Floats
from rnmf.core.loss import Loss
from rnmf.core.steps import steps
from rnmf.engine.compressed import CompressedMatrix
from rnmf.engine.joined import JoinedMatrix, hals_sweep
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import multiply_factor

OVERSAMPLING = 5
POWER_ITERATIONS = 2
DEPENDENT_BELOW = 1e-12
JITTER = 0.01
LIFT = 0.1
"""Multiplicative steps cannot move a zero, so they start at this share of the row's mean."""
WARM_LIFT = 0.01
FLOOR = 1e-10
ZERO_FILLED_ROUNDS = 20
LISTED_SLOWNESS = 5
"""With observed cells alone the rounds are multiplicative, and cross a plateau slowly."""
START_IMPUTATION_WEIGHT = 0.01

Weights = tuple[Floats, Floats]
"""One for each row and one for each column."""


def start_factors(
    joined: JoinedMatrix,
    rank: int,
    seed: int,
    rounds: int,
    loss: Loss = Loss.FROBENIUS,
    jitter: bool = True,
    power_iterations: int = POWER_ITERATIONS,
) -> tuple[Floats, Floats]:
    """NNDSVD, then some least-squares iterations, which also refill any holes.

    For KL, both weigh each cell by its inverse Poisson variance, as if rows and columns were
    independent. Otherwise the busiest columns would take all the components.
    """
    joined.reset_holes(START_IMPUTATION_WEIGHT)
    weighted = loss.poisson and not joined.listed_only
    weights = poisson_weights(joined) if weighted else None
    rng = np.random.default_rng(seed)
    left, right = _nndsvd(joined, rank, rng, weights, jitter, power_iterations)
    if joined.listed_only:
        lift_zeros(joined, left, right, share=1.0)
        rounds *= LISTED_SLOWNESS
    for _ in steps(range(rounds), "finding a start"):
        if weights:
            _weighted_step(joined, left, right, weights)
        else:
            nmf_step(joined, left, right, Loss.FROBENIUS)
    joined.weigh_imputation(left, right)
    return left, right


def nmf_step(
    joined: JoinedMatrix, left: Floats, right: Floats, loss: Loss, fixed_left: bool = False
) -> float:
    """Update `left` (K x N), then `right` (K x M), in place, and give the loss.

    Each takes a HALS sweep, or a multiplicative step where the loss or listed cells call for one.
    `rnmf.kernels.steps` has the equations.
    """
    joined.fill(left, right)
    if loss.multiplicative or joined.listed_only:
        if not fixed_left:
            multiply_factor(left, *joined.gradient_parts(left, right, ROWS, loss), FLOOR)
        multiply_factor(right, *joined.gradient_parts(left, right, COLUMNS, loss), FLOOR)
        return joined.loss(left, right, loss)
    if not fixed_left:
        joined.solve_left(left, right)
    return joined.solve_right(left, right)


def fit_holes_as_zeros(joined: JoinedMatrix, left: Floats, right: Floats, loss: Loss) -> None:
    """Fit for a while as if baskets' holes were zeros.

    A component that serves one member drops that member's zeros at once but its holes only
    slowly, and would then recommend an item for no better reason than that it was missing.
    """
    weights = joined.blocks["imputation_weight"].copy()
    joined.blocks["imputation_weight"] = 1.0
    for _ in range(ZERO_FILLED_ROUNDS):
        nmf_step(joined, left, right, loss)
    joined.blocks["imputation_weight"] = weights


def lift_zeros(joined: JoinedMatrix, left: Floats, right: Floats, share: float = LIFT) -> None:
    """Raise both factors' zeros, in place, leaving their padding alone."""
    for side, factor in ((ROWS, left), (COLUMNS, right)):
        real = joined.factor(1, side, 1.0)
        means = factor.sum(axis=1, keepdims=True) / real.sum()
        factor += real * share * np.maximum(means, JITTER * means.mean())


def poisson_weights(joined: JoinedMatrix) -> Weights:
    ones = joined.factor(1, ROWS, 1.0), joined.factor(1, COLUMNS, 1.0)
    row_sums, column_sums = (joined.numerator(*ones, side).copy() for side in (ROWS, COLUMNS))
    rows, columns = (sums / (sums.mean() or 1) + LIFT for sums in (row_sums, column_sums))
    return 1 / rows, 1 / columns


def _weighted_step(joined: JoinedMatrix, left: Floats, right: Floats, weights: Weights) -> None:
    """A HALS iteration. A weight that a whole row or column shares drops out of its update."""
    joined.fill(left, right)
    heavy = right * weights[1]
    hals_sweep(joined.threads, left, joined.numerator(left, heavy, ROWS), heavy @ right.T)
    heavy = left * weights[0]
    hals_sweep(joined.threads, right, joined.numerator(heavy, right, COLUMNS), heavy @ left.T)


def _nndsvd(
    joined: JoinedMatrix,
    rank: int,
    rng: np.random.Generator,
    weights: Weights | None,
    jitter: bool,
    power_iterations: int,
) -> tuple[Floats, Floats]:
    roots = (np.sqrt(weights[0]), np.sqrt(weights[1])) if weights else None
    left, right = leading_pairs(joined, rank, rng, roots, power_iterations)
    keep_larger_halves(left, right)
    if jitter:
        add_jitter(left[:, : joined.rows], np.sqrt(joined.mean / rank), rng)
    if roots:
        left /= roots[0]
        right /= roots[1]
    return left, right


def keep_larger_halves(left: Floats, right: Floats) -> None:
    """Keep the larger signed half of each singular pair (Boutsidis and Gallopoulos, 2008)."""
    for u, v in zip(left, right, strict=True):
        halves = [(np.maximum(u, 0), np.maximum(v, 0)), (np.maximum(-u, 0), np.maximum(-v, 0))]
        norms = np.sqrt([[np.einsum("n,n->", part, part) for part in half] for half in halves])
        if norms[best := norms.prod(axis=1).argmax()].all():
            balance = np.sqrt(norms[best, 1] / norms[best, 0])
            u[:], v[:] = halves[best][0] * balance, halves[best][1] / balance
        else:
            u[:], v[:] = 0, 0


def add_jitter(factor: Floats, size: Floats | float, rng: np.random.Generator) -> None:
    """Noise gives each seed its own start, and life to components past the data's rank."""
    factor += JITTER * size * rng.random(factor.shape, np.float32)


def leading_pairs(
    joined: JoinedMatrix,
    rank: int,
    rng: np.random.Generator,
    roots: Sequence[Floats] | None,
    rounds: int = POWER_ITERATIONS,
) -> tuple[Floats, Floats]:
    """Give singular vectors, those of one side scaled, by randomized subspace iteration.

    They are those of the matrix with its rows and its columns multiplied by `roots`.
    """
    # Where the products are cheap, the dense algebra is most of the work, so it is cut down.
    lean = isinstance(joined, CompressedMatrix)
    side = COLUMNS if lean and joined.width < joined.height else ROWS
    length = joined.rows if side == ROWS else joined.columns
    size = min(rank + OVERSAMPLING, length)
    if lean:
        space = joined.factor(size, side, rng.random((size, length), np.float32) - 0.5)
    else:
        space = joined.factor(size, side, rng.standard_normal((size, length), np.float32))

    def weigh(factor: Floats) -> Floats:
        return factor * roots[side] if roots else factor

    for _ in range(rounds):
        images = joined.multiply(weigh(space), 1 - side)
        if roots:
            images *= roots[1 - side] ** 2
        spread = weigh(joined.multiply(images, side))
        if lean:
            _orthonormalize(space, spread)
        else:
            space[:, :length] = qr(spread[:, :length].T, mode="economic", check_finite=False)[0].T
    images = joined.multiply(weigh(space), 1 - side)
    if roots:
        images *= roots[1 - side]
    rotation = eigh((images @ images.T).astype(np.float64))[1].T[::-1][:rank].astype(np.float32)
    pair = joined.factor(rank, ROWS), joined.factor(rank, COLUMNS)
    np.matmul(rotation, space, out=pair[side][: len(rotation)])
    np.matmul(rotation, images, out=pair[1 - side][: len(rotation)])
    return pair


def _orthonormalize(out: Floats, vectors: Floats) -> None:
    """Through the Gram matrix, which is several times faster than QR. Dependent rows become 0."""
    wide = vectors.astype(np.float64)
    squares, rotation = np.linalg.eigh(wide @ wide.T)
    kept = squares > DEPENDENT_BELOW * squares[-1]
    whitening = rotation.T * (kept / np.sqrt(np.where(kept, squares, 1)))[:, None]
    np.matmul(whitening.astype(np.float32), vectors, out=out)
