"""Routes for datasets."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Literal

from apiflask import APIBlueprint
from flask import Response, jsonify

from rnmf.answers.exports import MEDIA_TYPES
from rnmf.core.schema import Schema
from rnmf.core.writing import npz_steps
from rnmf.reading.datasets import downloads
from rnmf.views import DatasetSummary, DatasetView
from rnmf_service.http.collection import add_collection, create_once
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import DryRun
from rnmf_service.http.intake import DatasetForm, DatasetJson, add_dataset, preview_dataset
from rnmf_service.http.parsing import takes
from rnmf_service.http.responses import also_answers, describe_downloads
from rnmf_service.http.streams import stream_attachment, table_steps
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.errors import NotReadyError
from rnmf_service.store.tables import StoredDataset

routes = APIBlueprint("datasets", __name__, url_prefix="/v1/datasets")

LARGE_REGION_CELLS = 2**23
"""A download holds one region at a time, so those of larger regions take turns."""
_large_download = threading.Lock()


class DownloadQuery(Schema):
    format: Literal["csv", "parquet", "npz"] = "csv"
    """Each can be uploaded again with no fields, and gives the same values."""


add_collection(routes, StoredDataset, DatasetView)


@routes.post("")
@takes(form=DatasetForm, json=DatasetJson)
@routes.input(DryRun, location="query", arg_name="query")
@routes.output(DatasetView, 201)
@also_answers(200, DatasetSummary, "The report of a dry run")
def create(body: DatasetForm | DatasetJson, query: DryRun) -> StoredDataset | Response:
    """Upload a dataset"""
    if body.dry_run or query.dry_run:
        return jsonify(preview_dataset(body))
    return create_once(StoredDataset, body, lambda filing: add_dataset(body, filing))


@routes.get("/<id>/download")
@routes.input(DownloadQuery, location="query", arg_name="query")
@routes.doc(
    responses=describe_downloads(*(MEDIA_TYPES[format] for format in ("csv", "parquet", "npz")))
)
def download(id: str, query: DownloadQuery) -> Response:
    """Download a dataset's cells"""
    data = load_dataset(store(), find_row(StoredDataset, id).id)

    def steps(file: IO[bytes]) -> Iterator[None]:
        if query.format == "npz":
            return npz_steps(downloads.arrays(data), file, compress=True)
        return table_steps(downloads.frames(data), query.format, file)

    with ExitStack() as turn:
        if (data.tallies.nonzero + data.tallies.missing).max() > LARGE_REGION_CELLS:
            if not _large_download.acquire(blocking=False):
                raise NotReadyError("another very large matrix is being sent; try again shortly")
            turn.callback(_large_download.release)
        response = stream_attachment(steps, MEDIA_TYPES[query.format], f"{id}.{query.format}")
        response.call_on_close(turn.pop_all().close)
    return response
