"""Stored datasets and graphs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rnmf.answers.forms import is_lines, is_table, tables_of
from rnmf.client.collection import Collection, Reference, format_of
from rnmf.client.connection import Answer
from rnmf.client.errors import ApiError, DiskFullError, NotFoundError, QueueFullError
from rnmf.client.payloads import opened_files
from rnmf.core.errors import InputError
from rnmf.inputs import Dataset, Graph
from rnmf.reading.graphs.recipe import GRAPH_ROLES
from rnmf.reading.recipe import LOOKUP_ROLES
from rnmf.views import DatasetSummary, DatasetView, GraphContent, GraphSummary, GraphView


class Datasets(Collection[DatasetView]):
    path = "/v1/datasets"
    view = DatasetView

    def upload(self, source: Any, **fields: Any) -> DatasetView:
        """Store a file, a frame, a list of either, a list of lines, arrays or a `Dataset`.

        `fields` are those of `Dataset.read`, and `name`, `tags` and `idempotency_key`.
        """
        return self._send(DatasetView, source, fields)

    def preview(self, source: Any, **fields: Any) -> DatasetSummary:
        """Give the report of an upload, and store nothing."""
        return self._send(DatasetSummary, source, {**fields, "dry_run": True})

    def load(self, id: Reference) -> Dataset:
        """Fetch its labels and cells."""
        content = self._connection.request("GET", self._path(id, "download"), {"format": "npz"})
        return Dataset.read(content)

    def download(self, id: Reference, path: str | Path) -> Path:
        """Write its cells as .csv, .parquet or .npz, as the path ends."""
        return self._download(id, "download", path, format=format_of(path))

    def _send(self, answer: type[Answer], source: Any, fields: dict[str, Any]) -> Answer:
        sources = tables_of(source) or [source if is_lines(source) else Dataset.of(source)]
        lookups = {role: fields.pop(role, None) for role in LOOKUP_ROLES}
        with opened_files(sources, lookups) as files:
            return self._connection.ask(answer, "POST", self.path, fields, files=files)


class Graphs(Collection[GraphView]):
    path = "/v1/graphs"
    view = GraphView

    def upload(self, source: Any, **fields: Any) -> GraphView:
        """Store a file, a frame, GeoJSON, pairs, weighted triples or a `Graph`.

        `fields` are those of `Graph.read`, and `name`, `tags` and `idempotency_key`.
        """
        return self._send(GraphView, source, fields)

    def preview(self, source: Any, **fields: Any) -> GraphSummary:
        """Give the report of an upload, and store nothing."""
        return self._send(GraphSummary, source, {**fields, "dry_run": True})

    def load(self, id: Reference) -> Graph:
        """Fetch its nodes, edges and map."""
        content = self._connection.ask(GraphContent, "GET", self._path(id, "download"))
        edges = content.model_dump(include={"nodes", "edges"})
        graph = Graph.read(edges, geometry=content.geometry)
        return replace(graph, about={**graph.about, "names": content.names})

    def _send(self, answer: type[Answer], source: Any, fields: dict[str, Any]) -> Answer:
        further = {role: fields.pop(role, None) for role in GRAPH_ROLES}
        if isinstance(source, Graph):
            if further["geometry"] is None:
                further["geometry"] = source.about.get("geometry")
            source = {"nodes": source.nodes, "edges": source.triples()}
        elif not (is_table(source) or isinstance(source, Mapping)):
            source = {"edges": source}
        with opened_files([source], further) as files:
            return self._connection.ask(answer, "POST", self.path, fields, files=files)


@contextmanager
def uploads_for_run(datasets: Datasets, graphs: Graphs) -> Iterator[dict[str, Any]]:
    """Collect a run's uploads by role, and delete them again if a step is refused."""
    uploads: dict[str, Any] = {}
    try:
        yield uploads
    except (InputError, NotFoundError, QueueFullError, DiskFullError):
        for role, one in uploads.items():
            ids = [one.id] if role == "graph" else [one.id, one.totals, one.membership]
            for id in filter(None, ids):
                with suppress(ApiError):  # An upload that a key replayed may be in use.
                    (graphs if role == "graph" else datasets).delete(id)
        raise
