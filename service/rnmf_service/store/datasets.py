"""Saving datasets, and loading them with their cells left in the database until needed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rnmf.core.arrays import Integers
from rnmf.core.dataset import Tallies
from rnmf.core.timeline import Timeline
from rnmf.inputs import Dataset
from rnmf.params import SIDE_INPUTS
from rnmf_service.store import chunks, resources
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.matrices import StoredMatrices, blocks
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import Document, StoredDataset


def summarise(data: Dataset) -> Document:
    return {
        "shape": data.shape,
        "total": data.total,
        "missing_cells": int(data.tallies.missing.sum()),
        "nonzero_cells": int(data.tallies.nonzero.sum()),
        "absent": data.absent,
        "report": data.about.get("report", {}),
    }


def save_dataset(
    store: Store, filing: Filing, data: Dataset, *sides: Dataset, extends: str | None = None
) -> StoredDataset:
    """Store a dataset and any `sides`, its totals and membership, all or none."""
    return resources.add_with_chunks(store, *encode_dataset(filing, data, *sides, extends=extends))


def encode_dataset(
    filing: Filing, data: Dataset, *sides: Dataset, extends: str | None = None
) -> tuple[list[StoredDataset], Iterator[chunks.Row]]:
    main = filing.new(StoredDataset, **summarise(data), extends=extends)
    rows = {main: data}
    for role, side in zip(SIDE_INPUTS, sides, strict=False):
        name = filing.name and f"{filing.name} {role}"
        row = Filing(filing.project, name, filing.tags).new(StoredDataset, **summarise(side))
        setattr(main, role, row.id)
        rows[row] = side
    encoded = (chunk for row in rows for chunk in chunks.encode(row.id, dataset_parts(rows[row])))
    return list(rows), encoded


def load_dataset(store: Store, id: str) -> Dataset:
    """Give a dataset whose id has been checked against the caller's project."""

    def load() -> tuple[tuple[dict[str, Any], tuple[list[int], Integers | None], bool], int]:
        with store.read() as session:
            outline = chunks.get(session, id, "outline")
        header, arrays = outline
        column_sets = [tuple(labels) for labels in header["column_sets"]]
        fields = {
            "regions": tuple(header["regions"]),
            "rows": tuple(header["rows"]),
            "columns": tuple(column_sets[at] for at in arrays["column_set"].tolist()),
            "tallies": Tallies(*(arrays[name] for name in Tallies._fields)),
            "absent": header["absent"],
            "about": header["about"],
        }
        layout = header["block_starts"], arrays.get("sizes")
        return (fields, layout, header.get("dated", False)), outline.memory_bytes()

    fields, layout, dated = get_or_load(id, "outline", load)
    timelines = _StoredTimelines(store, id) if dated else ()
    return Dataset(matrices=StoredMatrices(store, id, *layout), timelines=timelines, **fields)


class _StoredTimelines(Sequence[Timeline]):
    """A dated dataset's one timeline, loaded when it is indexed."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._owner = store, owner

    def __len__(self) -> int:
        return 1

    def __getitem__(self, at: Any) -> Any:
        return [get_or_load(self._owner, "timeline", self._load)][at]

    def _load(self) -> tuple[Timeline, int]:
        with self._store.read() as session:
            part = chunks.get(session, self._owner, "timeline")
        return Timeline(**part.arrays), part.memory_bytes()


def dataset_parts(data: Dataset) -> Iterator[tuple[str, Part]]:
    """Give the named parts that `load_dataset` reads."""
    block_starts, sizes = [0], []
    for number, block in enumerate(blocks(data.matrices)):
        block_starts.append(block_starts[-1] + block.header["regions"])
        sizes.append(np.diff(block.arrays["starts"]))
        yield str(number), block
    if timeline := data.timeline:
        yield "timeline", Part({}, timeline._asdict())
    # Regions mostly share one tuple, and hashing it once for each would be slow.
    distinct = {id(labels): labels for labels in data.columns}
    column_sets = {labels: at for at, labels in enumerate(dict.fromkeys(distinct.values()))}
    position = {identity: column_sets[labels] for identity, labels in distinct.items()}
    header = {
        "regions": data.regions,
        "rows": data.rows,
        "column_sets": list(column_sets),
        "absent": data.absent,
        "about": dict(data.about),
        "block_starts": block_starts,
        "dated": bool(data.timelines),
    }
    column_set = np.array([position[id(labels)] for labels in data.columns])
    arrays = {"column_set": column_set, "sizes": np.concatenate(sizes), **data.tallies._asdict()}
    yield "outline", Part(header, arrays)
