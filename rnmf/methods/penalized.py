"""Plain NMF with L1 and L2 penalties, and with the choices that scikit-learn's estimator offers.

For Y (N x M), `left` L (K x N) and `right` R (K x M), it minimises

    D(Y, L'R)  +  sum over both factors F of  l1 |F|_1 + l2 |F|^2 / 2

where D is the KL divergence or half the squared error. A penalty on one factor alone could be
dodged by shrinking that factor and growing the other, so the other's rows are then held at length
1. With both penalised, each step ends by giving every component the split of its size that costs
least. Either way the objective depends on the components alone, and not on how they are scaled.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.loss import Loss
from rnmf.engine.compressed import compress
from rnmf.engine.joined import JoinedMatrix, hals_sweep
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import multiply_factor
from rnmf.methods.shared_basis import Factors, SharedBasisSolver
from rnmf.methods.starts import FLOOR, lift_zeros, nmf_step, start_factors
from rnmf.params import EitherLossParams

SvdStart = Literal["nndsvd", "nndsvda", "nndsvdar"]
BALANCING_ROUNDS = 8
POWER_ITERATIONS = 7
"""As many as scikit-learn takes. A rougher SVD leads to other optima, which are often worse."""
SPARSE_START_ROUNDS = 4
FEWEST_SPARES = 4
PRUNINGS = 3
ROUNDS_AFTER_PRUNING = 2


class Penalty(NamedTuple):
    """`l1 |F|_1 + l2 |F|^2 / 2`. Each weight is a number, or a vector with one for each row."""

    l1: Floats | float = 0.0
    l2: Floats | float = 0.0

    @property
    def applies(self) -> bool:
        return bool(np.any(self.l1) or np.any(self.l2))

    def terms(self, factor: Floats) -> tuple[Floats, Floats]:
        """Give `l1 |F_k|_1` and `l2 |F_k|^2` for each row k."""
        return self.l1 * factor.sum(axis=1).astype(np.float64), self.l2 * _square_lengths(factor)


class PenalizedParams(EitherLossParams):
    model_config = EitherLossParams.model_config | {"arbitrary_types_allowed": True}

    penalties: tuple[Penalty, Penalty] = (Penalty(), Penalty())
    """On the left and the right factor, in the data's units."""
    multiplicative: bool = False
    """Take multiplicative steps under the squared error too."""
    shuffle: bool = False
    """Sweep the components in a new order at each step."""
    start: SvdStart | tuple[np.ndarray, np.ndarray] | None = None
    """A kind of NNDSVD, or the two factors in the data's units. Default: what suits the data."""


