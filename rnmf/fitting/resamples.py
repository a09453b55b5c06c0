"""The parts of the data that the search for "auto" fits: each hides other cells of a sample."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Integers, Matrix
from rnmf.core.dataset import Tallies
from rnmf.engine.crew import line_up
from rnmf.evaluation.holdout import split
from rnmf.inputs import Dataset
from rnmf.params import METHODS, Holdout
from rnmf.problem.costs import SPARSE_BELOW, TRIAL_SHARE
from rnmf.problem.definition import Problem

WHOLE_CELLS = 2**18
"""Past this many non-zero cells, a sample grows with only the root of the data's size."""
FEWEST_COLUMNS, FEWEST_REGIONS = 64, 256
QUIET_SHARE, FEWEST_BUSY = 0.1, 32
"""The quietest regions, with this share of the total, cost much and say little of the rank."""
MOST_CELLS_HOLED = 2**20
PATCH = 32
"""Regions are sampled in patches of this many, so that most keep their neighbours."""
FIRST_SEED = 2**32
"""Past the seeds that callers can give, or a trial could hide the cells that they hide."""


class Resample(NamedTuple):
    number: int
    """Chooses the sample, the hidden cells and the start. The caller's seed plays no part."""
    whole: bool = False
    """Whether to keep every region and column, however many there are."""


class Part(NamedTuple):
    problem: Problem
    regions: Integers
    """The positions of its regions in the whole data."""
    holdouts: list[Holdout]


def take_part(problem: Problem, resample: Resample) -> Part:
    """Give the problem that a resample poses. No cell is read until a solver asks for it."""
    data, given = problem.data, problem.params.holdout
    seed = FIRST_SEED + resample.number
    kind: Literal["nonzero", "cells"] = "nonzero" if _hides_purchases(problem) else "cells"
    hidden = Holdout.model_construct(kind=kind, share=TRIAL_SHARE, seed=seed)
    params = problem.params.model_copy(update={"seed": resample.number})
    if resample.whole or not is_sampled(problem):
        holdouts = [given, hidden] if given else [hidden]
        return Part(replace(problem, params=params), np.arange(len(data.regions)), holdouts)

    share = _wanted_share(data)
    column_share = min(max(share, FEWEST_COLUMNS / data.widths.mean()), 1)
    regions = _pick_regions(problem, share / column_share, seed)
    widths = data.widths[regions].tolist()
    picks = {width: _spread(width, column_share, seed) for width in set(widths)}
    distinct = {id(labels): labels for labels in data.columns}
    columns = {
        key: tuple(labels[at] for at in picks[len(labels)])
        for key, labels in distinct.items()
        if len(labels) in picks
    }
    kept = np.array([len(picks[width]) / width for width in widths])
    nonzero, missing, total = (tally[regions] * kept for tally in data.tallies)
    sample = replace(
        data,
        regions=tuple(data.regions[at] for at in regions),
        columns=tuple(columns[id(data.columns[at])] for at in regions),
        matrices=_SampledMatrices(problem, regions, picks),
        tallies=Tallies(nonzero.astype(np.int64), missing.astype(np.int64), total),
    )
    graph = problem.graph and problem.graph.over(sample.regions)
    return Part(replace(problem, params=params, data=sample, graph=graph), regions, [hidden])


def is_sampled(problem: Problem) -> bool:
    """Whether the search for a rank sees only some of the regions or columns."""
    data, method = problem.data, METHODS[problem.method]
    # A shopper's few purchases cannot be thinned, nor columns that other inputs refer to.
    baskets = data.mostly_zero and data.may_hold_members
    if baskets or method.inputs or method.graph_over == "columns":
        return False
    return _wanted_share(data) < 1 or not _find_busy(data).all()


def _hides_purchases(problem: Problem) -> bool:
    """In large, sparse baskets a tenth of all cells would far outnumber those that a fit visits."""
    data = problem.data
    sparse = MOST_CELLS_HOLED < data.cell_count > data.tallies.nonzero.sum() / SPARSE_BELOW
    loss = getattr(problem.params, "loss", None)
    plain = problem.method in ("nmf", "regional") and loss != "frobenius"
    return bool(sparse and plain and data.mostly_zero and data.may_hold_members)


def _wanted_share(data: Dataset) -> float:
    return min(math.sqrt(WHOLE_CELLS / max(data.tallies.nonzero.sum(), 1)), 1.0)


def _find_busy(data: Dataset) -> NDArray[np.bool_]:
    totals = data.tallies.total
    quietest = np.argsort(totals, stable=True)[:-FEWEST_BUSY]
    busy = np.ones(len(totals), dtype=bool)
    busy[quietest] = np.cumsum(totals[quietest]) > QUIET_SHARE * totals.sum()
    return busy


def _pick_regions(problem: Problem, share: float, seed: int) -> Integers:
    busy = _find_busy(problem.data)
    count = int(busy.sum())
    share = max(share, FEWEST_REGIONS / count)
    if share >= 1:
        return np.flatnonzero(busy)
    line, patches = line_up(problem.region_graph), _spread(math.ceil(count / PATCH), share, seed)
    return np.sort(line[busy[line]][np.isin(np.arange(count) // PATCH, patches)])


def _spread(length: int, share: float, seed: int) -> Integers:
    """Draw a position from each of some equal stretches. A fixed stride could miss the weekends."""
    count = math.ceil(length * share)
    edges = np.arange(count + 1) * length // count
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


class _SampledMatrices(Sequence[Matrix]):
    """Some columns of some regions, without the cells that the caller holds out."""

    def __init__(self, problem: Problem, regions: Integers, picks: dict[int, Integers]) -> None:
        self._problem, self._regions, self._picks = problem, regions, picks

    def __len__(self) -> int:
        return len(self._regions)

    def __getitem__(self, at: Any) -> Any:
        data, holdout = self._problem.data, self._problem.params.holdout
        index = int(self._regions[at])
        matrix = data.matrices[index]
        if holdout:
            matrix, _ = split(data, index, matrix, holdout)
        picks = self._picks[matrix.shape[1]]
        return matrix.take(picks, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, picks]
