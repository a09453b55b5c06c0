"""New data that a request brings to a stored model: files, lines, matrices or a stored dataset."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import AliasChoices, Field, model_validator

from rnmf.answers.new_data import new_data, regions_in_order
from rnmf.core.errors import InputError
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset
from rnmf_service.http.apart import read_apart
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import Label, Reading, Text
from rnmf_service.http.json_bodies import whole
from rnmf_service.http.uploads import Upload
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import Document, StoredDataset, StoredModel


class NewData(Reading):
    def source(self, model: Model) -> Any:
        """Give the data in a form that the library's `project` takes."""
        raise NotImplementedError

    def reading_fields(self) -> Document:
        return self.model_dump(include=set(Reading.model_fields), exclude_unset=True)

    def new_days(self, model: Model, model_id: str) -> Dataset | None:
        """Give the data as new columns of a model, or None if the request has none."""
        return read_apart(_read_days, self, model_id)

    def _labelled_days(self, model: Model) -> Dataset | None:
        source, fields = self.source(model), self.reading_fields()
        if source is None and fields:
            raise InputError(f"{min(fields)} can be given with raw lines only", min(fields))
        return None if source is None else new_data(model, source, "columns", None, fields)[0]


def _read_days(given: NewData, model_id: str) -> Dataset | None:
    return whole(given)._labelled_days(load_model(store(), find_row(StoredModel, model_id)))


class NewDataForm(NewData):
    file: tuple[Upload, ...]
    """Lines like those that the model's dataset was read from."""

    def source(self, model: Model) -> Any:
        return list(self.file)


class NewDataJson(NewData):
    required: ClassVar[bool] = True
    """Whether a request with no data is refused."""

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
        given = 3 - [self.lines, self.dataset, self.matrices].count(None)
        if given > 1 or (self.required and not given):
            raise ValueError("give one of lines, dataset and matrices")
        if self.matrices is None and (self.regions or self.rows or self.columns):
            raise ValueError("regions, rows and columns go with matrices only")
        return self

    def new_days(self, model: Model, model_id: str) -> Dataset | None:
        if self.lines is None and self.matrices is None:  # No cell needs reading.
            return self._labelled_days(model)
        return super().new_days(model, model_id)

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
