"""How far days and members are from typical ones, and the fitted data's own figures.

A day is scored against the basis times its weekday's median weights: its own weights would absorb
a holiday. Members have no typical mix, so each is scored by how well its own mix explains it.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.calendar import UNDATED, weekdays
from rnmf.core.dataset import DatasetRecord
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.positions import locate

MEAN = UNDATED + 1
"""The kind of typical column that follows the seven weekdays and the undated one."""
FEWEST_FOR_MEDIAN = 3
FLOOR_SHARE = 1e-3
"""This share of the mean cell is added to each expected one, so that no count is impossible."""
CHANCE_SHARE = 0.01
"""This share of a member's purchases is put down to chance, for the same reason."""
REGIONS_AT_ONCE = 256
SCORING = "scoring how unusual it is"


def column_figures(model: Factorization, data: DatasetRecord) -> Iterator[Floats]:
    """Give each region's deviance, total and typical total by column, over the observed cells.

    `data` has the model's rows. The hour that a clock change doubles counts as not observed.
    """
    typical = _typical_weights(model)
    floor = FLOOR_SHARE * typical[:, :, MEAN].sum() / (len(typical) * len(model.rows))
    floor = floor or FLOOR_SHARE
    doubled = data.calendar["doubled"] if data.calendar else []
    doubled_rows = locate((row for row, _ in doubled), data.rows)
    for at, (region, columns) in enumerate(zip(data.regions, data.columns, strict=True)):
        matrix = data.matrices[at]
        if doubled:
            doubled_columns = locate((column for _, column in doubled), columns)
            matrix = _hide(matrix, doubled_rows, doubled_columns)
        profiles = model.basis[region] @ typical[model.region_positions[region]] + floor
        yield _figures(matrix, data.absent, profiles, weekdays(columns))


def fitted_column_figures(model: Factorization, regions: Labels) -> list[Floats]:
    """Give `column_figures` of the fitted data. They are kept, and are saved with the model."""
    if "columns" not in model.baselines:
        model.baselines["columns"] = np.hstack(list(column_figures(model, model.training(SCORING))))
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
    """Work out what scores need from the data, so that they can do without it later."""
    if model.data is not None:
        fitted_column_figures(model, ())
        if len(model.regions) == 1:
            fitted_perplexities(model)


def _typical_weights(model: Factorization) -> Floats:
    """Give regions x components x kinds of column."""
    if "typical" not in model.baselines:
        typical = np.empty((len(model.regions), model.rank, MEAN + 1))
        for columns, regions in model.regions_by_columns.items():
            for start in range(0, len(regions), REGIONS_AT_ONCE):
                batch = regions[start : start + REGIONS_AT_ONCE]
                weights = np.stack([model.weights[region] for region in batch])
                positions = [model.region_positions[region] for region in batch]
                typical[positions] = _medians(weights, weekdays(columns))
        model.baselines["typical"] = typical
    return model.baselines["typical"]


def _medians(weights: Floats, days: Integers) -> Floats:
    """With too few of a weekday, use the working days or the weekend, and failing that all."""
    overall = np.median(weights, axis=-1)
    medians = []
    for day in range(UNDATED):
        alike = days == day, ((days < 5) == (day < 5)) & (days != UNDATED)
        enough = [chosen for chosen in alike if chosen.sum() >= FEWEST_FOR_MEDIAN]
        medians.append(np.median(weights[..., enough[0]], axis=-1) if enough else overall)
    return np.stack([*medians, overall, weights.mean(axis=-1)], axis=-1)


def _hide(matrix: Matrix, rows: Integers, columns: Integers) -> Matrix:
    found = (rows >= 0) & (columns >= 0)
    cells = rows[found], columns[found]
    if isinstance(matrix, np.ndarray):
        matrix = matrix.copy()
        matrix[cells] = np.nan
        return matrix
    # Adding two sparse matrices would drop the stored zeros that tell observed from absent.
    stored = matrix.tocoo()
    coords = tuple(np.append(old, new) for old, new in zip(stored.coords, cells, strict=True))
    values = np.append(stored.data, np.full(found.sum(), np.nan))
    return sparse.csr_array((values, coords), shape=matrix.shape)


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
