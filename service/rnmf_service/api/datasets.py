"""Routes for datasets."""

from typing import Any, Literal

from apiflask import APIBlueprint
from flask import Response, jsonify
from pydantic import AliasChoices, Field, SkipValidation

from rnmf.answers.exports import MEDIA_TYPES
from rnmf.core.schema import Schema
from rnmf.inputs import Dataset
from rnmf.reading.recipe import LOOKUP_ROLES, Recipe
from rnmf.views import DatasetSummary, DatasetView
from rnmf_service.http.collection import add_collection, create_once
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import DryRun, Label, Naming, Text
from rnmf_service.http.parsing import takes
from rnmf_service.http.responses import also_answers, describe_downloads, send_attachment
from rnmf_service.http.uploads import Upload
from rnmf_service.store.datasets import load_dataset, save_dataset, summarise
from rnmf_service.store.tables import StoredDataset

routes = APIBlueprint("datasets", __name__, url_prefix="/v1/datasets")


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
        return jsonify(summarise(_read(body)[0]))
    return create_once(
        StoredDataset,
        body,
        lambda filing: save_dataset(store(), filing, *_read(body), extends=body.extend),
    )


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


def _read(body: DatasetForm | DatasetJson) -> tuple[Dataset, ...]:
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
        fields["extend"] = load_dataset(store(), find_row(StoredDataset, body.extend, "extend").id)
    return Dataset.read_till(source, **fields) if body.group else (Dataset.read(source, **fields),)
