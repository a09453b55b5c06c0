"""A fit gives the same bits for any crew, and across a checkpoint."""

import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from threading import Lock

import numpy as np
import pytest

import rnmf
from rnmf.answers.components import default_names
from rnmf.core.labels import ByLabel
from rnmf.engine.control import Decision, Stopped, Supervisor
from rnmf.engine.crew import Crew
from rnmf.engine.schedule import plan_rounds
from rnmf.engine.shares import assign_regions
from rnmf.fitting.solve import solve
from rnmf.problem.definition import Problem
from tests.models import HOURS, dates
from tests.unit.methods import samples
from tests.unit.methods.samples import VARIANTS, assert_same_factors, counts

GRID = [(at, at + 1) for at in range(19) if at % 5 < 4] + [(at, at + 5) for at in range(15)]
GRID += [(0, 6), (7, 13)]


class Mail:
    """An exchange between threads."""

    def __init__(self, member, size, boxes, lock):
        self.member, self.size, self._boxes, self._lock = member, size, boxes, lock

    def _box(self, *key):
        with self._lock:
            return self._boxes[key]

    def send(self, step, messages):
        for receiver, message in messages.items():
            self._box(step, self.member, receiver).put(message)

    def receive(self, step, senders):
        return {sender: self._box(step, sender, self.member).get(timeout=20) for sender in senders}


class Interrupter(Supervisor):
    def __init__(self, after, decision=Decision.SUSPEND, shares=None):
        self.left, self.decision, self.checkpoint = after, decision, None
        self.shares, self.draft = shares, {}

    def review(self, progress):
        self.left -= 1
        return Decision.CONTINUE if self.left else self.decision

    def save(self, checkpoint):
        self.checkpoint = {name: array.copy() for name, array in checkpoint.items()}
        self.shares = self.draft

    def save_share(self, member, share):
        self.draft[member] = {name: array.copy() for name, array in share.items()}
        return True

    def load_share(self, member):
        return self.shares[member]


def run_members(size, task):
    boxes, lock = defaultdict(SimpleQueue), Lock()
    with ThreadPoolExecutor(size) as pool:
        return [pool.submit(task, Mail(member, size, boxes, lock)) for member in range(size)]


def solve_in_crew(problem, size, **options):
    members = run_members(size, lambda mail: solve(problem, exchange=mail, **options))
    fitters = members if problem.largest_crew > 1 else members[:1]
    assert len({type(member.exception()) for member in fitters}) == 1
    leader, *_ = shares = [member.result() for member in members]
    held = {region: share for share in shares if share for region in share.basis}
    assert len(held) == sum(len(share.weights) for share in shares if share)
    regions = problem.data.regions
    return replace(
        leader,
        basis=ByLabel(regions, (held[region].basis[region] for region in regions)),
        weights=ByLabel(regions, (held[region].weights[region] for region in regions)),
    )


def solve_in_pieces(problem, sizes, every):
    """Suspend again and again, resuming each time with the next crew size."""
    checkpoint = shares = None
    for turn in range(1000):
        supervisor, size = Interrupter(every, shares=shares), sizes[turn % len(sizes)]
        try:
            return solve_in_crew(problem, size, supervisor=supervisor, checkpoint=checkpoint), turn
        except Stopped:
            checkpoint, shares = supervisor.checkpoint, supervisor.shares
    raise AssertionError("the fit made no headway")


def grid_problem(method, data=None, **params):
    if data is None:
        data = counts(regions=21, missing=0.03)
        data[4, :, 3], data[9] = np.nan, 0
    params = {"rank": 4, "max_iter": 14, "holdout": {}} | params
    return Problem.define(rnmf.Dataset.of(data), rnmf.Graph.of(GRID), method, params)


@pytest.mark.parametrize(("method", "loss"), VARIANTS[:4])
def test_any_crew_gives_the_same_bits(method, loss):
    problem = grid_problem(method, loss=loss)
    alone = solve(problem)
    for size in (2, 3, 8, 21):
        shared = solve_in_crew(problem, size)
        assert_same_factors(alone, shared)
        assert alone.metrics | {"seconds": 0} == shared.metrics | {"seconds": 0}


