"""A second dataset, such as later purchases, as cells to score."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Integers, Matrix
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, examples
from rnmf.core.matrices import stored_places, values_at
from rnmf.evaluation.holdout import HeldOut, prediction_floor, sample_zeros

MOST_CELLS_SCORED = 2**23
"""A larger sparse matrix is scored on its entries and a weighted sample of its zeros."""


def check_validation(data: DatasetRecord, validation: DatasetRecord) -> list[str]:
    """Refuse a validation set that shares no cell with the data, and warn of labels it adds."""
    warnings = []
    for axis, known, given in [
        ("regions", data.regions, validation.regions),
        ("rows", data.rows, validation.rows),
        ("columns", data.axis("columns"), validation.axis("columns")),
    ]:
        fitted = set(known)
        unknown = [label for label in given if label not in fitted]
        if len(unknown) == len(given):
            raise InputError(
                f"the validation set shares no {axis} with the data, so nothing can be scored: "
                f"it has {examples(given)}, and the data has {examples(known)}",
                "validation",
            )
        if unknown:
            warnings.append(
                f"Validation {axis} that the data lacks were not scored: {examples(unknown)}."
            )
    return warnings


def validation_cells(
    data: DatasetRecord, index: int, training: Matrix, validation: DatasetRecord
) -> HeldOut:
    """Give the observed cells of `validation` whose labels region `index` of `data` has too."""
    floor = prediction_floor(training)
    other = _positions(validation.regions).get(data.regions[index])
    if other is None:
        return HeldOut(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), floor)
    rows, their_rows = _in_both(data.rows, validation.rows)
    columns, their_columns = _in_both(data.columns[index], validation.columns[other])
    matrix = validation.matrices[other][their_rows][:, their_columns]
    if not isinstance(matrix, np.ndarray):
        matrix.sort_indices()
    places, zero_weight = _places_to_score(matrix, validation.absent == "zero")
    values = values_at(matrix, places, 0.0)
    observed = ~np.isnan(values)
    row, column = np.divmod(places[observed], max(len(columns), 1))
    return HeldOut(rows[row], columns[column], values[observed], floor, zero_weight)


def _places_to_score(matrix: Matrix, has_zeros: bool) -> tuple[Integers, float]:
    size = matrix.shape[0] * matrix.shape[1]
    if isinstance(matrix, np.ndarray) or (has_zeros and size <= MOST_CELLS_SCORED):
        return np.arange(size), 1.0
    if not has_zeros:
        return stored_places(matrix), 1.0
    entries = sparse.csr_array(matrix, copy=True)
    entries.eliminate_zeros()
    zeros, weight = sample_zeros(entries, size - entries.nnz, np.random.default_rng(0))
    return np.union1d(stored_places(entries), zeros), weight


@lru_cache(maxsize=4)
def _positions(labels: Labels) -> dict[str, int]:
    return {label: at for at, label in enumerate(labels)}


def _in_both(ours: Labels, theirs: Labels) -> tuple[Integers, Integers]:
    """Give the positions, on each side, of the labels that both have, in our order."""
    position = _positions(theirs)
    there = np.array([position.get(label, -1) for label in ours])
    return np.flatnonzero(there >= 0), there[there >= 0]
