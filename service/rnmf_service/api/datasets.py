"""Routes for datasets."""

from typing import Literal

from apiflask import APIBlueprint
from flask import Response, jsonify

from rnmf.answers.exports import MEDIA_TYPES
from rnmf.core.schema import Schema
from rnmf.views import DatasetSummary, DatasetView
from rnmf_service.http.collection import add_collection, create_once
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import DryRun
from rnmf_service.http.intake import DatasetForm, DatasetJson, add_dataset, preview_dataset
from rnmf_service.http.parsing import takes
from rnmf_service.http.responses import also_answers, describe_downloads, send_attachment
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.tables import StoredDataset

routes = APIBlueprint("datasets", __name__, url_prefix="/v1/datasets")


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
    return send_attachment(
        lambda file: data.write(file, format=query.format),
        MEDIA_TYPES[query.format],
        f"{id}.{query.format}",
    )
