"""The public `Dataset` and `Graph`: the records of `core`, with the calls that read and write them.

The readers are imported on use, so that fitting arrays never loads Polars.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from rnmf.core.dataset import AxisName, DatasetRecord
from rnmf.core.graph import GraphRecord
from rnmf.core.labels import Labels, is_numbered

if TYPE_CHECKING:
    import polars as pl

_SHARED_AXES: tuple[tuple[str, AxisName, str, AxisName], ...] = (
    ("totals", "columns", "data", "columns"),
    ("membership", "rows", "data", "rows"),
    ("membership", "columns", "totals", "rows"),
    ("validation", "regions", "data", "regions"),
    ("validation", "rows", "data", "rows"),
    ("validation", "columns", "data", "columns"),
)


class Dataset(DatasetRecord):
    """Counts by region, row and column. Build one with `Dataset.read` or `Dataset.of`."""

    @staticmethod
    def read(sources: Any, *, extend: "Dataset | None" = None, **fields: Any) -> "Dataset":
        """Read a file, a pandas or Polars frame, JSON data, or a list of files or frames.

        `fields` are those of `rnmf.reading.recipe.Recipe`, and the tables `region_lookup`,
        `row_lookup` and `column_lookup`. With `extend`, the result holds that dataset's cells
        too, and fields that are left out come from its recipe.
        """
        from rnmf.reading.datasets.reader import read_dataset

        return Dataset.of(read_dataset(sources, extend, **fields))

    @staticmethod
    def read_till(sources: Any, *, extend: "Till | None" = None, **fields: Any) -> "Till":
        """Split a till export by `row` (member, blank if anonymous), `column` and `group`.

        With `extend`, the result holds that till's lines too, and takes its fields.
        """
        from rnmf.reading.datasets.till import read_till

        return Till(*map(Dataset.of, read_till(sources, None, extend or (), **fields)))

    def write(self, target: str | Path | IO[bytes], format: str = "parquet") -> None:
        """Write a `csv`, `parquet` or `npz` file that `Dataset.read` reads back with no fields."""
        from rnmf.reading.datasets.downloads import write

        write(self, target, format)

    def to_frame(self) -> "pl.DataFrame":
        """List the cells by region, row and column. Sparse data lists few of its absent ones."""
        from rnmf.reading.datasets.downloads import to_frame

        return to_frame(self)

    def align(
        self,
        regions: Labels | None = None,
        rows: Labels | None = None,
        columns: Labels | None = None,
    ) -> tuple["Dataset", dict[str, list[str]]]:
        """Place the cells on these labels, and name this data's labels that are not among them."""
        from rnmf.reading.datasets.cells import aligned

        placed, unknown = aligned(self, (regions, rows, columns))
        return Dataset.of(placed), unknown


class Till(NamedTuple):
    """The inputs of `mixed`."""

    data: Dataset
    """Members x items. Its report accounts for every line of the export."""
    totals: Dataset
    """Groups x items, from the anonymous lines."""
    membership: Dataset
    """Members x groups."""


class Graph(GraphRecord):
    """Which regions are neighbours. Build one with `Graph.read` or `Graph.of`."""

    @staticmethod
    def read(source: Any, /, **fields: Any) -> "Graph":
        """Read an edge list, an adjacency matrix, GeoJSON or points, from a file, frame or JSON.

        `fields` are those of `rnmf.reading.graphs.recipe.GraphRecipe`, and two further sources:
        `extra_edges`, such as bridges, and `geometry`, a map to go with an edge list.
        """
        from rnmf.reading.graphs.reader import read_graph

        return Graph.of(read_graph(source, **fields))


def as_inputs(
    data: Any, graph: Any, further: Mapping[str, Any]
) -> tuple[Dataset, Graph | None, dict[str, Dataset]]:
    """Wrap what a caller gave to a fit or a study. `further` is by role, and None is left out.

    Inputs are joined by label, except that an array beside a frame is joined by position.
    """
    given = {"data": data} | {role: one for role, one in further.items() if one is not None}
    inputs = {role: Dataset.of(one) for role, one in given.items()}
    loose = {role: one for role, one in given.items() if not isinstance(one, DatasetRecord)}
    for role, axis, other, other_axis in _SHARED_AXES:
        if role in loose and other in loose:
            labels, known = inputs[role].axis(axis), inputs[other].axis(other_axis)
            indexed = all(hasattr(loose[each], "reindex") for each in (role, other))
            by_label = indexed and set(labels) == set(known)
            if (
                len(labels) == len(known)
                and any(map(is_numbered, (labels, known)))
                and not by_label
            ):
                # Of the groups' two sources, the one that has names gives them.
                if other == "totals" and is_numbered(known):
                    inputs[other] = inputs[other].with_axis(other_axis, labels)
                else:
                    inputs[role] = inputs[role].with_axis(axis, known)
    return inputs.pop("data"), None if graph is None else Graph.of(graph), inputs
