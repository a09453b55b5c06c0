"""The city-wide patterns that every region starts from and is drawn to.

They are found on the leader, from a summary whose size does not grow with the data: the Gram matrix
G = sum_i Y_i Y_i' / mean(Y_i) of all the regions' rows, and a sample of the regions' columns.

G's leading eigenvectors span the patterns. Varimax (Kaiser, 1958) turns them so that each is
large in few rows, and NMF of the sample, projected on that span, makes them non-negative. The span
comes from every cell and the turn has no random start, so the same days give the same patterns.
"""

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.matrices import to_dense
from rnmf.core.spikes import cut_at, find_ceiling, may_have_spikes
from rnmf.core.steps import steps
from rnmf.engine.crew import Crew
from rnmf.engine.joined import JoinedMatrix
from rnmf.engine.packing import PackedRegion
from rnmf.engine.threads import Threads
from rnmf.engine.training import Training
from rnmf.kernels.city import add_exactly, find_moments, refine_patterns
from rnmf.kernels.scratch import aligned_zeros
from rnmf.kernels.simd.panels import padded
from rnmf.methods.starts import start_factors

SAMPLED_COLUMNS = 2048
MOST_GRAM_ROWS = 768
"""With more rows, G would cost more than the fit, and the patterns come from the sample alone."""
MOST_CELLS_DENSIFIED = 2**20
ROUNDS = 40
MOST_TURNS = 100
JITTER = 1e-3


