"""A fit's totals along each axis, added up by a crew whose members hold only their own factors.

Terms are rounded to whole numbers of a tiny unit, so sums are exact in any order.
"""

import numpy as np

from rnmf.answers.components import Totals
from rnmf.answers.lookup import sum_by_column
from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.positions import locate
from rnmf.engine.training import Training

UNITS_IN_A_COMPONENT = 2.0**52


def add_up_fit(training: Training, share: Factorization) -> Totals | None:
    """Give the leader what `totals` would find in the whole model."""
    crew, data, weights = training.crew, training.data, share.weights.values()
    own = np.reshape([each.sum(axis=1, dtype=np.float64) for each in weights], (-1, share.rank))
    by_region = crew.gather_rows(own)
    sizes = crew.broadcast(by_region.sum(axis=0))
    gains = UNITS_IN_A_COMPONENT / np.where(sizes > 0, sizes, 1)

    rows = np.zeros((len(data.rows), share.rank))
    for basis, scale in zip(share.basis.values(), own * gains, strict=True):
        rows += np.rint(basis * scale)
    labels = data.axis("columns")
    columns = Factor((), np.zeros((0, share.rank)))
    if weights:
        rounded = (np.rint(each * gains[:, None]) for each in weights)
        columns = sum_by_column((data.columns[at] for at in crew.own.tolist()), rounded)
    mine = {"rows": rows, "columns": columns.values, "at": locate(columns.labels, labels)}
    parts = crew.gather_arrays(mine)
    if not crew.leads:
        return None
    by_column: Floats = np.zeros((len(labels), share.rank))
    for part in parts:
        by_column[part["at"]] += part["columns"]
    return Totals(
        Factor(data.regions, by_region),
        Factor(data.rows, sum(part["rows"] for part in parts) / gains),
        Factor(labels, by_column / gains),
    )
