"""Datasets and graphs as callers send them. A reader makes the rows, and the API stores them."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, cast

from pydantic import AliasChoices, Field, SkipValidation, model_validator

from rnmf.core.errors import InputError
from rnmf.inputs import Dataset, Graph, Till
from rnmf.reading.graphs.recipe import GRAPH_ROLES, GraphRecipe
from rnmf.reading.recipe import LOOKUP_ROLES, Recipe
from rnmf_service.http.apart import read_apart
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import DryRun, Label, Naming, Text
from rnmf_service.http.json_bodies import whole
from rnmf_service.http.uploads import Upload, this_request
from rnmf_service.store import chunks, datasets, graphs, resources
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import Document, Resource, StoredDataset, StoredGraph


class DatasetFields(Naming, DryRun, Recipe):
    extend: Text | None = None
    """The id of a dataset that the new one continues. Fields left out are taken from it."""


class DatasetForm(DatasetFields):
    file: tuple[Upload, ...]
    """CSV, TSV, Parquet, xlsx, JSON Lines, NPZ or gzip. Repeat it to join several files."""
    region_lookup: Upload | None = None
    """A table that names regions or rolls them up."""
    row_lookup: Upload | None = None
    """A table that names rows or rolls them up."""
    column_lookup: Upload | None = None
    """A table that names columns or rolls them up."""


class DatasetJson(DatasetFields):
    # The reader checks these, and names a fault once instead of once for each type.
    matrices: SkipValidation[dict[str, Any] | list[Any] | None] = Field(
        None, validation_alias=AliasChoices("matrices", "matrix", "data", "values")
    )
    """A matrix for each region, by label or in a list, or one matrix. `null` is a missing cell."""
    regions: SkipValidation[list[Label] | dict[str, Any] | None] = None
    """The labels of a list of matrices, or else the matrices by label."""
    rows: SkipValidation[list[Label] | None] = None
    """The labels of the rows."""
    columns: SkipValidation[list[Label] | None] = None
    """The labels of the columns."""
    lines: list[dict[str, Any]] | None = None
    """Instead of matrices: the lines of a table, read as a file's would be."""


class GraphForm(Naming, DryRun, GraphRecipe):
    file: Upload
    """An edge list, an adjacency matrix, a table of points, or GeoJSON polygons or points."""
    extra_edges: Upload | None = None
    """An edge list to add, such as bridges."""
    geometry: Upload | None = None
    """A map to go with an edge list."""


class GraphJson(Naming, DryRun, GraphRecipe):
    edges: list[Any] | None = None
    """Pairs of node labels, or triples that end in a weight."""
    nodes: list[Label] | None = None
    """Node labels, which may include some with no edge."""
    geojson: Document | None = None
    """Instead of edges: a FeatureCollection of polygons or points."""
    extra_edges: list[Any] | None = None
    """Edges to add, such as bridges."""
    geometry: Document | None = None
    """A FeatureCollection to go with `edges`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.edges is None and self.nodes is None) == (self.geojson is None):
            raise ValueError("give either edges and nodes, or geojson")
        return self


def preview_dataset(
    body: DatasetForm | DatasetJson, describe: Callable[[Dataset], Any] = datasets.summarise
) -> Any:
    """Read a dataset and store nothing. `describe` is a module's function, and runs apart."""
    return read_apart(_describe_dataset, body, describe)


def preview_graph(
    body: GraphForm | GraphJson, describe: Callable[[Graph], Any] = graphs.summarise
) -> Any:
    return read_apart(_describe_graph, body, describe)


def add_dataset(body: DatasetForm | DatasetJson, filing: Filing) -> StoredDataset:
    return cast(StoredDataset, _add(_encode_dataset, body, filing))


def add_graph(body: GraphForm | GraphJson, filing: Filing) -> StoredGraph:
    return cast(StoredGraph, _add(_encode_graph, body, filing))


def _add(encode: Callable[..., list[Resource]], body: Any, filing: Filing) -> Resource:
    path = this_request().upload_folder / "encoded"
    rows = read_apart(encode, body, filing, path)
    return resources.add_with_chunks(store(), rows, _load_chunks(path))


def _describe_dataset(body: DatasetForm | DatasetJson, describe: Callable[[Dataset], Any]) -> Any:
    return describe(_read_dataset(whole(body))[0])


def _describe_graph(body: GraphForm | GraphJson, describe: Callable[[Graph], Any]) -> Any:
    return describe(_read_graph(whole(body)))


def _encode_dataset(body: DatasetForm | DatasetJson, filing: Filing, path: Path) -> list[Resource]:
    read = _read_dataset(whole(body))
    rows, encoded = datasets.encode_dataset(filing, *read, extends=body.extend)
    _dump_chunks(encoded, path)
    return [*rows]


def _encode_graph(body: GraphForm | GraphJson, filing: Filing, path: Path) -> list[Resource]:
    rows, encoded = graphs.encode_graph(filing, _read_graph(whole(body)))
    _dump_chunks(encoded, path)
    return [*rows]


def _dump_chunks(encoded: Iterable[chunks.Row], path: Path) -> None:
    with path.open("wb") as file:
        for chunk in encoded:
            pickle.dump(chunk, file)


def _load_chunks(path: Path) -> Iterator[chunks.Row]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def _read_dataset(body: DatasetForm | DatasetJson) -> tuple[Dataset, ...]:
    """Give the dataset, followed by its totals and membership if it is a till export."""
    given = {name: getattr(body, name) for name in body.model_fields_set}
    fields = {name: given[name] for name in (*Recipe.model_fields, *LOOKUP_ROLES) if name in given}
    source: Any
    if isinstance(body, DatasetForm):
        source = list(body.file)
    else:
        own = DatasetJson.model_fields.keys() - DatasetFields.model_fields.keys()
        source = {name: given[name] for name in own if given.get(name) is not None}
    if body.extend:
        row = find_row(StoredDataset, body.extend, "extend")
        ids = filter(None, (row.id, row.totals, row.membership))
        data, *sides = (
            datasets.load_dataset(store(), find_row(StoredDataset, id, "extend").id) for id in ids
        )
        if sides:
            return Dataset.read_till(source, extend=Till(data, *sides), **fields)
        if body.group:
            raise InputError("the dataset to extend was read without group", "group")
        fields["extend"] = data
    return Dataset.read_till(source, **fields) if body.group else (Dataset.read(source, **fields),)


def _read_graph(body: GraphForm | GraphJson) -> Graph:
    given = body.model_fields_set & {*GraphRecipe.model_fields, *GRAPH_ROLES}
    source: Any
    if isinstance(body, GraphForm):
        source = body.file
    else:
        source = body.geojson or {"edges": body.edges or [], "nodes": body.nodes or []}
    return Graph.read(source, **{name: getattr(body, name) for name in given})
