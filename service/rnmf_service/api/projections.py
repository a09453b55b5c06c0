"""The route that projects new days or members onto a stored model, within the request."""

from dataclasses import replace
from datetime import date
from typing import Any, Literal, Self

import numpy as np
from apiflask import APIBlueprint
from pydantic import AliasChoices, Field, model_validator

from rnmf.answers.documents import ProjectionDocument
from rnmf.answers.new_data import regions_in_order
from rnmf.core.factorization import Axis
from rnmf.core.matrices import Absent
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset
from rnmf.reading.recipe import FileFields
from rnmf_service.api.answers import find_model
from rnmf_service.http.access import harmless
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import Label, Text
from rnmf_service.http.parsing import takes
from rnmf_service.http.uploads import Upload
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.tables import StoredDataset

routes = APIBlueprint("projections", __name__, url_prefix="/v1/models")


class Reading(FileFields):
    """The dataset fields that new lines may need to differ in. The rest are the stored recipe's."""

    start: date | None = None
    """The first date to keep."""
    end: date | None = None
    """The last date to keep."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    absent: Absent | None = None
    negative: Literal["refuse", "net", "clip", "drop"] | None = None


class ProjectionFields(Reading):
    axis: Axis | None = None
    """`columns` for new days, `rows` for new members. Default: as the labels or shape suggest."""
    region: Label | None = None
    """Project only this region. A single matrix is taken to be this region's."""
    recommend: int | None = Field(None, ge=1, le=1000)
    """Also recommend this many items to each new member."""


class ProjectionForm(ProjectionFields):
    file: tuple[Upload, ...]
    """Lines like those that the model's dataset was read from."""

    def source(self, model: Model) -> Any:
        return list(self.file)


class ProjectionJson(ProjectionFields):
    lines: list[dict[str, Any]] | None = Field(None, min_length=1)
    """Lines like those that the model's dataset was read from."""
    dataset: Text | None = None
    """The id of a stored dataset."""
    matrices: dict[str, Any] | list[Any] | None = Field(
        None, validation_alias=AliasChoices("matrices", "matrix", "data")
    )
    """A matrix for each region, by label or in a list, one matrix, or one day's or member's
    vector. `null` is a missing cell. An axis with no labels is in the model's order."""
    regions: list[Label] | None = None
    rows: list[Label] | None = None
    columns: list[Label] | None = None

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if [self.lines, self.dataset, self.matrices].count(None) != 2:
            raise ValueError("give one of lines, dataset and matrices")
        if self.matrices is None and (self.regions or self.rows or self.columns):
            raise ValueError("regions, rows and columns go with matrices only")
        return self

    def source(self, model: Model) -> Any:
        if self.dataset:
            return load_dataset(store(), find_row(StoredDataset, self.dataset, "dataset").id)
        if self.regions or self.rows or self.columns:
            labelled = {"matrices", "regions", "rows", "columns"}
            data = Dataset.read(self.model_dump(include=labelled, exclude_none=True))
            in_order = isinstance(self.matrices, list) and not self.regions
            if in_order and len(data.regions) > 1:
                return replace(data, regions=regions_in_order(model, data))
            return data
        if isinstance(self.matrices, list):
            # The library would take a list of text for the paths of files on this host.
            return np.array(self.matrices, dtype=object)
        return self.lines or self.matrices


@routes.post("/<id>/projections")
@harmless
@takes(form=ProjectionForm, json=ProjectionJson)
@routes.output(ProjectionDocument)
def project(id: str, body: ProjectionForm | ProjectionJson) -> ProjectionDocument:
    """Express new days or members in the model's components, and score how unusual they are

    Nothing is stored, and the model does not change.
    """
    model = find_model(id)
    fields = body.model_dump(include=set(Reading.model_fields), exclude_unset=True)
    projection = model.project(body.source(model), axis=body.axis, region=body.region, **fields)
    return projection.document(body.recommend)
