"""New days or new members, expressed in a model's fixed components."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from rnmf.answers.exports import by_component, stacked
from rnmf.answers.intake import holds_lines, labelled_like
from rnmf.answers.recommending import ranked_items
from rnmf.answers.surprise import column_figures, fitted_perplexities, perplexities
from rnmf.answers.tables import text
from rnmf.answers.unusual import compared, day_scores
from rnmf.arrays import Floats, Matrix
from rnmf.dataset import Dataset
from rnmf.errors import InputError
from rnmf.labels import ByLabel, Labels, examples, numbered
from rnmf.methods.projection import project as solve_weights
from rnmf.model import Axis, Factor, Model
from rnmf.reading.datasets import read_like


@dataclass(frozen=True, eq=False)
class Projection:
    """How much of each component the new days (columns) or members (rows) hold."""

    axis: Axis
    labels: ByLabel[Labels] = field(repr=False)
    """The new days or members in each region."""
    weights: ByLabel[Floats] = field(repr=False)
    """Rank x new labels for each region, in the data's units."""
    scores: pl.DataFrame = field(repr=False)
    """How unusual each is: `score` is 1 at the fitted data's median."""
    unknown: Mapping[str, Labels] = field(repr=False)
    """The `regions`, `rows` and `columns` that were left out because the model lacks them."""
    model: Model = field(repr=False)
    data: Dataset = field(repr=False)
    """The new data, on the model's labels."""

    def reconstruct(self, region: object = None) -> Floats:
        """Give the expected value of each new cell, rows x columns."""
        label = self.data.regions[0] if region is None and len(self.labels) == 1 else region
        label = self.model.region_label(label)
        if label not in self.weights:
            raise InputError(f"the new data has no region {label!r}", "region")
        if self.axis == "columns":
            return self.model.basis[label] @ self.weights[label]
        return self.weights[label].T @ _item_patterns(self.model)

    def frame(self) -> pl.DataFrame:
        """Give the weights with a line for each label and a column for each component."""
        parts = [Factor(self.labels[region], self.weights[region].T) for region in self.labels]
        keys, values = stacked(self.data.regions, parts)
        keys = keys.rename({"label": self.axis.removesuffix("s")})
        return by_component(keys, values, self.model.names)

    def recommend(self, top: int = 10, *, include_bought: bool = False) -> pl.DataFrame:
        """Give the new members' best items, as `Model.recommend` does."""
        if self.axis != "rows":
            raise InputError("recommendations are for new members (rows), not columns", "recommend")
        region = self.model.region_label()
        tastes = _tastes(self.model, self.weights[region])
        bought = None if include_bought else self.data.matrices[0]
        return ranked_items(self.model, region, self.data.rows, tastes, top, bought)


def project(
    model: Model, data: Any, axis: Axis | None, region: object, fields: Mapping[str, Any]
) -> Projection:
    if axis not in (None, "rows", "columns"):
        raise InputError(f'axis is "rows" or "columns", not {axis!r}', "axis")
    if holds_lines(data):
        data = read_like(model.about, data, **fields)
    elif fields:
        raise InputError(f"{examples(list(fields))} can be given with raw lines only", min(fields))
    if isinstance(data, Dataset):
        axis = axis or _axis_by_labels(model, data)
    else:
        data, axis = _from_matrices(model, data, axis, region)
    if region is not None and data.regions == numbered(1):
        data = replace(data, regions=(model.region_label(region),))
    regions = data.regions if region is None else (model.region_label(region),)
    return (_new_columns if axis == "columns" else _new_rows)(model, data, regions)


def _new_columns(model: Model, given: Dataset, wanted: Labels) -> Projection:
    present = set(given.regions)
    regions = tuple(each for each in wanted if each in model.basis and each in present)
    _require_overlap("regions", given.regions, regions, model.regions)
    _require_overlap("rows", given.rows, model.rows, model.rows)
    data, unknown = given.align(regions, model.rows)
    unknown["regions"] = [each for each in unknown["regions"] if each not in model.basis]
    weights = [
        solve_weights(model.basis[region], data.matrices[at], model.params["loss"], data.absent)
        for at, region in enumerate(regions)
    ]
    scores = day_scores(model, regions, data.columns, column_figures(model, data))
    return _projection("columns", model, data, weights, scores, unknown)


