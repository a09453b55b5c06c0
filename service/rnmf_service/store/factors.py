"""A model's factors as stored blocks of a few regions, loaded when they are looked up.

Each member of a crew writes the blocks of its own regions. Who held what shows in nothing else.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from copy import copy
from functools import cache, partial
from typing import Any

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factorization
from rnmf.core.labels import ByLabel, as_label
from rnmf_service.store import chunks
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store

BLOCK_VALUES = 2**16
BASIS, WEIGHTS = 0, 1
VIEW_BYTES = 300
"""What Python takes for one region's two arrays, beyond their values."""

Blocks = dict[str, list[int]]
"""By a block's name, the positions of its regions in the model."""
Block = tuple[Sequence[Floats], Sequence[Floats]]


def is_shared(model: Factorization) -> bool:
    """Whether it holds every region, and they have one basis. The outline then keeps that."""
    first, *others = model.basis.values() or [None]
    return len(model.basis) == len(model.columns) and all(each is first for each in others)


def encode_share(id: str, member: int, share: Factorization) -> tuple[Blocks, list[chunks.Row]]:
    """Cut the factors that one member holds into blocks, and compress them."""
    bases, weights = list(share.basis.values()), list(share.weights.values())
    bases = [] if is_shared(share) else bases
    positions = [at for at, region in enumerate(share.columns) if region in share.weights]
    spans, size = [slice(0, 0)], BLOCK_VALUES
    for at, each in enumerate(weights):
        if size >= BLOCK_VALUES:
            spans.append(slice(at, at))
            size = 0
        spans[-1] = slice(spans[-1].start, at + 1)
        size += each.size + (bases[at].size if bases else 0)
    named = {f"factors.{member}.{number}": span for number, span in enumerate(spans[1:])}
    parts = ((name, _block(bases[span], weights[span])) for name, span in named.items())
    return {name: positions[span] for name, span in named.items()}, list(chunks.encode(id, parts))


def stored_factors(
    store: Store, id: str, regions: Sequence[str], blocks: Blocks
) -> tuple[ByLabel[Floats], ByLabel[Floats]]:
    """Give a model's bases and weights, without reading any."""
    found = {at: (name, line) for name, each in blocks.items() for line, at in enumerate(each)}
    places = {region: found[at] for at, region in enumerate(regions)}
    load = partial(_load_block, store, id)
    return _StoredFactor(places, load, BASIS), _StoredFactor(places, load, WEIGHTS)


def keeping_blocks(model: Factorization) -> dict[str, Any]:
    """Give copies of its stored factors that read no block twice, however full the cache is."""
    if not isinstance(model.weights, _StoredFactor):
        return {}
    load, copies = cache(model.weights.load), {}
    for name, factor in (("basis", model.basis), ("weights", model.weights)):
        if isinstance(factor, _StoredFactor):
            copies[name] = copy(factor)
            copies[name].load = load
    return copies


class _StoredFactor(ByLabel[Floats]):
    def __init__(
        self, places: Mapping[str, tuple[str, int]], load: Callable[[str], Block], side: int
    ) -> None:
        self._values: Any = places
        self.load, self._side = load, side

    def __getitem__(self, label: object) -> Floats:
        name, line = self._values[as_label(label)]
        found: Floats = self.load(name)[self._side][line]
        return found

    def values(self) -> ValuesView[Floats]:
        return ValuesView(self)


def _block(bases: list[Floats], weights: list[Floats]) -> Part:
    arrays = {"bases": np.array(bases), "weights": np.concatenate(weights, axis=None)}
    return Part({"shapes": [each.shape for each in weights]}, arrays)


def _load_block(store: Store, id: str, name: str) -> Block:
    def load() -> tuple[Block, int]:
        with store.read() as session:
            header, arrays = part = chunks.get(session, id, name)
        weights = list(_split(arrays["weights"], header["shapes"]))
        return (list(arrays["bases"]), weights), part.memory_bytes() + VIEW_BYTES * len(weights)

    return get_or_load(id, name, load)


def _split(values: Floats, shapes: list[list[int]]) -> Iterator[Floats]:
    for rank, width in shapes:
        yield values[: rank * width].reshape(rank, width)
        values = values[rank * width :]