def test_a_crew_fits_regions_with_different_columns():
    data = {at: y[:, : 20 + at] for at, y in enumerate(counts(regions=21, missing=0.03))}
    problem = grid_problem("regional", data)
    assert problem.params.beta == 0
    assert_same_factors(solve(problem), solve_in_pieces(problem, [3, 2], every=5)[0])


def test_a_member_reads_only_its_own_regions():
    problem, reads = grid_problem("regional"), []

    class Watched(list):
        def __getitem__(self, index):
            reads.append(index)
            return super().__getitem__(index)

    data = replace(problem.data, matrices=Watched(problem.data.matrices))
    solve_in_crew(replace(problem, data=data), 3)
    assert sorted(reads) == list(range(21))


@pytest.mark.parametrize(("method", "loss"), VARIANTS)
def test_a_resumed_fit_gives_the_same_bits(method, loss, monkeypatch):
    problems = []

    def note(problem, **options):
        problems.append(problem)
        return solve(problem, **options)

    monkeypatch.setattr("rnmf.fitting.solve.solve", note)
    samples.fit(method, loss, counts(missing=0.05), max_iter=20, tol=0)
    sizes = [1, 3, 2] if problems[0].largest_crew > 1 else [1]
    resumed, stops = solve_in_pieces(problems[0], sizes, every=3)
    # A crew stops one step after the review that stops it.
    assert stops == (6 if sizes == [1] else 5)
    assert_same_factors(solve(problems[0]), resumed)


def test_a_search_survives_suspension_and_a_change_of_crew():
    problem = grid_problem("regional", rank="auto", alpha="auto", beta="auto")
    whole, (resumed, stops) = solve(problem), solve_in_pieces(problem, [2, 1, 3], every=25)
    assert stops > 3
    assert whole.metrics["search"] == resumed.metrics["search"]
    assert_same_factors(whole, resumed)


def test_each_member_saves_only_its_own_share():
    problem, alone, crew = grid_problem("regional"), Interrupter(3), Interrupter(2)
    for size, supervisor in ((1, alone), (3, crew)):
        with pytest.raises(Stopped):
            solve_in_crew(problem, size, supervisor=supervisor)
    assert "current" not in crew.checkpoint
    whole = alone.checkpoint["current"].reshape(21, -1)
    for member in range(3):
        own = whole[crew.checkpoint["owners"] == member]
        assert np.array_equal(crew.shares[member]["current"], own.ravel())


def test_a_checkpoint_that_lacks_a_share_is_given_up_and_the_fit_goes_on():
    problem, supervisor, drops = grid_problem("regional"), Interrupter(2, Decision.CHECKPOINT), []
    supervisor.save_share = lambda member, share: member != 2
    supervisor.drop_shares = lambda: drops.append(True)
    assert_same_factors(solve(problem), solve_in_crew(problem, 3, supervisor=supervisor))
    assert (supervisor.checkpoint, drops) == (None, [True])


def test_cancelling_stops_every_member_and_saves_nothing():
    supervisor = Interrupter(2, Decision.CANCEL)
    with pytest.raises(Stopped) as stop:
        solve_in_crew(grid_problem("regional"), 3, supervisor=supervisor)
    assert (stop.value.decision, supervisor.checkpoint) == (Decision.CANCEL, None)


def test_a_map_is_split_evenly_with_few_cut_edges():
    side = 40
    names = np.random.default_rng(0).permutation(side * side).reshape(side, side)
    pairs = [(names[:, 1:], names[:, :-1]), (names[1:], names[:-1])]
    edges = [edge for a, b in pairs for edge in zip(a.ravel(), b.ravel(), strict=True)]
    graph = rnmf.Graph.of(edges, range(side * side))
    owners = assign_regions(graph, np.ones(side * side), 4)
    assert np.ptp(np.bincount(owners, minlength=4)) <= 1
    assert np.mean(np.ptp(owners[graph.edges], axis=1) > 0) < 0.05


