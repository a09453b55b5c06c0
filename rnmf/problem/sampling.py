"""How much of the data a trial of the search for "auto" fits, and which cells it hides."""

import math
from typing import Literal

from rnmf.inputs import Dataset
from rnmf.params import METHODS, Params
from rnmf.problem.costs import SPARSE_BELOW

WHOLE_CELLS = 2**18
"""Past this many non-zero cells, a sample grows with only the root of the data's size."""
FEWEST_COLUMNS, FEWEST_REGIONS = 64, 256
MOST_CELLS_HOLED = 2**20


def can_be_sampled(data: Dataset, method: str) -> bool:
    """A shopper's few purchases cannot be thinned, nor columns that other inputs refer to."""
    baskets = data.mostly_zero and data.may_hold_members
    return not (baskets or METHODS[method].inputs or METHODS[method].graph_over == "columns")


def wanted_share(data: Dataset) -> float:
    return min(math.sqrt(WHOLE_CELLS / max(data.tallies.nonzero.sum(), 1)), 1.0)


def column_share(data: Dataset) -> float:
    return min(max(wanted_share(data), FEWEST_COLUMNS / float(data.widths.mean())), 1)


def region_share(data: Dataset, count: int) -> float:
    """Give the share to take of so many regions."""
    return min(max(wanted_share(data) / column_share(data), FEWEST_REGIONS / count), 1)


def hidden_kind(data: Dataset, method: str, params: Params) -> Literal["nonzero", "cells"]:
    """In large, sparse baskets a tenth of all cells would far outnumber those that a fit visits."""
    sparse = MOST_CELLS_HOLED < data.cell_count > data.tallies.nonzero.sum() / SPARSE_BELOW
    plain = method in ("nmf", "regional") and getattr(params, "loss", None) != "frobenius"
    baskets = data.mostly_zero and data.may_hold_members
    return "nonzero" if sparse and plain and baskets else "cells"
