"""A prepared answer's large arrays, stored in blocks and loaded as far as they are indexed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnmf_service.store import chunks
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.matrices import BLOCK_VALUES


@dataclass(frozen=True)
class RegionArray:
    """Stands for a kept array that has one axis which runs through the regions."""

    store: Store
    owner: str
    name: str
    axis: int
    length: int
    step: int
    """The length of a block, along that axis."""

    def __getitem__(self, key: Any) -> Any:
        """Take a position, a list of them or a range on that axis, and anything on the others."""
        key = key if isinstance(key, tuple) else (key,)
        before, (wanted, *after) = key[: self.axis], key[self.axis :]
        if isinstance(wanted, int | np.integer):
            number, at = divmod(int(wanted), self.step)
            return self._block(number)[*before, at, *after]
        if isinstance(wanted, slice):
            start, stop, _ = wanted.indices(self.length)
            firsts = range(start - start % self.step, stop, self.step)
            pieces = [(first, slice(max(start - first, 0), stop - first)) for first in firsts]
        else:
            pieces = [(at, slice(at % self.step, at % self.step + 1)) for at in wanted]
        found = [self._block(at // self.step)[*before, span, *after] for at, span in pieces]
        return found[0] if len(found) == 1 else np.concatenate(found, self.axis)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        blocks = map(self._block, range(-(-self.length // self.step)))
        return np.concatenate(list(blocks), self.axis, dtype=dtype)

    def _block(self, number: int) -> NDArray[Any]:
        return chunks.get_cached(self.store, self.owner, f"{self.name} {number}").arrays[self.name]


def split_result(name: str, result: Part) -> Iterator[tuple[str, Part]]:
    """Cut up the arrays for which the header's `by_region` gives an axis."""
    arrays, cuts = dict(result.arrays), {}
    for cut, axis in result.header.get("by_region", {}).items():
        whole = arrays.pop(cut)
        length = whole.shape[axis]
        step = max(1, BLOCK_VALUES * length // whole.size)
        cuts[cut] = axis, length, step
        for number, block in enumerate(np.split(whole, range(step, length, step), axis)):
            yield f"{cut} {number}", Part({}, {cut: block})
    yield name, Part({**result.header, "cuts": cuts}, arrays)
