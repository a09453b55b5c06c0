"""The parts of the data that the search for "auto" fits: each hides other cells of a sample."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import reverse_cuthill_mckee

from rnmf.core.arrays import Integers, Matrix
from rnmf.core.dataset import Tallies
from rnmf.core.spikes import cut_spikes
from rnmf.evaluation.holdout import split
from rnmf.inputs import Dataset, Graph
from rnmf.params import Holdout
from rnmf.problem import sampling
from rnmf.problem.costs import TRIAL_SHARE
from rnmf.problem.definition import Problem

QUIET_SHARE, FEWEST_BUSY = 0.1, 32
"""The quietest regions, with this share of the total, cost much and say little of the rank."""
PATCH = 32
"""Regions are sampled in patches of this many, so that most keep their neighbours."""
SMOOTHINGS = 10
MOST_CELLS_DENSIFIED = 2**17
"""Up to this size, picking and hiding cells is quicker in a dense matrix."""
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
    kind = sampling.hidden_kind(data, problem.method, problem.params)
    hidden = Holdout.model_construct(kind=kind, share=TRIAL_SHARE, seed=seed)
    params = problem.params.model_copy(update={"seed": resample.number})
    is_city = len(data.regions) > 1 and sampling.can_be_sampled(data, problem.method)
    if resample.whole or not (is_city or is_sampled(problem)):
        holdouts = [given, hidden] if given else [hidden]
        return Part(replace(problem, params=params), np.arange(len(data.regions)), holdouts)

    column_share, regions = sampling.column_share(data), _pick_regions(problem, seed)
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
    data = problem.data
    thinned = sampling.wanted_share(data) < 1 or not _find_busy(data).all()
    return thinned and sampling.can_be_sampled(data, problem.method)


def leaves_out_quiet(problem: Problem) -> bool:
    """Whether the regions' totals have any say in the sample."""
    return len(problem.data.regions) > FEWEST_BUSY and sampling.can_be_sampled(
        problem.data, problem.method
    )


def _find_busy(data: Dataset) -> NDArray[np.bool_]:
    totals = data.tallies.total
    quietest = np.argsort(totals, stable=True)[:-FEWEST_BUSY]
    busy = np.ones(len(totals), dtype=bool)
    busy[quietest] = np.cumsum(totals[quietest]) > QUIET_SHARE * totals.sum()
    return busy


def _pick_regions(problem: Problem, seed: int) -> Integers:
    busy = _find_busy(problem.data)
    count = int(busy.sum())
    share = sampling.region_share(problem.data, count)
    if share >= 1:
        return np.flatnonzero(busy)
    line, patches = _line_up(problem.region_graph), _spread(math.ceil(count / PATCH), share, seed)
    return np.sort(line[busy[line]][np.isin(np.arange(count) // PATCH, patches)])


def _spread(length: int, share: float, seed: int) -> Integers:
    """Draw a position from each of some equal stretches. A fixed stride could miss the weekends."""
    count = math.ceil(length * share)
    edges = np.arange(count + 1) * length // count
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


class _SampledMatrices(Sequence[Matrix]):
    """Some columns of some regions, without the cells that the caller holds out, or spikes."""

    def __init__(self, problem: Problem, regions: Integers, picks: dict[int, Integers]) -> None:
        self._problem, self._regions, self._picks = problem, regions, picks

    def __len__(self) -> int:
        return len(self._regions)

    def __getitem__(self, at: Any) -> Any:
        data, holdout = self._problem.data, self._problem.params.holdout
        index = int(self._regions[at])
        matrix = data.matrices[index]
        is_small = math.prod(matrix.shape) <= MOST_CELLS_DENSIFIED
        if is_small and data.absent == "zero" and not isinstance(matrix, np.ndarray):
            matrix = matrix.toarray()
        if holdout:
            matrix, _ = split(data, index, matrix, holdout)
        picks = self._picks[matrix.shape[1]]
        matrix = matrix.take(picks, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, picks]
        # The errors around one region's glitch would swamp all the other regions' loss.
        return cut_spikes(matrix) if len(data.regions) > 1 else matrix


def _line_up(graph: Graph) -> Integers:
    """Start from a banded order, and move each region towards its neighbours.

    The arithmetic is in integers, so that members on any CPU find the same line.
    """
    links = (graph.adjacency > 0).astype(np.int64)
    line, sizes = reverse_cuthill_mckee(links, symmetric_mode=True), 1 + links.sum(axis=1)
    for _ in range(SMOOTHINGS):
        positions = np.argsort(line) << 16
        for _ in range(SMOOTHINGS):
            positions = (positions + links @ positions) // sizes
        line = np.argsort(positions, stable=True)
    return np.asarray(line)
