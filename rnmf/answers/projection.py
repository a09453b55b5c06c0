"""New days or new members, expressed in a model's fixed components."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from rnmf.answers.documents import MAX_JSON_LINES, ProjectionDocument
from rnmf.answers.exports import MAX_JSON_NUMBERS, by_component, stacked
from rnmf.answers.forms import holds_lines
from rnmf.answers.new_data import new_data, on_model_labels, with_warnings
from rnmf.answers.offers import offer_by_factors, offer_to_shoppers
from rnmf.answers.shoppers import group_labels, new_shoppers, place_by_name, place_in_groups
from rnmf.answers.surprise import column_figures, fitted_perplexities, perplexities
from rnmf.answers.typical_days import find_typical_days
from rnmf.answers.unusual import compared, day_scores
from rnmf.core.arrays import Floats
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError, LimitError
from rnmf.core.factorization import Axis, Factor, Factorization
from rnmf.core.labels import ByLabel, Labels, examples
from rnmf.core.loss import Loss
from rnmf.core.positions import join_labels
from rnmf.core.writing import text
from rnmf.inputs import Dataset
from rnmf.kernels.projection import project as solve_weights
from rnmf.reading.datasets.till import read_newcomers
from rnmf.shop.offers import Shoppers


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
    model: Factorization = field(repr=False)
    data: Dataset = field(repr=False)
    """The new data, on the model's labels."""
    shoppers: Shoppers | None = field(default=None, repr=False)
    """The new members' purchases, segments and groups, for a model that has a `shop`."""

    @property
    def warnings(self) -> list[str]:
        """What to check in the new data, such as labels that were joined across spellings."""
        return list(self.data.report.get("warnings", ()))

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
        if self.shoppers:
            return offer_to_shoppers(self.model, self.data.rows, self.shoppers, top, include_bought)
        region = self.model.region_label()
        tastes = _tastes(self.model, self.weights[region])
        bought = None if include_bought else self.data.matrices[0]
        return offer_by_factors(self.model, region, self.data.rows, tastes, top, bought)

    def document(
        self, recommend: int | None = None, include_bought: bool = False
    ) -> ProjectionDocument:
        """Give it all ready for JSON, with `recommend` items for each member."""
        lines = len(self.scores) * (recommend or 1)
        if lines > MAX_JSON_LINES or sum(w.size for w in self.weights.values()) > MAX_JSON_NUMBERS:
            raise LimitError(
                f"one answer holds up to {MAX_JSON_LINES:,} lines and {MAX_JSON_NUMBERS:,} "
                "weights; project fewer at a time, or download the model and use the library"
            )
        offers = None
        if recommend:
            offers = self.recommend(recommend, include_bought=include_bought).to_dicts()
        return ProjectionDocument.model_validate(
            {
                "axis": self.axis,
                "components": self.model.names,
                "labels": dict(self.labels),
                "weights": {region: each.tolist() for region, each in self.weights.items()},
                "scores": self.scores.to_dicts(),
                "unknown": self.unknown,
                "warnings": self.warnings,
                "recommendations": offers,
            }
        )


def project(
    model: Factorization,
    data: Any,
    axis: Axis | None,
    region: object,
    fields: Mapping[str, Any],
    group: object = None,
) -> Projection:
    membership = None
    if model.shop and holds_lines(data) and model.about.get("recipe", {}).get("row"):
        data, membership = read_newcomers(model.about, data, **fields)
        data, fields = Dataset.of(data), {}
    data, axis = new_data(model, data, axis, region, fields)
    if axis == "rows" and len(model.regions) > 1:
        raise InputError("new rows can be projected onto a model of one matrix only", "axis")
    data, unknown = on_model_labels(model, data, axis, region)
    belonging = None if group is None else place_by_name(model, data.rows, group)
    shoppers = None
    if axis == "rows" and model.shop:
        if belonging is None:
            belonging = place_in_groups(model, data.rows, membership)
            data = _warn_of_new_groups(model, data, membership)
        shoppers = new_shoppers(model, data, belonging)
    if axis == "columns":
        weights, scores = _new_columns(model, data)
    else:
        weights, scores = _new_rows(model, data, shoppers)
    return Projection(
        axis=axis,
        labels=ByLabel(data.regions, data.columns if axis == "columns" else [data.rows]),
        weights=ByLabel(data.regions, weights),
        scores=scores,
        unknown=unknown,
        model=model,
        data=data,
        shoppers=shoppers,
    )


def _warn_of_new_groups(
    model: Factorization, data: Dataset, membership: DatasetRecord | None
) -> Dataset:
    given = membership.columns[0] if membership else ()
    places = join_labels(given, group_labels(model))
    if not (new := [group for group, at in zip(given, places, strict=True) if at < 0]):
        return data
    warning = f"The model lacks these groups, so their members count as in none: {examples(new)}."
    return with_warnings(data, [warning])


def _new_columns(model: Factorization, data: Dataset) -> tuple[list[Floats], pl.DataFrame]:
    weights = [
        solve_weights(model.basis[region], matrix, Loss.named(model.params["loss"]), data.absent)
        for region, matrix in zip(data.regions, data.matrices, strict=True)
    ]
    typical = find_typical_days(model, data, weights)
    figures = column_figures(model, data, typical)
    return weights, day_scores(model, data.regions, data.columns, figures, typical.shifts)


def _new_rows(
    model: Factorization, data: Dataset, shoppers: Shoppers | None
) -> tuple[list[Floats], pl.DataFrame]:
    (matrix,), (items,) = data.matrices, model.weights.values()
    if shoppers:
        weights = shoppers.mixes.T * shoppers.purchases.amounts.sum(axis=1)
    else:
        by_item = matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()
        loss = Loss.named(model.params["loss"])
        weights = solve_weights(_item_patterns(model).T, by_item, loss, data.absent)
    surprise = perplexities(matrix, _tastes(model, weights), items)
    fitted: Floats = np.zeros(0)
    if model.data is not None or "rows" in model.baselines:
        fitted = fitted_perplexities(model)
        fitted = fitted[~np.isnan(fitted)]
    cells = sparse.coo_array(matrix)
    scores = {
        "row": text(data.rows),
        "total": np.bincount(cells.row, np.nan_to_num(cells.data), len(data.rows)).astype(float),
        "perplexity": pl.Series(surprise, nan_to_null=True),
        **compared(surprise, fitted),
    }
    return [weights], pl.DataFrame(scores)


def _item_patterns(model: Factorization) -> Floats:
    """Give the weights with each component scaled to sum to 1."""
    weights = model.weights[model.region_label()]
    sums = weights.sum(axis=1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)


def _tastes(model: Factorization, weights: Floats) -> Floats:
    """Put new members' weights on the scale of the basis."""
    sums = model.weights[model.region_label()].sum(axis=1)
    return weights.T / np.where(sums > 0, sums, 1)