def _new_rows(model: Model, given: Dataset, _: Labels) -> Projection:
    if len(model.regions) > 1 or len(given.regions) > 1:
        raise InputError("new rows can be projected for a single matrix only", "axis")
    (region,) = model.regions
    _require_overlap("columns", given.columns[0], model.columns[region], model.columns[region])
    data, unknown = replace(given, regions=(region,)).align(columns=model.columns[region])
    matrix = data.matrices[0]
    weights = solve_weights(
        _item_patterns(model).T, _transposed(matrix), model.params["loss"], data.absent
    )
    surprise = perplexities(matrix, _tastes(model, weights), model.weights[region])
    fitted: Floats = np.zeros(0)
    if model.data is not None or "rows" in model.baselines:
        fitted = fitted_perplexities(model)
        fitted = fitted[~np.isnan(fitted)]
    cells = sparse.coo_array(matrix)
    scores = {
        "row": text(data.rows),
        "total": np.bincount(cells.row, np.nan_to_num(cells.data), len(data.rows)).astype(float),
        "perplexity": pl.Series(surprise, nan_to_null=True),
        **compared(surprise, fitted, float(np.median(fitted)) if len(fitted) else 1.0),
    }
    return _projection("rows", model, data, [weights], pl.DataFrame(scores), unknown)


def _projection(
    axis: Axis,
    model: Model,
    data: Dataset,
    weights: list[Floats],
    scores: pl.DataFrame,
    unknown: Mapping[str, list[str]],
) -> Projection:
    return Projection(
        axis=axis,
        labels=ByLabel(data.regions, data.columns if axis == "columns" else [data.rows]),
        weights=ByLabel(data.regions, weights),
        scores=scores,
        unknown={name: tuple(labels) for name, labels in unknown.items()},
        model=model,
        data=data,
    )


def _axis_by_labels(model: Model, data: Dataset) -> Axis:
    """New columns come with the model's rows; new members come with some of its columns."""
    if len(model.regions) > 1 or model.about.get("calendar"):
        return "columns"
    if "groups" in model.factors:
        return "rows"
    known_rows = len(set(data.rows).intersection(model.rows))
    known_columns = len(set(data.columns[0]).intersection(model.columns[model.regions[0]]))
    few_rows = 2 * known_rows <= len(data.rows)
    some_members = known_rows < len(model.rows) and 2 * known_columns > len(data.columns[0])
    return "rows" if few_rows or some_members else "columns"


def _from_matrices(
    model: Model, data: Any, axis: Axis | None, region: object
) -> tuple[Dataset, Axis]:
    """Label bare matrices by position. A vector is one day or one member."""
    if isinstance(data, Mapping):
        data = {label: _as_column(matrix) for label, matrix in data.items()}
        vector = False
    else:
        column = _as_column(data)
        data, vector = column, column is not data
    bare = Dataset.of(data, absent=model.absent)
    height, width = len(model.rows), len(model.columns[model.regions[0]])
    fits = {"columns": len(bare.rows) == height, "rows": False}
    if len(model.regions) == 1:
        fits["rows"] = len(bare.rows if vector else bare.columns[0]) == width
    members_first = fits["rows"] and ("groups" in model.factors or not fits["columns"])
    axis = axis or ("rows" if members_first else "columns")
    if not fits[axis]:
        raise InputError(
            f"the data is {len(bare.rows)} x {len(bare.columns[0])}, but new columns need {height} "
            f"rows and new rows need {width} columns. With labels (a Dataset) any part will do",
            "data",
        )
    if axis == "rows":
        matrix = _transposed(bare.matrices[0]) if vector else data
        return Dataset.of(matrix, columns=model.columns[model.regions[0]], absent=bare.absent), axis
    if not isinstance(data, Mapping) and len(bare.regions) != len(model.regions):
        if len(bare.regions) > 1:
            message = f"the data has {len(bare.regions)} regions and the model {len(model.regions)}"
            raise InputError(f"{message}; give a mapping of label to matrix", "data")
        data = {model.region_label(region): bare.matrices[0]}
    return labelled_like(model, data, columns=False), axis


def _as_column(data: Any) -> Any:
    if isinstance(data, list | tuple) and not any(hasattr(x, "__len__") for x in data):
        return [[value] for value in data]
    return data.reshape(-1, 1) if getattr(data, "ndim", None) == 1 else data


def _require_overlap(axis: str, given: Labels, usable: Labels, known: Labels) -> None:
    if set(usable).isdisjoint(given):
        message = f"the new data has the {axis} {examples(given)}, and the model {examples(known)}"
        raise InputError(f"no label in common: {message}", "data")


def _item_patterns(model: Model) -> Floats:
    """Give the weights with each component scaled to sum to 1."""
    weights = model.weights[model.region_label()]
    sums = weights.sum(axis=1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)


def _tastes(model: Model, weights: Floats) -> Floats:
    """Put new members' weights on the scale of the basis."""
    sums = model.weights[model.region_label()].sum(axis=1)
    return weights.T / np.where(sums > 0, sums, 1)


def _transposed(matrix: Matrix) -> Matrix:
    return matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()
