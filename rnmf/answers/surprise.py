"""How far days and members are from typical ones, and the fitted data's own figures.

A day is scored against the basis times typical weights. Members have no typical mix, so each is
scored by how well its own mix explains it.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from rnmf.answers.components import region_amounts
from rnmf.answers.typical_days import TypicalDays, find_typical_days, observed_matrices
from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.dataset import DatasetRecord
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.steps import report_step

FLOOR_SHARE = 1e-3
"""This share of the mean cell is added to each expected one, so that no count is impossible."""
CHANCE_SHARE = 0.01
"""This share of a member's purchases is put down to chance, for the same reason."""
SCORING = "scoring how unusual it is"


def column_figures(
    model: Factorization, data: DatasetRecord, typical: TypicalDays
) -> Iterator[Floats]:
    """Give each region's deviance, total and typical total by column, over the observed cells.

    `data` has the model's rows.
    """
    floor = FLOOR_SHARE * typical.mean / len(model.rows) or FLOOR_SHARE
    for at, matrix in enumerate(observed_matrices(data)):
        report_step("scoring the days", at, len(data.regions))
        profiles = model.basis[data.regions[at]] @ typical.weights[at] + floor
        yield _figures(matrix, data.absent, profiles, typical.kinds[at])


def fitted_column_figures(model: Factorization, regions: Labels) -> list[Floats]:
    """Give `column_figures` of the fitted data. They are kept, and are saved with the model."""
    if "columns" not in model.baselines:
        data = model.training(SCORING)
        parts = column_figures(model, data, find_typical_days(model, data))
        model.baselines["columns"] = np.hstack(list(parts))
    figures, starts = model.baselines["columns"], model.column_starts
    positions = (model.region_positions[region] for region in regions)
    return [figures[:, starts[at] : starts[at + 1]] for at in positions]


def perplexities(matrix: Matrix, tastes: Floats, weights: Floats) -> Floats:
    """Give 1 over the geometric mean chance of each row's purchases; NaN where it has none.

    Unlike a deviance, this does not grow with the size of the basket.
    """
    cells = sparse.coo_array(matrix)
    bought = cells.data > 0
    rows, columns, counts = cells.row[bought], cells.col[bought], cells.data[bought]
    expected = np.zeros(len(counts))
    for taste, weight in zip(tastes.T, weights, strict=True):
        expected += taste[rows] * weight[columns]
    sums = (tastes @ weights.sum(axis=1, dtype=np.float64))[rows]
    chance = np.divide(expected, sums, out=expected, where=sums > 0)
    chance = (1 - CHANCE_SHARE) * chance + CHANCE_SHARE / weights.shape[1]
    logs = np.bincount(rows, counts * np.log(chance), len(tastes))
    totals = np.bincount(rows, counts, len(tastes))
    entropy: Floats = np.divide(-logs, totals, out=np.full(len(tastes), np.nan), where=totals > 0)
    return np.exp(entropy)


def fitted_perplexities(model: Factorization) -> Floats:
    """Give `perplexities` of the fitted members. They are kept, and are saved with the model."""
    if "rows" not in model.baselines:
        region = model.region_label()
        matrix = model.observed(region, SCORING)
        model.baselines["rows"] = perplexities(matrix, model.basis[region], model.weights[region])
    return model.baselines["rows"]


def keep_baselines(model: Factorization) -> None:
    """Work out what answers need from the data, so that they can do without it later."""
    if model.data is not None:
        region_amounts(model)
        fitted_column_figures(model, ())
        if len(model.regions) == 1:
            fitted_perplexities(model)


def _figures(matrix: Matrix, absent: str, profiles: Floats, kinds: Integers) -> Floats:
    """Compare with `profiles[:, kinds]`, which is formed only where the data is dense."""
    if isinstance(matrix, np.ndarray):
        seen, expected = ~np.isnan(matrix), profiles[:, kinds]
        terms = 2 * kl_div(matrix, expected), matrix, expected
        return np.array([term.sum(axis=0, where=seen, dtype=np.float64) for term in terms])
    cells = matrix.tocoo()
    seen, expected = ~np.isnan(cells.data), profiles[cells.row, kinds[cells.col]]
    terms = 2 * kl_div(cells.data, expected), cells.data, expected
    figures = np.array([np.bincount(cells.col[seen], t[seen], len(kinds)) for t in terms], float)
    if absent == "zero":
        unstored = profiles.sum(axis=0)[kinds] - np.bincount(cells.col, expected, len(kinds))
        unstored[np.bincount(cells.col, minlength=len(kinds)) == len(profiles)] = 0
        figures += np.outer([2, 0, 1], unstored)
    return figures
