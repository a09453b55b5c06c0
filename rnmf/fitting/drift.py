"""How far a refitted model has moved from the one that it started from."""

from dataclasses import replace

import numpy as np

from rnmf.answers.components import Totals, totals
from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.labels import Labels
from rnmf.core.positions import locate
from rnmf.core.schema import Schema

MOST_LISTED = 20


class ComponentDrift(Schema):
    component: int
    name: str
    share_before: float
    share_after: float
    row_similarity: float | None
    """The cosine of its old and new totals over the rows in common; null if there are none."""
    column_similarity: float | None
    """The same over the columns in common."""
    region_similarity: float | None
    """The same over the regions in common."""


class LabelChange(Schema):
    added: int
    removed: int
    added_examples: list[str]
    removed_examples: list[str]


class Drift(Schema):
    components: list[ComponentDrift]
    regions: LabelChange
    rows: LabelChange
    columns: LabelChange


def succeed(earlier: Factorization, model: Factorization, summed: Totals) -> Factorization:
    """Hand `earlier`'s names on to a model that started from it, and record the drift."""
    if earlier.rank != model.rank:
        return model
    metrics = {**model.metrics, "drift": measure_drift(earlier, summed).model_dump()}
    return replace(model, names=earlier.names, metrics=metrics)


def measure_drift(earlier: Factorization, after: Totals) -> Drift:
    """Compare a model with the totals of a later one of its rank, component by component."""
    before = totals(earlier)
    regions, rows, columns = map(_cosines, before, after)
    return Drift(
        components=[
            ComponentDrift(
                component=k,
                name=name,
                share_before=before.shares[k],
                share_after=after.shares[k],
                row_similarity=rows[k],
                column_similarity=columns[k],
                region_similarity=regions[k],
            )
            for k, name in enumerate(earlier.names)
        ],
        regions=_change(earlier.regions, after.regions.labels),
        rows=_change(earlier.rows, after.rows.labels),
        columns=_change(before.columns.labels, after.columns.labels),
    )


def _cosines(before: Factor, after: Factor) -> list[float | None]:
    positions = locate(after.labels, before.labels)
    old, new = before.values[positions[positions >= 0]], after.values[positions >= 0]
    lengths: Floats = np.linalg.norm(old, axis=0) * np.linalg.norm(new, axis=0)
    return [
        min(1.0, float(product / length)) if length else None
        for product, length in zip((old * new).sum(axis=0), lengths, strict=True)
    ]


def _change(before: Labels, after: Labels) -> LabelChange:
    old, new = set(before), set(after)
    added = [label for label in after if label not in old]
    removed = [label for label in before if label not in new]
    return LabelChange(
        added=len(added),
        removed=len(removed),
        added_examples=added[:MOST_LISTED],
        removed_examples=removed[:MOST_LISTED],
    )