class CitySummary:
    """Every member builds one from its own regions, once their holes have imputed values.

    `left_out` is the share of each region's columns to leave out: a stretch that the seed chooses.
    """

    def __init__(
        self, training: Training, regions: list[PackedRegion], seed: int, left_out: float = 0.0
    ) -> None:
        self._training, self._seed, self._left_out = training, seed, left_out
        data = training.data
        self._height = len(data.rows)
        self._has_gram = self._height <= MOST_GRAM_ROWS and not training.listed_only
        self._share = min(SAMPLED_COLUMNS / int(data.widths.sum()), 1)
        self._offsets = np.random.default_rng(seed).random((len(data.regions), 2)).tolist()
        self._patterns: dict[int, Floats] = {}
        self._pieces: dict[int, Matrix] = {}
        moments = self._summarize(regions)
        self._sample = self._join_sample()
        if self._has_gram and self._sample is not None:
            self._span = _find_span(moments)

    def patterns(self, rank: int) -> Floats:
        """Give every member the patterns, rank x rows, with rows of length 1."""
        if rank not in self._patterns:
            rng, basis = np.random.default_rng(self._seed), np.zeros((rank, self._height))
            threads = self._training.threads
            if isinstance(self._sample, np.ndarray):
                span = self._span[:, :rank]
                start = np.maximum(_varimax(span), 0).T + JITTER * rng.random(span.T.shape)
                basis[: len(start)] = _refine(start, span, span.T @ self._sample, threads)
            elif self._sample is not None:
                absent = self._training.data.absent if self._training.listed_only else "zero"
                joined = JoinedMatrix.of(self._sample, threads, absent)
                basis[:] = start_factors(joined, rank, self._seed, ROUNDS)[0][:, : self._height]
            dead = ~basis.any(axis=1)
            basis[dead] = rng.random((dead.sum(), self._height))
            basis /= np.linalg.norm(basis, axis=1, keepdims=True)
            self._patterns[rank] = self._training.crew.broadcast(basis).reshape(rank, -1)
        return self._patterns[rank]

    def _summarize(self, regions: list[PackedRegion]) -> Floats:
        """Sample each region's columns. Give G, with its rows' Poisson noise as a further line."""
        training = self._training
        # Dividing by the root of the mean evens out Poisson noise between busy and quiet regions.
        cuts = (_cut_spikes(region, len(training.data.regions) == 1) for region in regions)
        ceilings, squares = np.reshape(list(cuts), (-1, 2)).T
        means = np.where(squares > 0, [region.stats.mean for region in regions], np.inf)
        scales = np.array([region.scale for region in regions])
        gains = scales / np.sqrt(means)
        sizes = gains**2 * squares
        gains /= np.sqrt(training.crew.add_up(sizes[:, None])[0] or 1)
        noises = scales / means / training.data.cell_count
        height = self._height if self._has_gram else 0
        tasks = list(zip(training.crew.own.tolist(), regions, gains.tolist(), noises, strict=True))

        def visit(batch: Integers) -> Floats:
            total = np.zeros((height + 1, height))
            moments = aligned_zeros(height + 1, padded(height))
            (gram, row_sums), own_sums = np.split(total, [height]), moments[height:]
            for at in steps(batch.tolist(), "finding the patterns"):
                index, region, gain, noise = tasks[at]
                cells = cut_at(_filled_cells(region, dense=self._has_gram), ceilings[at])
                picks, dropped = self._pick(index, region)
                if len(picks):
                    self._pieces[index] = cells[:, picks] * np.float32(gain)
                if self._has_gram:
                    _find_moments(moments, cells, dropped)
                    add_exactly(gram, moments, gain**2)
                    add_exactly(row_sums, own_sums, noise)
            return total

        batches = np.array_split(np.flatnonzero(gains), training.threads.count)
        sums = training.threads.map(visit, batches, training.numpy_work)
        return sum_on_leader(training.crew, np.sum(sums, axis=0))

    def _pick(self, index: int, region: PackedRegion) -> tuple[Integers, Integers]:
        """Give a region's evenly spaced share of the sample, and the columns that are left out."""
        used, (offset, gap) = region.stats.column_sums.nonzero()[0], self._offsets[index]
        lost = min(int(len(used) * self._left_out + offset), len(used) - 1)
        if lost:
            used = np.roll(used, int(gap * len(used)))
        count = min(int(region.stats.shape[1] * self._share + offset), len(used) - lost)
        stride = (len(used) - lost) / max(count, 1)
        picks = used.take([lost + int((at + offset) * stride) for at in range(count)])
        return picks, used[:lost]

    def _join_sample(self) -> Matrix | None:
        """Put the sample together on the leader, in the regions' order."""
        height, regions = self._height, sorted(self._pieces)
        pieces = [self._pieces.pop(index) for index in regions]
        owners = np.repeat(regions, [piece.shape[1] for piece in pieces])
        if self._has_gram:
            dense = (to_dense(piece, "zero") for piece in pieces)
            mine = {"values": np.hstack([np.zeros((height, 0)), *dense], dtype=np.float32)}
        else:
            stacked = sparse.hstack([sparse.csr_array((height, 0)), *pieces], format="csr")
            mine = {"values": stacked.data, "columns": stacked.indices, "starts": stacked.indptr}
        parts = self._training.crew.gather_arrays(mine | {"regions": owners})
        order = np.argsort(np.concatenate([[], *(part["regions"] for part in parts)]), stable=True)
        if not len(order):
            return None
        if self._has_gram:
            return np.hstack([part["values"] for part in parts]).take(order, axis=1)
        blocks = [
            sparse.csr_array(
                (part["values"], part["columns"], part["starts"]), (height, len(part["regions"]))
            )
            for part in parts
        ]
        return sparse.hstack(blocks, format="csr")[:, order].sorted_indices()


def sum_on_leader(crew: Crew, own: Floats) -> Floats:
    """Add up the members' results of `add_exactly`. Helpers get zeros."""
    return sum((part["sum"] for part in crew.gather_arrays({"sum": own})), np.zeros_like(own))


def _cut_spikes(region: PackedRegion, is_alone: bool) -> tuple[float, float]:
    """Give the height at which to cut a region's packed cells, and their sum of squares then.

    A counter's glitch would otherwise take one of the city's patterns from all the other regions.
    """
    (tile,), count = region.tiles, region.stats.nonzero
    if not is_alone and may_have_spikes(count, region.stats.total / region.scale, tile.square_sum):
        values = tile.stored.values if tile.dense is None else tile.dense.ravel()
        if tile.dense is not None and tile.holes.length:  # They hold what the last fit left there.
            values = np.delete(values, np.ravel_multi_index(tile.holes.places, tile.dense.shape))
        if (ceiling := find_ceiling(values, count)) < np.inf:
            return ceiling, float(np.square(np.minimum(values, ceiling), dtype=float).sum())
    return np.inf, tile.square_sum


