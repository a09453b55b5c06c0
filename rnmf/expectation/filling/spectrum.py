"""The covariance of the counts' square roots, learnt from the counts themselves.

The roots X (regions x slots x days) have a Tucker form with full bases,

    X = C x1 U x2 V x3 W,    C[i, j, k] ~ N(0, S[i, j, k]),

where U, V and W are the eigenvectors of the regions', slots' and days' Gram matrices (the
higher-order SVD of De Lathauwer, De Moor and Vandewalle, 2000). The spectrum S is the mean square
of C over bands of components. P is the precision that this defines.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage

from rnmf.core.arrays import Floats, Integers

_BAND_PRIOR = 10
"""A band's variance leans on those around it as if they gave so many more components."""
_LAST_FLOOR = 0.45
"""The lowest floor, in variances of the weakest components."""
_FIRST_COMPONENTS = 26
_STRONG_LINES = 120
"""These, or a sixth of all if that is more, have further components."""
_DAY_COMPONENTS = 130
"""At most these have a variance of their own."""
_SLOT_SMOOTHNESS = 0.02
_LIKENESS_DAYS = 30
_LAG_DAYS = 100
_SHORT_RECORD = 60
"""Up to so many days, bands are wider and the days' basis is learnt again in each round."""


@dataclass(frozen=True)
class Spectrum:
    """The bases U, V and W, and the precision 1 / S of each component.

    A line is one column of U with one of V. Its weakest components along the days share the
    precision `rest`, so W need not hold them. In most lines that goes for all but the first few.
    """

    regions: Floats
    slots: Floats
    days: Floats
    rest: Floats
    """Lines x 1."""
    first: Floats
    """Lines x the first columns of W: the precision, less `rest`."""
    strong: Integers
    further: Floats
    """The same for the `strong` lines x the other columns of W."""

    def to_lines(self, cells: Floats) -> Floats:
        """Give lines x days: the cells in the bases U and V."""
        return _turn(cells, self.regions.T, self.slots.T).reshape(len(self.rest), -1)

    def to_cells(self, lines: Floats) -> Floats:
        shape = (len(self.regions), len(self.slots), -1)
        return _turn(lines.reshape(shape), self.regions, self.slots)

    def weigh(self, cells: Floats) -> Floats:
        """Multiply by P."""
        return self.to_cells(self.weigh_lines(self.to_lines(cells)))

    def weigh_lines(self, lines: Floats) -> Floats:
        """Multiply each line by its own precision over the days."""
        first, further = np.hsplit(self.days, [self.first.shape[1]])
        found = (lines @ first * self.first) @ first.T
        found += lines * self.rest
        found[self.strong] += (lines[self.strong] @ further * self.further) @ further.T
        return np.asarray(found)

    def find_line_diagonals(self) -> Floats:
        """Give the diagonal of each line's precision."""
        first, further = np.hsplit(self.days**2, [self.first.shape[1]])
        lines = self.first @ first.T + self.rest
        lines[self.strong] += self.further @ further.T
        return np.asarray(lines)

    def find_mean_diagonal(self) -> Floats:
        """Give regions x slots of about the same, on the mean day."""
        lines = self.rest[:, 0] + self.first.sum(1) / len(self.days)
        lines[self.strong] += self.further.sum(1) / len(self.days)
        return np.asarray(self.regions**2 @ lines.reshape(len(self.regions), -1) @ self.slots.T**2)

    def find_diagonal(self) -> Floats:
        """Give the diagonal of P."""
        shape = (len(self.regions), len(self.slots), -1)
        return _turn(self.find_line_diagonals().reshape(shape), self.regions**2, self.slots**2)


