"""Stored models, and the answers that the server gives from them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import urlencode

from rnmf.answers import documents
from rnmf.answers.components import Component
from rnmf.answers.forms import cells_of, is_lines, members_of, tables_of
from rnmf.answers.region_types import RegionType
from rnmf.client.collection import Collection, Reference, format_of, is_reference, table_format_of
from rnmf.client.connection import Answer
from rnmf.client.inputs import Datasets, Graphs
from rnmf.client.payloads import Files, matrices_of, opened_files
from rnmf.client.runs import job_fields
from rnmf.core.arrays import Floats
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels
from rnmf.fitting.model import Model
from rnmf.fitting.model_file import read_model
from rnmf.params import SIDE_INPUTS
from rnmf.reading.recipe import AXES
from rnmf.views import Iteration, JobView, ModelView, Names

Label = str | int
LONGEST_QUERY = 3500
"""The characters that members may take up in one address, within what servers accept."""


class Models(Collection[ModelView]):
    """Each answer is described at the method of the same name on `rnmf.Model`."""

    path = "/v1/models"
    view = ModelView

    def latest(self, name: str, *, tags: Sequence[str] = ()) -> ModelView:
        """Give the newest model with this name and all these tags."""
        query = {"name": name, "tags": tags}
        return self._connection.ask(ModelView, "GET", f"{self.path}/latest", query)

    def load(self, id: Reference, *, data: bool = True) -> Model:
        """Fetch the `Model` that `rnmf.fit` would return. `data=False` leaves out its datasets."""
        with TemporaryFile() as file:
            self._connection.request("GET", self._path(id, "file"), into=file)
            file.seek(0)
            model = Model.of(read_model(file))
        view, datasets = self.get(id), Datasets(self._connection)
        model.id = view.id
        if model.graph and view.graph:
            model.graph = replace(
                model.graph, about=Graphs(self._connection).load(view.graph).about
            )
        if not data:
            return model
        cells = replace(datasets.load(view.dataset), about=model.about, absent=model.absent)
        inputs = {role: datasets.load(one) for role in SIDE_INPUTS if (one := getattr(view, role))}
        return replace(model, data=cells, inputs=inputs)

    def download(self, id: Reference, path: str | Path, *, region: Label | None = None) -> Path:
        """Write its factors as .json, .csv, .parquet or .npz, or all of it as .rnmf."""
        if format_of(path) == "rnmf":
            return self._download(id, "file", path, region=region)
        return self._download(id, "factors", path, format=format_of(path), region=region)

    def download_report(self, id: Reference, path: str | Path) -> Path:
        """Write its report as one HTML file."""
        return self._download(id, "report", path)

    def history(self, id: Reference) -> list[Iteration]:
        return self._lines(Iteration, id, "history")

    def components(self, id: Reference, top: int = 10) -> list[Component]:
        return self._lines(Component, id, "components", top=top)

    def region_types(self, id: Reference, count: int | None = None) -> list[RegionType]:
        return self._lines(RegionType, id, "region-types", count=count)

    def region_table(self, id: Reference) -> list[documents.RegionLine]:
        return self._lines(documents.RegionLine, id, "regions")

    def download_regions(self, id: Reference, path: str | Path) -> Path:
        """Write what `region_table` gives as .csv or .parquet, or with its map as .geojson."""
        return self._download(id, "regions", path, format=format_of(path))

    def rename(self, id: Reference, names: Sequence[str] | Mapping[int | str, str]) -> list[str]:
        # Repeating a swap of two names would undo it.
        repeatable = not isinstance(names, Mapping)
        path, body = self._path(id, "names"), {"names": names}
        return self._connection.ask(Names, "PUT", path, body, repeatable=repeatable).names

    def expected(self, id: Reference, cells: Any, *, level: float = 0.9) -> list[documents.Cell]:
        chosen = [dict(zip(AXES, cell, strict=True)) for cell in cells_of(cells)]
        return self._lines(documents.Cell, id, "expected", method="POST", cells=chosen, level=level)

    def fill(self, id: Reference, region: Label | None = None) -> Floats:
        import polars as pl  # Listing and submitting do not need it.

        shape = self.get(id).shape
        if region is None and shape.regions > 1:
            raise InputError(f"name a region; the model has {shape.regions:,}", "region")
        query = {"format": "parquet", "region": region}
        table = self._connection.request("GET", self._path(id, "cells"), query)
        filled = pl.read_parquet(table, columns=["filled"]).to_series().to_numpy(writable=True)
        return filled.reshape(shape.rows, -1)

    def download_cells(
        self,
        id: Reference,
        path: str | Path,
        *,
        region: Label | None = None,
        gaps_only: bool = False,
        level: float = 0.9,
    ) -> Path:
        """Write what `Model.cells` gives as .csv or .parquet."""
        query: dict[str, Any] = {"region": region, "gaps_only": gaps_only, "level": level}
        return self._download(id, "cells", path, format=table_format_of(path), **query)

    def forecast(
        self, id: Reference, days: int = 7, given: Any = None, level: float = 0.9, **fields: Any
    ) -> list[documents.Forecast]:
        """`given` may also be a stored dataset. For many lines, `download_forecast` is quicker."""
        with _new_data(given, {"days": days, "level": level, **fields}) as (body, files):
            return self._lines(
                documents.Forecast, id, "forecast", method="POST", files=files, **body
            )

    def download_forecast(
        self, id: Reference, path: str | Path, given: Any = None, **fields: Any
    ) -> Path:
        """Write what `forecast` gives, for the same keyword arguments, as .csv or .parquet."""
        with _new_data(given, {"format": table_format_of(path), **fields}) as (body, files):
            return self._download(id, "forecast", path, method="POST", files=files, **body)

    def alerts(
        self, id: Reference, data: Any = None, rate: float = 0.01, **fields: Any
    ) -> list[documents.Alert]:
        """`data` may also be a stored dataset, and `top=n` gives only the worst."""
        with _new_data(data, {"rate": rate, **fields}) as (body, files):
            return self._lines(documents.Alert, id, "alerts", method="POST", files=files, **body)

    def download_alerts(
        self, id: Reference, path: str | Path, data: Any = None, **fields: Any
    ) -> Path:
        """Write what `alerts` gives, for the same keyword arguments, as .csv or .parquet."""
        with _new_data(data, {"format": table_format_of(path), **fields}) as (body, files):
            return self._download(id, "alerts", path, method="POST", files=files, **body)

    def project(self, id: Reference, data: Any, **fields: Any) -> documents.ProjectionDocument:
        """`data` may also be a stored dataset, and `recommend=k` adds new members' offers.

        `group` and `include_bought` are as for `Model.project` and its `recommend`.
        """
        path, answer = self._path(id, "projections"), documents.ProjectionDocument
        with _new_data(data, fields) as (body, files):
            return self._connection.ask(answer, "POST", path, body, files=files)

    def recommend(
        self,
        id: Reference,
        member: Label | Iterable[Label] | None = None,
        top: int = 10,
        *,
        group: Label | None = None,
        include_bought: bool = False,
        region: Label | None = None,
    ) -> Iterator[documents.Offer]:
        """Give a `MemberOffer` or a `GroupOffer` at a time, fetching pages as they are needed."""
        offer = documents.MemberOffer if group is None else documents.GroupOffer
        query: dict[str, Any] = {"group": group, "region": region, "top": top}
        path = self._path(id, "recommendations")
        return chain.from_iterable(
            self._connection.items(offer, path, member=some, include_bought=include_bought, **query)
            for some in ([None] if member is None else batch_members(members_of(member)))
        )

    def segments(self, id: Reference, top: int = 5) -> list[documents.Segment]:
        return self._lines(documents.Segment, id, "segments", top=top)

    def segment_members(self, id: Reference) -> Iterator[documents.SegmentMember]:
        """Give each member's largest segment, fetching pages as they are needed."""
        return self._connection.items(documents.SegmentMember, self._path(id, "segment-members"))

    def download_recommendations(self, id: Reference, path: str | Path, **query: Any) -> Path:
        """Write what `recommend` gives, for the same keyword arguments, as .csv or .parquet."""
        if query.get("member") is not None:
            batches = list(batch_members(members_of(query["member"])))
            if len(batches) != 1:
                message = "a download is for everyone or for a few members; else use `recommend`"
                raise InputError(message, "member")
            query["member"] = batches[0]
        return self._download(id, "recommendations", path, format=format_of(path), **query)

    def unusual_days(
        self, id: Reference, top: int = 10, *, region: Label | None = None
    ) -> list[documents.DayScore]:
        return self._lines(documents.DayScore, id, "unusual-days", top=top, region=region)

    def unusual_region_days(self, id: Reference, top: int = 10) -> list[documents.RegionDayScore]:
        return self._lines(documents.RegionDayScore, id, "unusual-region-days", top=top)

    def similar_regions(
        self, id: Reference, region: Label, top: int = 10
    ) -> list[documents.SimilarRegion]:
        return self._lines(documents.SimilarRegion, id, "similar-regions", region=region, top=top)

    def refit(
        self, id: Reference, dataset: Reference, graph: Reference | None = None, **changes: Any
    ) -> JobView:
        """Queue a fit of a newer stored dataset. `changes` are as for `jobs.submit`."""
        body = {"dataset": dataset, "graph": graph, **job_fields(changes)}
        return self._connection.ask(JobView, "POST", self._path(id, "refit"), body)

    def _lines(self, line: type[Answer], id: Reference, part: str, **query: Any) -> list[Answer]:
        return list(self._connection.items(line, self._path(id, part), **query))


@contextmanager
def _new_data(data: Any, fields: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Files]]:
    """Give the fields and the open files of a request that brings `data`, if any, to a model."""
    tables = [] if data is None or is_reference(data) else tables_of(data)
    if is_reference(data):
        fields = {**fields, "dataset": data}
    elif data is not None and not tables:
        fields = fields | ({"lines": data} if is_lines(data) else matrices_of(data))
    with opened_files(tables, {}) as files:
        yield fields, files


def batch_members(members: Labels) -> Iterator[Labels]:
    """Split members into lists that fit a query. An empty one would ask for everyone."""
    if len(members) > 1 and len(urlencode({"member": members}, doseq=True)) > LONGEST_QUERY:
        yield from batch_members(members[: len(members) // 2])
        yield from batch_members(members[len(members) // 2 :])
    elif members:
        yield members
