"""An upper bound on a worker's memory during a fit, from labels and tallies alone.

`benchmarks/memory.py` sets it beside measured peaks. Sizes are in bytes.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.machine import usable_cores
from rnmf.evaluation.holdout import FEWEST_SAMPLED_ZEROS, MOST_CELLS_PER_ENTRY, MOST_CELLS_VISITED
from rnmf.evaluation.validation import MOST_CELLS_SCORED
from rnmf.inputs import Dataset
from rnmf.params import METHODS, Holdout, Params
from rnmf.problem import sampling
from rnmf.problem.costs import SPARSE_BELOW, TRIAL_SHARE, is_listed_only, visited_cells
from rnmf.shop.baskets import MOST_ITEMS

PROCESS_BYTES = 400 * 2**20
CACHE_BYTES = 128 * 2**20
"""A store keeps this much of what it has loaded."""
PADDING = 16
DENSE_ABOVE = 1 / 3

# Kept to the end of the fit, for each cell of these kinds.
PACKED, HOLE, HELD = 4, 16, 24
# Taken for a while by the region that a thread reads or scores.
LOADING, PACKING, DRAWING, SPLITTING, SCORING, RANKING = 12, 12, 40, 56, 104, 64

SHOP_BYTES_PER_PURCHASE, SHOP_BYTES_PER_PAIR = 60, 36
REPORTED_COPIES, WORKING_COPIES = 4, 3
"""Of a member's share of the factors: for the model, and during the fit."""
JOINED_COPIES = 9
"""In place of those working copies, where the data is fitted as one matrix."""
TRIAL_SPLITS, TRIAL_SPLITS_OF_FEW, FEW_CELLS = 2, 3, 2**18


@runtime_checkable
class KnowsSizes(Protocol):
    """Matrices that can tell how many values each stores, zeros included, without loading any."""

    sizes: Integers | None


class _Needs(NamedTuple):
    """For each region."""

    kept: Floats
    passing: Floats


def memory_bytes(
    method: str,
    params: Params,
    data: Dataset,
    inputs: Mapping[str, Dataset],
    rank: int,
    crew_size: int,
) -> int:
    """Bound the leader's peak: its share of the data and the factors, and the further inputs."""
    holdouts = [params.holdout] if params.holdout else []
    kept, passing = _needs(data, holdouts)
    by_region = len(kept) > 1 and METHODS[method].graph_over == "regions"
    working = _factor_bytes(data, rank) * (WORKING_COPIES if by_region else JOINED_COPIES)
    shared = kept.sum() + working + _factor_bytes(data, rank) * REPORTED_COPIES
    apart = 0.0
    if kinds := sampling.trial_kinds(method, params):
        share = sampling.trial_share(data, method, whole=any(kinds))
        hidden = Holdout(kind=sampling.hidden_kind(data, method, params), share=TRIAL_SHARE)
        trial = _needs(data, [*holdouts, hidden])
        few = data.tallies.nonzero.sum() <= FEW_CELLS
        splits = TRIAL_SPLITS_OF_FEW if few else TRIAL_SPLITS
        trials = splits * (trial.kept.sum() + working)
        shared += share * trials
        # Where trials run side by side, each member holds them whole.
        small = [whole for whole in kinds if sampling.is_small_trial(data, method, whole)]
        apart = trials * sampling.trial_share(data, method, any(small)) if small else 0
        passing = np.maximum(passing, trial.passing if share == 1 else 0)
    threads = min(params.threads or math.inf, usable_cores(), math.ceil(len(kept) / crew_size))
    whole = np.sort(passing)[-int(threads) :].sum()
    if validation := inputs.get("validation"):
        scored = _scored_cells(validation)
        shared += HELD * scored.sum()
        whole += (SCORING * scored + LOADING * _stored_cells(validation)).max()
    if len(kept) == 1 and (validation or (holdouts and holdouts[0].kind in ("nonzero", "latest"))):
        whole += RANKING * data.tallies.nonzero.sum()
    if METHODS[method].inputs:
        whole += SHOP_BYTES_PER_PURCHASE * data.tallies.nonzero.sum()
        whole += SHOP_BYTES_PER_PAIR * min(MOST_ITEMS, int(data.widths.max())) ** 2
    for side in (inputs[role] for role in METHODS[method].inputs if role in inputs):
        whole += sum(map(np.sum, _needs(side, [])))
    loaded = LOADING * sum(_stored_cells(each).sum() for each in (data, *inputs.values()))
    # Regions are not divided, so a share may exceed the mean by one of them.
    own = min(shared, shared / crew_size + kept.max() + apart)
    return int(PROCESS_BYTES + min(CACHE_BYTES, loaded) + own + whole)


def _cells(data: Dataset) -> Floats:
    return len(data.rows) * data.widths.astype(np.float64)


def _stored_cells(data: Dataset) -> Floats:
    if isinstance(data.matrices, KnowsSizes) and data.matrices.sizes is not None:
        return data.matrices.sizes.astype(np.float64)
    cells, tallies = _cells(data), data.tallies
    listed = cells - tallies.missing if data.absent == "missing" else tallies.nonzero
    listed = listed + (tallies.missing if data.absent == "zero" else 0)
    return np.where(listed > DENSE_ABOVE * cells, cells, listed)


def _needs(data: Dataset, holdouts: list[Holdout]) -> _Needs:
    cells, stored, visited = _cells(data), _stored_cells(data), visited_cells(data)
    held = sum((_held_cells(data, each, stored) for each in holdouts), np.zeros(len(cells)))
    if is_listed_only(data.absent, data.cell_count - data.missing_cells, data.cell_count):
        # Cells are drawn from all, but only the observed ones are kept, and none is a hole.
        kept = PACKED * visited + HELD * np.minimum(held, stored)
        return _Needs(kept, LOADING * stored + PACKING * visited / 2 + DRAWING * held)
    holes = held + data.tallies.missing
    padded = len(data.rows) * PADDING * np.ceil(data.widths / PADDING)
    visited = np.minimum(cells, visited + held / SPARSE_BELOW) * padded / cells
    return _Needs(
        kept=PACKED * visited + HOLE * holes + HELD * held,
        passing=LOADING * stored
        + PACKING * np.where(visited < cells, visited / 2, visited)
        + SPLITTING * holes,
    )


def _held_cells(data: Dataset, holdout: Holdout, stored: Floats) -> Floats:
    if holdout.kind in ("nonzero", "latest"):
        return np.asarray(min(1.5 * holdout.share, 1) * data.tallies.nonzero)
    cells = _cells(data)
    visits_all = (cells <= MOST_CELLS_PER_ENTRY * stored) | (data.cell_count <= MOST_CELLS_VISITED)
    sampled = holdout.share * stored + np.maximum(stored, FEWEST_SAMPLED_ZEROS)
    return np.where(visits_all, holdout.share * cells, sampled)


def _scored_cells(validation: Dataset) -> Floats:
    cells, stored = _cells(validation), _stored_cells(validation)
    if validation.absent == "missing":
        return stored
    # Its labels may be cut down to the data's, and so to a matrix that is scored whole.
    return np.minimum(cells, np.maximum(MOST_CELLS_SCORED, 2 * stored))


def _factor_bytes(data: Dataset, rank: int) -> float:
    return 4 * rank * float((len(data.rows) + data.widths + 2 * PADDING).sum())
