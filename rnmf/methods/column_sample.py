"""One start basis for all regions, so that component k means the same everywhere."""

import math

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.engine.joined import JoinedMatrix
from rnmf.engine.packing import PackedRegion, RegionStats
from rnmf.engine.training import Training
from rnmf.methods.starts import start_factors

SAMPLED_COLUMNS = 2048
ROUNDS = 30
WEEK = 7
MOST_GATHERED = 2**19


class ColumnSample:
    """Seeded columns from every region, taken while the regions are packed."""

    def __init__(self, training: Training, seed: int) -> None:
        self._training, self._seed = training, seed
        self._share = min(SAMPLED_COLUMNS / training.data.widths.sum(), 1)
        self._offsets = np.random.default_rng(seed).random(len(training.data.regions))
        self._dense = len(training.data.rows) <= SAMPLED_COLUMNS and not training.listed_only
        self._pieces: dict[int, Matrix] = {}
        self._joined: JoinedMatrix | None = None
        self._bases: dict[int, Floats] = {}

    def take(self, index: int, matrix: Matrix, region: PackedRegion) -> None:
        filled, offset = np.flatnonzero(region.stats.column_sums), self._offsets[index]
        count = min(int(matrix.shape[1] * self._share + offset), len(filled))
        if not count:
            return
        picks = filled[((np.arange(count) + offset) * (len(filled) / count)).astype(int)]
        pooled = 1
        if self._dense:
            piece, pooled = _pool_weeks(matrix, picks, region.stats)
        else:
            piece = sparse.csr_array(matrix[:, picks])
        # This evens out Poisson noise between busy and quiet regions.
        self._pieces[index] = (piece * np.sqrt(pooled / region.stats.mean)).astype(np.float32)

    def join(self) -> None:
        """Put the sample together on the leader."""
        training, height = self._training, len(self._training.data.rows)
        regions = sorted(self._pieces)
        pieces = [self._pieces.pop(index) for index in regions]
        owners = np.repeat(regions, [piece.shape[1] for piece in pieces])
        if self._dense:
            mine = {"values": np.hstack([np.zeros((height, 0), np.float32), *pieces])}
        else:
            stacked = sparse.hstack([sparse.csr_array((height, 0)), *pieces], format="csr")
            mine = {"values": stacked.data, "columns": stacked.indices, "starts": stacked.indptr}
        parts = training.crew.gather_arrays(mine | {"regions": owners})
        order = np.argsort(np.concatenate([[], *(part["regions"] for part in parts)]), stable=True)
        if not len(order):
            return
        if self._dense:
            sample = np.hstack([part["values"] for part in parts]).take(order, axis=1)
        else:
            blocks = [
                sparse.csr_array(
                    (part["values"], part["columns"], part["starts"]),
                    shape=(height, len(part["regions"])),
                )
                for part in parts
            ]
            sample = sparse.hstack(blocks, format="csr")[:, order].sorted_indices()
        absent = training.data.absent if training.listed_only else "zero"
        self._joined = JoinedMatrix.of(sample, training.threads, absent)

    def basis(self, rank: int) -> Floats:
        """Give every member the basis, rank x rows, with rows of length 1."""
        if rank not in self._bases:
            height = len(self._training.data.rows)
            basis = np.zeros((rank, height))
            if self._joined:
                basis[:] = start_factors(self._joined, rank, self._seed, ROUNDS)[0][:, :height]
            dead = ~basis.any(axis=1)
            basis[dead] = np.random.default_rng(self._seed).random((dead.sum(), height))
            basis /= np.linalg.norm(basis, axis=1, keepdims=True)
            self._bases[rank] = self._training.crew.broadcast(basis).reshape(rank, height)
        return self._bases[rank]


def _pool_weeks(matrix: Matrix, picks: Integers, stats: RegionStats) -> tuple[Floats, int]:
    """Give each picked column as a mean over several weeks, as many as its zeros call for.

    Single columns of small counts are mostly noise, in which NMF finds one-row spikes.
    """
    weeks = matrix.shape[1] // WEEK
    room = MOST_GATHERED // (matrix.shape[0] * len(picks))
    count = max(min(2 * (stats.observed // stats.nonzero) - 1, weeks, room), 1)
    columns = picks if count == 1 else np.add.outer(WEEK * np.arange(count), picks).ravel()
    columns = columns - WEEK * weeks * (columns >= matrix.shape[1])
    cells = matrix[:, columns]
    cells = cells if isinstance(cells, np.ndarray) else cells.toarray()
    if count == 1:
        return cells, 1
    cells = cells.reshape(len(cells), count, len(picks))
    with np.errstate(invalid="ignore"):
        seen = count if stats.observed == math.prod(stats.shape) else (cells >= 0).sum(axis=1)
        return np.fmax(cells, 0).sum(axis=1, dtype=np.float64) / seen, count
