"""Regions side by side as one matrix, for the methods that share a factor across all the data."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.loss import Loss, is_mostly_zero
from rnmf.core.matrices import Absent, with_absent_marked
from rnmf.core.steps import steps
from rnmf.engine.imputation import (
    IMPUTATION_WEIGHT,
    LEAST_COVERAGE,
    add_weekdays,
    column_evidence,
    fit_rank_one,
    imputation_weights,
    impute_holes,
    rank_one_loss,
)
from rnmf.engine.packing import Arena, PackedRegion, block_table, block_work, pack, scale_near
from rnmf.engine.threads import Threads
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import SWEPT_AT_ONCE, Pass, run_pass, sweep_factor
from rnmf.kernels.scratch import aligned_zeros, pad_rows
from rnmf.kernels.simd.panels import padded
from rnmf.problem.costs import is_listed_only

MOST_GROUPS = 32
"""Tiles are summed in fixed groups, so that the number of threads changes no rounding."""


class JoinedMatrix:
    """The N x M matrix that `left.T @ right` fits, for `left` K x N and `right` K x M.

    Each region's columns start on a padded boundary. Values are divided by `scale`.
    """

    def __init__(
        self,
        regions: Sequence[PackedRegion],
        threads: Threads,
        *,
        scale: float | None = None,
        shares_columns: bool = False,
        weekdays: Callable[[], Sequence[Integers | None]] | None = None,
        purchases: bool = False,
    ) -> None:
        self.regions, self.threads = regions, threads
        stats = [region.stats for region in regions]
        total, observed = sum(s.total for s in stats), sum(s.observed for s in stats)
        self.scale = scale or scale_near(total / max(sum(s.nonzero for s in stats), 1))
        self.mean = total / max(observed, 1) / self.scale
        widths = np.array([s.shape[1] for s in stats])
        self.rows, self.columns = stats[0].shape[0], int(widths.sum())
        ends = np.cumsum(padded(widths))
        starts = ends - padded(widths)
        self.spans = [slice(a, b) for a, b in zip(starts, starts + widths, strict=True)]
        self.height, self.width = padded(self.rows), int(ends[-1])
        for region in regions:
            region.rescale(self.scale)
        self.blocks = block_table(regions)
        self.listed_only = bool((self.blocks["absent_weight"] < 1).any())
        self.has_holes = bool(self.blocks["hole_count"].any())
        self.holds_baskets = (
            purchases and len(regions) == 1 and is_mostly_zero(stats[0].nonzero, observed)
        )
        """Whether this is one matrix of mostly zeros, where the usual cell is no purchase."""
        self._lacks_days = False
        self._rank_one_loss = (
            self._impute_holes(shares_columns, weekdays) if self.has_holes else 0.0
        )
        self._work = float(block_work(self.blocks).sum())
        self._longest = max(self.rows, int(self.blocks["columns"].max()))
        count = min(len(self.blocks), MOST_GROUPS)
        self._groups = np.arange(count + 1) * len(self.blocks) // count
        self._losses = np.zeros(len(self.blocks))
        self._outputs: dict[tuple[Pass | None, int], Floats] = {}

    @classmethod
    def of(
        cls, matrix: Matrix, threads: Threads, absent: Absent = "zero", scale: float | None = None
    ) -> Self:
        listed_only = is_listed_only(absent, matrix.size, matrix.shape[0] * matrix.shape[1])
        matrix = with_absent_marked(matrix, absent, listed_only)
        region = pack(matrix, Arena(0), listed_only=listed_only, tiled=True)
        return cls([region], threads, scale=scale)

    def zeros(self, rows: int, width: int) -> Floats:
        return aligned_zeros(rows, width)

    def factor(self, rank: int, side: int, values: Floats | float = 0.0) -> Floats:
        """Lay out values, rank x rows or rank x all the columns, as a factor for one side."""
        factor = self.zeros(rank, self.height if side == ROWS else self.width)
        if side == ROWS or len(self.spans) == 1:
            factor[:, : self.rows if side == ROWS else self.spans[0].stop] = values
        else:
            factor[:, np.r_[tuple(self.spans)]] = values
        return factor

    def reset_holes(self, weight: float) -> None:
        """Reset the holes to their imputed values, which from now on count with `weight`."""
        if self.has_holes:
            self.blocks["imputation_weight"] = 1.0
            self.fill(self.factor(1, ROWS), self.factor(1, COLUMNS))
        self.blocks["imputation_weight"] = weight

    def weigh_imputation(self, left: Floats, right: Floats) -> None:
        """Fix the imputed values' weight by how well a start fits the observed cells."""
        if self.has_holes:
            self.blocks["imputation_weight"] = 0.0
            losses = (
                np.array([self.loss(left, right, Loss.FROBENIUS)]),
                np.array([self._rank_one_loss]),
            )
            self.blocks["imputation_weight"] = imputation_weights(*losses)
            if self._lacks_days:  # Nothing but the imputed values holds such a day's weights.
                self.blocks["imputation_weight"] = IMPUTATION_WEIGHT

    def fill(self, left: Floats, right: Floats) -> None:
        """Set the holes to the fit, moved towards their imputed values."""
        if self.has_holes:
            self._run(Pass.FILL, left, right, right)

    def loss(self, left: Floats, right: Floats, loss: Loss) -> float:
        self._run(Pass.LOSS, left, right, right, loss=loss)
        return float(self._losses.sum())

    def numerator(
        self, left: Floats, right: Floats, side: int, loss: Loss = Loss.FROBENIUS
    ) -> Floats:
        """The data, or its ratio to the fit, times the other factor. Valid until the next call."""
        return self._product(Pass.NUMERATOR, left, right, side, loss, self.height)

    def multiply(self, other: Floats, side: int) -> Floats:
        """The data times any factor of the other side. Valid until the next call."""
        # That product reads only the shape of its own side's factor.
        shape = len(other), self.height if side == ROWS else self.width
        mine = self._output(Pass.NUMERATOR, side, shape)
        return self.numerator(*((mine, other) if side == ROWS else (other, mine)), side)

    def denominator(self, left: Floats, right: Floats, side: int, loss: Loss) -> Floats:
        """The fit, or for KL 1, times the other factor. Valid until the next call."""
        return self._product(Pass.DENOMINATOR, left, right, side, loss, self.height)

    def gradient_parts(
        self, left: Floats, right: Floats, side: int, loss: Loss
    ) -> tuple[Floats, Floats]:
        """The numerator and denominator of a multiplicative update."""
        return self.numerator(left, right, side, loss), self.denominator(left, right, side, loss)

    def solve_left(self, left: Floats, right: Floats) -> None:
        """One HALS sweep over the left factor."""
        length = self.height + padded(len(left))
        both = self._product(Pass.GRAM, left, right, ROWS, Loss.FROBENIUS, length)
        hals_sweep(self.threads, left, both[:, : self.height].copy(), both[:, self.height :])

    def solve_right(self, left: Floats, right: Floats) -> float:
        """One HALS sweep over the right factor. Gives the loss after it."""
        self._run(Pass.SOLVE, left, right, pad_rows(left @ left.T))
        return float(self._losses.sum())

    def _product(
        self, kind: Pass, left: Floats, right: Floats, side: int, loss: Loss, length: int
    ) -> Floats:
        rank, groups = len(left), len(self._groups) - 1
        shape = (groups * rank, length) if side == ROWS else (rank, self.width)
        out = self._output(kind, side, shape)
        self._run(kind, left, right, out, side, loss)
        return out.reshape(groups, rank, length).sum(axis=0) if side == ROWS else out

    def _output(self, use: Pass | None, side: int, shape: tuple[int, ...]) -> Floats:
        """Give the memory that is kept for one use. Fresh pages cost as much as a product."""
        size, key = math.prod(shape), (use, side)
        if key not in self._outputs or len(self._outputs[key]) < size:
            self._outputs[key] = self.zeros(1, size)[0]
        return self._outputs[key][:size].reshape(shape)

    def _run(
        self,
        kind: Pass,
        left: Floats,
        right: Floats,
        out: Floats,
        side: int = COLUMNS,
        loss: Loss = Loss.FROBENIUS,
    ) -> None:
        rank = len(left)
        self.threads.reserve(rank, self._longest + padded(rank))
        light = kind is Pass.DENOMINATOR and not self.listed_only
        work = rank * (rank * self.width if light else self._work * loss.relative_cost)
        task = (
            self.blocks,
            self._groups,
            int(kind),
            int(side),
            loss.value,
            left,
            right,
            out,
            self._losses,
        )
        self.threads.run(run_pass, work, *task)

    def _impute_holes(
        self, shares_columns: bool, weekdays: Callable[[], Sequence[Integers | None]] | None
    ) -> float:
        fits = [fit_rank_one(region) for region in steps(self.regions, "looking at the gaps")]
        if weekdays:
            fits = list(map(add_weekdays, self.regions, fits, weekdays()))
            self._lacks_days = any(f.weekly and f.coverage.min() < LEAST_COVERAGE for f in fits)
        evidence = None
        if shares_columns:
            evidence = np.sum(list(map(column_evidence, self.regions, fits)), axis=0)
        loss = 0.0
        for region, fit in zip(steps(self.regions, "filling the gaps"), fits, strict=True):
            impute_holes(region, fit, evidence, zeros=self.holds_baskets)
            loss += rank_one_loss(region, fit)
        return loss


def hals_sweep(threads: Threads, factor: Floats, products: Floats, gram: Floats) -> float:
    """One HALS sweep over any factor, given its products with the data and the others' Gram."""
    scratch = threads.reserve(len(factor), min(factor.shape[1], SWEPT_AT_ONCE))
    return sweep_factor(scratch, factor, products, pad_rows(gram))
