"""A start for a large, complete matrix, found without further passes over its cells.

The leading singular pairs stand in for the matrix, and a sample stands in for a long side. An
iteration on those costs a twentieth of a real one, or less.
"""

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.loss import Loss
from rnmf.engine.joined import JoinedMatrix, hals_sweep
from rnmf.engine.threads import Threads
from rnmf.kernels.city import refine_patterns
from rnmf.methods.starts import add_jitter, keep_larger_halves, leading_pairs, poisson_weights

SAMPLED_LINES, CAPPINGS = 1024, 4
ROUNDS, MOMENTUM = 40, 0.9
LAST_SWEEPS = 2
RIDGE = 1e-4
FEWEST_CELLS = 2
"""Non-zero cells for each weight of the long side. With fewer, the plain start ends better."""


def can_condense(joined: JoinedMatrix, rank: int) -> bool:
    short, long = sorted((joined.rows, joined.columns))
    is_complete = not (joined.has_holes or joined.listed_only)
    is_full = sum(region.stats.nonzero for region in joined.regions) >= FEWEST_CELLS * rank * long
    return is_complete and is_full and rank < short and long > 2 * SAMPLED_LINES


def condensed_start(joined: JoinedMatrix, rank: int, seed: int, loss: Loss) -> list[Floats]:
    """Give the left and right factor. For KL, cells are weighed as in `start_factors`."""
    rng = np.random.default_rng(seed)
    roots = tuple(map(np.sqrt, poisson_weights(joined))) if loss.poisson else None
    pairs = leading_pairs(joined, rank, rng, roots)
    sizes = np.sqrt([np.einsum("kn,kn->k", side, side) for side in pairs])
    samples = [_sample(pairs[side], sizes[1 - side], rng) for side in range(2)]
    factors = [sample.copy() for sample in samples]
    keep_larger_halves(*factors)
    for factor, sample in zip(factors, samples, strict=True):
        add_jitter(factor, factor.mean() * sample.any(axis=0), rng)
    scratch = joined.threads.reserve(rank, max(factor.shape[1] for factor in factors))
    refine_patterns(scratch, factors[0], factors[1], samples[0], samples[1], ROUNDS, MOMENTUM)
    for side, whole in enumerate(pairs):
        if samples[side] is not whole:
            out = joined.factor(rank, side)
            _solve_side(out, whole, factors[1 - side], samples[1 - side], joined.threads)
            factors[side], samples[side] = out, whole
    for factor, root in zip(factors, roots or (), strict=False):
        factor /= root
    return factors


def _sample(side: Floats, sizes: Floats, rng: np.random.Generator) -> Floats:
    """Draw lines in proportion to their squares, each rescaled to stand for its share of all."""
    if side.shape[1] <= 2 * SAMPLED_LINES:
        return side
    squares = np.einsum("kn,kn,k->n", side, side, sizes**2)
    for _ in range(CAPPINGS):  # A huge line needs one draw, and would otherwise take them all.
        np.minimum(squares, squares.sum() / SAMPLED_LINES, out=squares)
    totals = squares.cumsum(dtype=np.float64)
    share = totals[-1] / SAMPLED_LINES
    picks = totals.searchsorted(share * (np.arange(SAMPLED_LINES) + rng.uniform(0.01, 0.99)))
    sample: Floats = side.take(picks, axis=1) * np.sqrt(float(share) / squares[picks])
    return sample


def _solve_side(out: Floats, whole: Floats, other: Floats, known: Floats, threads: Threads) -> None:
    """Fit one factor on all its lines, from the least-squares solution with its negatives cut."""
    gram, overlaps = other @ other.T, other @ known.T
    ridged = gram + np.diag(RIDGE * gram.diagonal() + (gram.diagonal() == 0))
    np.maximum(np.matmul(np.linalg.solve(ridged, overlaps), whole, out=out), 0, out=out)
    products = overlaps @ whole
    for _ in range(LAST_SWEEPS):
        hals_sweep(threads, out, products, gram)