def _filled_cells(region: PackedRegion, dense: bool) -> Matrix:
    """Give a region's packed cells with imputed values in its holes, dense if wished and small.

    Dense cells keep their padding.
    """
    (tile,), (height, width) = region.tiles, region.stats.shape
    if dense and tile.dense is not None and not tile.holes.length:
        return tile.dense
    imputed = tile.holes.lines[3, : tile.holes.length]
    if tile.dense is not None:
        cells = tile.dense.copy()
    elif dense and height * width <= MOST_CELLS_DENSIFIED:
        cells = np.zeros((height, padded(width)), dtype=np.float32)
        cells[tile.stored.places] = tile.stored.values
    else:
        places = np.hstack([tile.stored.places, tile.holes.places])
        values = np.concatenate([tile.stored.values, imputed])
        return sparse.csr_array((values, tuple(places.astype(np.int64))), (height, width))
    cells[tile.holes.places] = imputed
    return cells if dense else sparse.csr_array(cells)


def _find_moments(out: Floats, cells: Matrix, dropped: Integers) -> None:
    """Give the Gram matrix of the rows without some columns, and their sums as a further line."""
    if len(dropped):
        kept = np.ones(cells.shape[1], dtype=np.float32)
        kept[dropped] = 0
        cells = cells * kept
    if isinstance(cells, np.ndarray):
        find_moments(out, cells)
    else:
        out[:, : cells.shape[0]] = np.vstack([(cells @ cells.T).toarray(), cells.sum(axis=1)])


def _find_span(moments: Floats) -> Floats:
    """Give G's eigenvectors, the largest first.

    Noise adds to G's diagonal alone, in proportion to the rows' sizes. Left there, it would make
    one-row patterns of sparse counts. Its level is read from the smaller eigenvalues.
    """
    gram, noise = moments[:-1], moments[-1]
    used = np.flatnonzero(noise > 0)
    roots = np.sqrt(noise[used])
    whitened = gram[np.ix_(used, used)] / np.outer(roots, roots)
    level = np.linalg.eigvalsh(whitened)[len(used) // 4]
    # Rows that are always empty come last, whatever the noise has left of the others.
    signal = gram - np.diag(np.where(noise > 0, level * noise, np.trace(gram)))
    return np.asarray(np.linalg.eigh(signal)[1][:, ::-1])


def _varimax(span: Floats) -> Floats:
    """Turn orthonormal columns so that their squares vary most, each with its large side up."""
    turned, spread = span, 0.0
    for _ in range(MOST_TURNS):
        squares = turned * turned
        left, values, right = np.linalg.svd(span.T @ (turned * (squares - squares.mean(axis=0))))
        if values.sum() <= spread * (1 + 1e-6):
            break
        turned, spread = span @ (left @ right), values.sum()
    return np.asarray(turned * np.copysign(1, (turned**3).sum(axis=0)))


def _refine(start: Floats, span: Floats, places: Floats, threads: Threads) -> Floats:
    """Give the basis (K x N) that HALS finds from `start` for the columns `span @ places`."""
    rank, height = start.shape
    axes, points = (aligned_zeros(rank, padded(length)) for length in (height, places.shape[1]))
    axes[:, :height], points[:, : places.shape[1]] = span.T, places / (np.abs(places).mean() or 1)
    left, right = aligned_zeros(*axes.shape), aligned_zeros(*points.shape)
    left[:, :height] = start
    scratch = threads.reserve(rank, max(left.shape[1], right.shape[1]))
    refine_patterns(scratch, left, right, axes, points, ROUNDS, 0.0)
    return left[:, :height]
