"""How much of the data a trial of the search for "auto" fits, and which cells it hides."""

import math
from typing import Literal

from rnmf.inputs import Dataset
from rnmf.params import METHODS, Params
from rnmf.problem.costs import SPARSE_BELOW

WHOLE_CELLS = 2**17
"""Past this many non-zero cells, a sample grows with only the root of the data's size."""
FEWEST_COLUMNS, FEWEST_REGIONS = 64, 256
MOST_CELLS_HOLED = 2**20
MOST_CELLS_APART = 2**23
"""A crew that can divide the regions shares each larger trial, so that no member holds it all."""


def trial_kinds(method: str, params: Params) -> list[bool]:
    """Say, for each kind of trial that a fit may run, whether it takes all the data."""
    on_sample = params.stability or (params.rank == "auto" and not METHODS[method].chooses_rank)
    on_whole = "auto" in params.model_dump(exclude={"rank"}).values()
    return [False] * on_sample + [True] * on_whole


def trial_share(data: Dataset, method: str, whole: bool) -> float:
    """Give the share of the data that a trial fits, at most."""
    if whole or not can_be_sampled(data, method):
        return 1.0
    return column_share(data) * region_share(data, len(data.regions))


def is_small_trial(data: Dataset, method: str, whole: bool) -> bool:
    return data.cell_count * trial_share(data, method, whole) <= MOST_CELLS_APART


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
