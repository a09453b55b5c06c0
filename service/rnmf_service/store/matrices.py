"""A dataset's matrices as stored blocks of neighbouring regions, loaded when they are indexed."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Integers, Matrix
from rnmf_service.store import chunks
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store

# Enough that thousands of small regions take few queries; few enough that a worker reads little
# more than its own regions.
BLOCK_VALUES = 250_000


def blocks(matrices: Iterable[Matrix]) -> Iterator[Part]:
    """Group consecutive matrices of one kind. Each block's header counts its `regions`."""
    group: list[Matrix] = []
    size = 0
    for matrix in matrices:
        if group and (size >= BLOCK_VALUES or _kind(matrix) != _kind(group[0])):
            yield _block(group)
            group, size = [], 0
        group.append(matrix)
        size += matrix.size + matrix.shape[0]
    yield _block(group)


class StoredMatrices(Sequence[Matrix]):
    """Every index gives a new matrix, which is the caller's to keep or change."""

    def __init__(
        self, store: Store, owner: str, block_starts: list[int], sizes: Integers | None
    ) -> None:
        self.sizes = sizes
        """The number of values that each matrix stores. The first release did not keep them."""
        self._store = store
        self._owner = owner
        self._starts = block_starts

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, at: int) -> Matrix: ...
    @overload
    def __getitem__(self, at: slice) -> list[Matrix]: ...
    def __getitem__(self, at: int | slice) -> Matrix | list[Matrix]:
        if isinstance(at, slice):
            return [self[region] for region in range(len(self))[at]]
        region = range(len(self))[at]
        number = bisect_right(self._starts, region) - 1
        block = chunks.get_cached(self._store, self._owner, str(number))
        return _matrix(block, region - self._starts[number])


def _kind(matrix: Matrix) -> tuple[bool, str]:
    return isinstance(matrix, np.ndarray), matrix.dtype.str


def _block(group: list[Any]) -> Part:
    dense, dtype = _kind(group[0])
    values = [matrix.ravel() if dense else matrix.data for matrix in group]
    arrays = {
        "values": _narrowed(_joined(values)),
        "starts": np.cumsum([0, *map(len, values)]),
        "shapes": np.array([matrix.shape for matrix in group]),
    }
    if not dense:
        arrays["indices"] = _joined([matrix.indices for matrix in group])
        arrays["indptr"] = np.stack([matrix.indptr for matrix in group])
    return Part({"regions": len(group), "dtype": dtype}, arrays)


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Use the smallest type that changes no value: counts then take an eighth of the work."""
    with np.errstate(invalid="ignore", over="ignore"):
        highest = values.max(initial=0)
        whole = [np.min_scalar_type(int(highest))] if highest < 2**32 else []
        for dtype in (*whole, np.dtype(np.float32)):
            narrow = values.astype(dtype, copy=False)
            if np.array_equal(narrow, values, equal_nan=bool(np.isnan(highest))):
                return narrow
    return values


def _matrix(block: Part, at: int) -> Matrix:
    arrays = block.arrays
    span = slice(*arrays["starts"][at : at + 2].tolist())
    shape = tuple(arrays["shapes"][at].tolist())
    values = arrays["values"][span].astype(block.header["dtype"])
    if "indices" not in arrays:
        return values.reshape(shape)
    return sparse.csr_array(
        (values, arrays["indices"][span].copy(), arrays["indptr"][at].copy()), shape=shape
    )