@pytest.mark.parametrize(("size", "edges"), [(2, 90), (3, 90), (5, 150), (7, 600)])
def test_rounds_deliver_each_neighbour_once_after_its_turn_and_before_it_is_needed(size, edges):
    rng = np.random.default_rng(size)
    graph = rnmf.Graph.of(rng.integers(60, size=(edges, 2)).tolist(), range(60))
    owners, colors = rng.integers(size - 1, size=60), graph.colors
    plans = [plan_rounds(graph, owners, member) for member in range(size)]
    assert len({len(plan) for plan in plans}) == 1
    assert len(plans[0]) <= graph.color_count + 1
    for member, plan in enumerate(plans):
        done, received = set(), []

        def update(region, member=member, done=done, received=received):
            for other in graph.adjacency[[region]].indices.tolist():
                if owners[other] != member:
                    assert (other in received) == (colors[other] < colors[region])
                elif colors[other] < colors[region] and other not in done:
                    update(other)
            done.add(region)

        for number, round_ in enumerate(plan):
            for region in (*round_.border.tolist(), *round_.interior.tolist()):
                if region not in done:
                    update(region)
            for other, regions in round_.incoming.items():
                sender = plans[other][number]
                assert regions.tolist() == sender.outgoing[member].tolist()
                received += regions.tolist()
        own = np.flatnonzero(owners == member)
        assert sorted(done) == own.tolist()
        assert sorted(received) == np.setdiff1d(graph.adjacency[own].indices, own).tolist()


def test_the_shares_of_a_large_crew_are_compact_even_among_islands():
    side, islands = 48, 100
    names = np.random.default_rng(0).permutation(side * side + islands)[islands:].reshape(side, -1)
    pairs = [(names[:, 1:], names[:, :-1]), (names[1:], names[:-1])]
    edges = [edge for a, b in pairs for edge in zip(a.ravel(), b.ravel(), strict=True)]
    graph = rnmf.Graph.of(edges, range(side * side + islands))
    owners = assign_regions(graph, np.ones(len(graph.nodes)), 16)
    assert np.bincount(owners).max() <= 1.05 * len(owners) / 16
    squares, strips = 6 * side, 15 * side
    assert np.count_nonzero(np.ptp(owners[graph.edges], axis=1)) < (squares + strips) / 2


@pytest.mark.parametrize("size", [1, 2, 5, 16, 19])
def test_a_vote_gives_everyone_the_exact_sums_and_the_leaders_motion(size):
    rng = np.random.default_rng(size)
    rows = rng.normal(size=(40, 4)) * 10.0 ** rng.integers(-20, 20, (40, 4))
    rows[3, 2:], rows[30, 3] = np.inf, -np.inf
    owners = rng.integers(size, size=40)

    def vote(mail):
        return Crew(mail, owners).vote(rows[owners == mail.member], motion=mail.member + 1)

    for member in run_members(size, vote):
        sums, motion = member.result()
        np.testing.assert_array_equal(sums, [*map(math.fsum, rows.T[:3]), np.nan])
        assert motion == 1


@pytest.mark.parametrize("rank", [1, 3])
def test_names_stability_and_drift_are_the_same_for_any_crew(rank):
    data = rnmf.Dataset.of(counts(regions=21)[:, :20, :20], rows=HOURS[:20], columns=dates(20))
    define = partial(Problem.define, data, rnmf.Graph.of(GRID), "regional")
    params = {"rank": rank, "max_iter": 5, "stability": True}
    first = solve(define(params))
    assert first.names == default_names(first)
    for problem, name in ((define(params), "stability"), (define(params, {}, first), "drift")):
        alone, shared = solve(problem), solve_in_crew(problem, 4)
        assert alone.names == shared.names
        assert alone.metrics[name]
        assert alone.metrics | {"seconds": 0} == shared.metrics | {"seconds": 0}