def learn_spectrum(
    roots: Floats,
    weekdays: Integers,
    observed: Floats,
    top: float = 0,
    height: float = 0,
    likeness: float = 0,
    days: Floats | None = None,
    assumed: bool = False,
) -> tuple[Spectrum, Floats]:
    """Give the spectrum, and the roots as its lines. `observed` is each day's share of known cells.

    A floor under S lies at the noise, or the share `height` of the way up to `top` in logarithms.
    A basis of `days` from an earlier round is kept, unless the record is short. With `assumed`,
    days are related to those around by a fixed law, so that the basis knows nothing of any one.
    """
    regions, slots = _learn_regions(roots), _learn_slots(roots)
    turned = _turn(roots, regions.T, slots.T)
    if days is None or len(days) <= _SHORT_RECORD:
        known = np.minimum(2 * observed / (np.median(observed) + 1e-6), 1) + 1e-3
        days = _learn_days(turned, weekdays, known, likeness, assumed)[:, :_DAY_COMPONENTS].copy()
    squares, left_out = _multiply_last(turned, days) ** 2, len(days) - days.shape[1]
    if left_out:
        rest = np.einsum("ijk,ijk->ij", turned, turned) - squares.sum(2)
        squares = np.dstack([squares, np.maximum(rest, 0) / left_out])
    variances, bands = _average_bands(squares, left_out)
    weakest = variances[len(variances) // 2, -2:, -2:].mean()
    noise = _LAST_FLOOR * weakest / max(observed.mean(), 0.02) ** 0.5
    floor = noise * max(top / noise, 1) ** height
    spectrum = Spectrum(regions, slots, days, *_split_precision(variances + floor, bands, days))
    return spectrum, turned.reshape(-1, len(days))


def _split_precision(
    variances: Floats, bands: list[Integers], days: Floats
) -> tuple[Floats, Floats, Integers, Floats]:
    """Spread the bands' variances over their components, as the last fields of a `Spectrum`."""
    by_line = variances.repeat(bands[0], 0).repeat(bands[1], 1).reshape(-1, len(bands[2]))
    by_line, band = by_line.astype(np.float32), np.arange(len(bands[2])).repeat(bands[2])
    first, further = band[: days.shape[1]][:_FIRST_COMPONENTS], band[_FIRST_COMPONENTS:]
    # The band that W lacks, or else the last, stands for the rest in a strong line.
    rest, strong = by_line[:, -1:].copy(), np.arange(len(by_line) if len(further) else 0)
    if len(strong) > _STRONG_LINES:
        means = by_line[:, further[0] :] @ np.bincount(further)[further[0] :] / len(further)
        order = np.argsort(rest[:, 0] / by_line[:, further[0]], kind="stable")
        strong, weak = np.split(order, [max(_STRONG_LINES, len(order) // 6)])
        rest[weak, 0] = means[weak]
    excess = 1 / by_line - 1 / rest
    return (
        1 / rest,
        excess[:, first],
        strong,
        excess[strong][:, further[: days.shape[1] - len(first)]],
    )


def _learn_regions(roots: Floats) -> Floats:
    """Keep the factors that stand out from chance (Marchenko and Pastur, 1967), and own noise."""
    lines = roots.reshape(len(roots), -1)
    gram = (lines @ lines.T).astype(np.float64)
    ratio = len(lines) / lines.shape[1]
    gram += np.diag(1e-5 * gram.diagonal() + 1e-3)
    noise = (np.linalg.inv(gram).diagonal() * (1 - min(ratio, 0.9))) ** -0.5
    strengths, axes = np.linalg.eigh(gram / np.outer(noise, noise))
    strong = strengths > (1 + ratio**0.5) ** 2
    factors = axes[:, strong] * noise[:, None] * np.sqrt(strengths[strong] - 1)
    return _eigenvectors(factors @ factors.T + np.diag(noise**2))


def _learn_slots(roots: Floats) -> Floats:
    """Lean towards smooth curves, which matters where whole slots are lost."""
    gram = (roots @ roots.transpose(0, 2, 1)).sum(0)
    smooth = linalg.toeplitz(np.exp(-6 * np.arange(len(gram)) / len(gram)))
    return _eigenvectors(gram + _SLOT_SMOOTHNESS * gram.diagonal().mean() * smooth)


def _learn_days(
    turned: Floats, weekdays: Integers, known: Floats, likeness: float, assumed: bool
) -> Floats:
    """Split the days' Gram matrix into a part for their weekdays and a part for their distance.

    The share `likeness` of the second is taken as measured, for days that lie near each other.
    `known` says how far each day was observed.
    """
    lines = turned.reshape(-1, len(weekdays))
    # Evening out the components keeps the strongest one from choosing the basis alone.
    lines = lines / (np.einsum("ij,ij->i", lines, lines)[:, None] / len(weekdays) + 1e-3) ** 0.3
    gram = (lines.T @ lines).astype(np.float64)
    members = np.equal.outer(weekdays, np.unique(weekdays)) * known[:, None]
    members /= members.sum(0)
    at = np.unique(weekdays, return_inverse=True)[1]
    across, by_kind = (gram @ members)[:, at], (members.T @ gram @ members)[at][:, at]
    rest = gram - by_kind / 2 if likeness else gram - across - across.T + by_kind
    rest *= np.outer(known, known)
    lags = np.arange(len(weekdays))
    if assumed:
        quick, slow = (np.exp(-np.minimum(lags / days, 20)) for days in (2, 30))
        by_lag = rest.trace() / len(lags) * (0.3 * quick + slow * (0.2 + 0.15 * (at == at[0])))
    else:
        by_lag = np.bincount(linalg.toeplitz(lags).ravel(), rest.ravel()) / (known @ known)
        by_lag[1:] /= 2
        # Few series measure long lags poorly, and say little about single days.
        by_lag *= np.exp(-np.minimum(lags * (1 + 10 / len(lines)) / _LAG_DAYS, 20))
    by_kind /= 2 if likeness else 1
    likeness *= len(lines) / (len(lines) + 50)
    near = linalg.toeplitz(likeness * np.exp(-np.minimum(lags / _LIKENESS_DAYS, 20)))
    return _eigenvectors(by_kind + near * rest + (1 - likeness) * linalg.toeplitz(by_lag))


def _eigenvectors(gram: Floats) -> Floats:
    """Give them as columns, the strongest first."""
    # SciPy's is quicker, but keeps the GIL and so stalls the other threads.
    vectors = np.linalg.eigh(gram)[1][:, ::-1].astype(np.float32)
    # Products of tiny entries would be denormal, and take a hundred times as long.
    return np.ascontiguousarray(np.where(np.abs(vectors) < 1e-9, 0, vectors))


def _average_bands(squares: Floats, left_out: int) -> tuple[Floats, list[Integers]]:
    """Average over bands that widen geometrically along each axis, and give their widths.

    The last entry of a line may be the mean of `left_out` components, which is a band by itself.
    """
    growth = 2.0 if squares.shape[2] <= _SHORT_RECORD else 1.5
    edges = np.round(np.r_[0, growth ** np.arange(25)]).astype(np.int64)
    lengths = (*squares.shape[:2], squares.shape[2] - bool(left_out))
    widths = [np.diff(np.unique(np.minimum(edges, length))) for length in lengths]
    members = [*widths]
    if left_out:
        widths[2], members[2] = np.append(widths[2], 1), np.append(widths[2], left_out)
    means = [
        np.eye(len(each), dtype=np.float32).repeat(each, 0) / np.float32(each) for each in widths
    ]
    variances = _multiply_first(means[0].T, means[1].T @ _multiply_last(squares, means[2])) + 1e-6
    sides = ndimage.generate_binary_structure(3, 1) / 6
    sides[1, 1, 1] = 0
    logs = np.log(variances)
    # Other lines tell how the variance runs along the days, but not how large it is.
    level = logs[..., -3:].mean(2, keepdims=True)
    around = np.exp(ndimage.convolve(logs - level, sides, mode="nearest") + level)
    sizes = np.einsum("i,j,k->ijk", *members)
    return (sizes * variances + _BAND_PRIOR * around) / (sizes + _BAND_PRIOR), widths


def _turn(cells: Floats, regions: Floats, slots: Floats) -> Floats:
    return slots @ _multiply_first(regions, cells)


def _multiply_first(matrix: Floats, cells: Floats) -> Floats:
    return (matrix @ cells.reshape(len(cells), -1)).reshape(-1, *cells.shape[1:])


def _multiply_last(cells: Floats, matrix: Floats) -> Floats:
    return (cells.reshape(-1, cells.shape[2]) @ matrix).reshape(*cells.shape[:2], -1)