class PenalizedNmf(SharedBasisSolver[PenalizedParams]):
    """Fits one matrix, which may be CSR or CSC, and may list its entries in any order."""

    def join_data(self) -> JoinedMatrix:
        matrix, threads = self.training.data.matrices[0], self.training.threads
        if not isinstance(matrix, np.ndarray):
            if compressed := compress(matrix, threads):
                return compressed
            matrix = sparse.csr_array(matrix, copy=True)
            matrix.sum_duplicates()
        return JoinedMatrix.of(matrix, threads)

    @property
    def multiplicative(self) -> bool:
        return self.params.multiplicative or super().multiplicative

    def start_pair(self, warm: bool) -> tuple[Floats, Floats]:
        joined, given = self.joined, self.params.penalties
        self._rng = np.random.default_rng(self.params.seed)
        applies = [penalty.applies for penalty in given]
        self._pinned = applies.index(False) if sum(applies) == 1 else None
        # What each packed factor is multiplied by. A pinned one keeps its length of 1.
        powers = [0.5, 0.5] if self._pinned is None else applies
        self._units = [joined.scale**power for power in powers]
        loss_unit = self.loss.units(joined.scale)
        self._penalties = [
            Penalty(penalty.l1 * unit / loss_unit, penalty.l2 * unit**2 / loss_unit)
            for penalty, unit in zip(given, self._units, strict=True)
        ]
        pair = self._choose_start()
        self._balance(pair)
        return pair

    def update(self, factors: Factors) -> tuple[float, float]:
        left, right = factors["left"], factors["right"]
        if not self.params.shuffle:
            return self._step(left, right)
        order = self._rng.permutation(self.rank)
        shuffled = left[order], right[order]
        terms = self._step(*shuffled)
        left[order], right[order] = shuffled
        return terms

    def unpack(self, dtype: DTypeLike = np.float64, even: bool = False) -> tuple[Floats, Floats]:
        """Give L and R' in the data's units. With `even`, a component is as long in both."""
        left = self.current["left"][:, : self.joined.rows]
        right = self.current["right"][:, : self.joined.columns]
        growth = np.ones(self.rank)
        if even:
            squares = _square_lengths(left), _square_lengths(right)
            np.divide(squares[1], squares[0], out=growth, where=squares[0] * squares[1] > 0)
        units = self._units[ROWS] * growth**0.25, self._units[COLUMNS] / growth**0.25
        return left * units[0].astype(dtype)[:, None], np.multiply(
            right.T, units[1].astype(dtype), order="C"
        )

    def measure_loss(self, left: Floats, right: Floats) -> float:
        """Give D on the observed cells, for factors in the data's units."""
        blocks, pair = self.joined.blocks, self._pack(left, right)
        kept, blocks["imputation_weight"] = blocks["imputation_weight"].copy(), 0
        packed = max(self.joined.loss(*pair, self.loss), 0)
        blocks["imputation_weight"] = kept
        return packed * self.loss.units(self.joined.scale) / self.loss.value

    def column_penalty(self) -> Penalty:
        """Give the penalty that a column of R pays while L stays as it is, in the data's units."""
        if self._pinned == COLUMNS:
            return Penalty(0.0, np.add(*self.params.penalties[ROWS].terms(self.unpack()[ROWS])))
        return self.params.penalties[COLUMNS]

    def _pack(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        factor, units = self.joined.factor, self._units
        return (
            factor(self.rank, ROWS, left / units[ROWS]),
            factor(self.rank, COLUMNS, right / units[COLUMNS]),
        )

    def _choose_start(self) -> tuple[Floats, Floats]:
        joined, start = self.joined, self.params.start
        if start is None and not joined.blocks["dense"].any():
            if self.loss.poisson:
                return self._start_from_spares()
            if not (joined.has_holes or self.multiplicative):
                start = "nndsvda"
        if start is None:
            return super().start_pair(warm=False)
        if isinstance(start, tuple):
            if joined.has_holes:
                # Only for the weight of the imputed values, which a good start decides.
                super().start_pair(warm=False)
            return self._pack(*start)
        pair = start_factors(
            joined, self.rank, self.params.seed, 0, jitter=False, power_iterations=POWER_ITERATIONS
        )
        mean = joined.mean * joined.scale**0.5
        for side, factor in enumerate(pair if start != "nndsvd" else ()):
            fills = joined.factor(self.rank, side, mean)
            if start == "nndsvdar":
                fills *= np.abs(self._rng.standard_normal(fills.shape)) / 100
            factor += (factor == 0) * fills
        return pair

    def _start_from_spares(self) -> tuple[Floats, Floats]:
        """Fit too many components by least squares, and drop those that the others can replace.

        On sparse data, Poisson weights would give components to a few rare rows and columns.
        """
        joined, rank = self.joined, self.rank
        most = max(rank, min(rank + max(FEWEST_SPARES, rank // 2), joined.rows, joined.columns))
        left, right = start_factors(joined, most, self.params.seed, SPARSE_START_ROUNDS)
        for count in np.linspace(most, rank, PRUNINGS + 1)[1:]:
            kept = _choose_needed(left, right, round(count))
            left, right = left[kept], right[kept]
            for _ in range(ROUNDS_AFTER_PRUNING):
                nmf_step(joined, left, right, Loss.FROBENIUS)
        lift_zeros(joined, left, right)
        return left, right

    def _step(self, left: Floats, right: Floats) -> tuple[float, float]:
        joined, pair, penalties = self.joined, (left, right), self._penalties
        penalized = any(penalty.applies for penalty in penalties)
        if not penalized and self.multiplicative == self.loss.multiplicative:
            return nmf_step(joined, left, right, self.loss), 0.0
        joined.fill(left, right)
        for side in (ROWS, COLUMNS):
            penalty = penalties[side]
            if self._pinned is not None:
                self._balance(pair)
            if side == self._pinned:
                # The other's penalty grows with this row's length r, and r <= (r^2 + 1) / 2.
                penalty = Penalty(0.0, np.add(*penalties[1 - side].terms(pair[1 - side])))
            self._update_side(pair, side, penalty)
        self._balance(pair)
        terms = [penalty.terms(factor) for penalty, factor in zip(penalties, pair, strict=True)]
        penalty_sum = sum(float(l1.sum() + l2.sum() / 2) for l1, l2 in terms)
        return joined.loss(left, right, self.loss), self.loss.value * penalty_sum

    def _update_side(self, pair: tuple[Floats, Floats], side: int, penalty: Penalty) -> None:
        """With the gradient's numerator U and denominator D, and the other factor's Gram G:

        HALS         a sweep with the products U - l1 and the Gram matrix G + l2 I
        Frobenius    F *= U / (D + l1 + l2 F)
        KL           F becomes the positive root x of l2 x^2 + (D + l1) x = F U
        """
        joined, mine, other = self.joined, pair[side], pair[1 - side]
        l1, l2 = (np.full(self.rank, weight, np.float32)[:, None] for weight in penalty)
        numerator = joined.numerator(*pair, side, self.loss)
        if not self.multiplicative:
            gram = other @ other.T + np.diag(l2[:, 0])
            hals_sweep(joined.threads, mine, numerator - l1, gram)
            return
        denominator = joined.denominator(*pair, side, self.loss) + l1
        if self.loss is Loss.FROBENIUS:
            denominator += l2 * mine
        elif l2.any():
            denominator = (denominator + np.sqrt(denominator**2 + 4 * l2 * mine * numerator)) / 2
        multiply_factor(mine, numerator, denominator, FLOOR)

    def _balance(self, pair: tuple[Floats, Floats]) -> None:
        """Multiply each row of L, and divide that of R, by the number that the penalties ask."""
        if not any(penalty.applies for penalty in self._penalties):
            return
        lengths = [np.sqrt(_square_lengths(factor)) for factor in pair]
        alive = lengths[ROWS] * lengths[COLUMNS] > 0
        growth = np.ones(self.rank)
        if self._pinned is not None:
            growth[alive] = lengths[self._pinned][alive] ** (-1 if self._pinned == ROWS else 1)
        else:
            terms = map(Penalty.terms, self._penalties, pair)
            (a, b), (c, d) = ((l1[alive], l2[alive]) for l1, l2 in terms)
            # The penalty a t + b t^2 / 2 + c / t + d / (2 t^2) is convex in log t.
            t = growth[alive]
            for _ in range(BALANCING_ROUNDS):
                t *= ((c / t + d / t**2) / (a * t + b * t**2)) ** 0.25
            growth[alive] = t
        for factor, change in zip(pair, (growth, 1 / growth), strict=True):
            factor *= (alive * change).astype(np.float32)[:, None]


def _choose_needed(left: Floats, right: Floats, count: int) -> Integers:
    """Drop components one by one, each the one whose loss the others can best make up for.

    With the other rows of R refitted, losing component k costs |R_k|^2 / (L L')^-1_kk.
    """
    grams = np.array([factor @ factor.T for factor in (left, right)], np.float64)
    grams += (1e-9 * grams.max() or 1.0) * np.eye(len(left))
    inverses, squares, kept = np.linalg.inv(grams), grams.diagonal(0, 1, 2), np.arange(len(left))
    while len(kept) > count:
        at = kept[(squares[::-1, kept] / inverses[:, kept, kept]).min(axis=0).argmin()]
        inverses -= inverses[:, :, [at]] * inverses[:, [at]] / inverses[:, [at]][:, :, [at]]
        kept = kept[kept != at]
    return kept


def _square_lengths(factor: Floats) -> Floats:
    return np.asarray(np.einsum("kn,kn->k", factor, factor), dtype=np.float64)
