"""The compiled methods against the plain equations."""

import numpy as np
import pytest
from scipy import sparse

import rnmf
from tests.unit.methods import equations
from tests.unit.methods.samples import EDGES, counts, reconstruction, relative_gap

LOSSES = ["frobenius", "kl"]
WEIGHTED = [(a, b, 1.0 + at) for at, (a, b) in enumerate(EDGES)]


def random_start(data, rank):
    rng = np.random.default_rng(5)
    bases = [rng.uniform(0.2, 3, (len(y), rank)) for y in data]
    return bases, [rng.uniform(0.2, 3, (rank, y.shape[1])) for y in data]


def assert_follows_classic_rules(data, edges, turns, rank=4, given=None, **params):
    H, U = random_start(data, rank)
    given = dict(enumerate(data)) if given is None else given
    model = rnmf.fit(
        given, edges, "regional-classic", init=(H, U), max_iter=sum(turns), tol=0, **params
    )
    adjacency = equations.adjacency_of(edges, len(data))
    rule = (
        adjacency,
        params.get("alpha", 500),
        params["loss"],
        params.get("graph_loss", "frobenius"),
    )
    history = []
    for updates in turns:
        for i in equations.welsh_powell_order(adjacency):
            for _ in range(updates):
                equations.classic_turn(i, data, H, U, *rule)
        history.append(equations.classic_objective(data, H, U, *rule))
    np.testing.assert_allclose(model.history, history, rtol=1e-3)
    for i in range(len(data)):
        assert relative_gap(model.reconstruct(i), H[i] @ U[i]) < 1e-3
    totals = sum(h.sum(axis=0) * u.sum(axis=1) for h, u in zip(H, U, strict=True))
    assert relative_gap(model.basis[0], (H[0] / H[0].sum(axis=0))[:, np.argsort(-totals)]) < 1e-3


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("graph_loss", LOSSES)
@pytest.mark.parametrize("loss", LOSSES)
def test_classic_follows_the_published_rules(loss, graph_loss, missing):
    data = counts(missing=missing)
    assert_follows_classic_rules(data, EDGES, [1] * 20, loss=loss, graph_loss=graph_loss)


@pytest.mark.parametrize("rank", [1, 5, 7, 16, 17, 43])
@pytest.mark.parametrize("loss", LOSSES)
def test_classic_on_weighted_edges_odd_ranks_and_uneven_regions(loss, rank):
    data = [
        y[:, :width] for y, width in zip(counts(columns=70), [70, 1, 16, 17, 64, 33], strict=True)
    ]
    assert_follows_classic_rules(data, WEIGHTED, [1] * 5, rank, loss=loss, alpha=20)


@pytest.mark.parametrize("layout", ["zeros", "zeros and holes", "observed only"])
@pytest.mark.parametrize("loss", LOSSES)
def test_classic_on_sparse_data(loss, layout, monkeypatch):
    monkeypatch.setattr("rnmf.problem.costs.MOST_CELLS_FILLED", 0)
    rng = np.random.default_rng(2)
    data = counts(regions=2, rows=350, columns=400) + 1
    data[rng.random(data.shape) > 0.06] = 0
    if layout == "zeros and holes":
        data[rng.random(data.shape) < 0.02] = np.nan
    absent = "missing" if layout == "observed only" else "zero"
    given = rnmf.Dataset.of(dict(enumerate(map(sparse.csr_array, data))), absent=absent)
    if absent == "missing":
        data[data == 0] = np.nan
    assert_follows_classic_rules(data, [(0, 1)], [1] * 5, 18, given, loss=loss)


def test_classic_makes_several_updates_a_turn_after_the_first_few():
    turns = [1, 1, 1, 4, 4, 2]
    assert_follows_classic_rules(counts(), EDGES, turns, loss="kl", sync_every=4, sync_after=3)


def test_classic_lowers_the_objective_whose_fixed_points_it_has():
    data, adjacency = counts(), equations.adjacency_of(EDGES, 6)
    degrees, start = np.maximum(adjacency.sum(axis=1), 1), random_start(counts(), 3)
    values = []
    for iterations in range(1, 12):
        model = rnmf.fit(data, EDGES, "regional-classic", init=start, max_iter=iterations, tol=0)
        errors = ((data - reconstruction(model)) ** 2).sum(axis=(1, 2))
        values.append(degrees @ errors + 500 * model.metrics["basis_distance"])
    assert np.all(np.diff(values) < 0)


@pytest.mark.parametrize("rank", [3, 12])
@pytest.mark.parametrize("loss", LOSSES)
def test_regional_takes_the_block_step(loss, rank, monkeypatch):
    from rnmf.methods.regional import Regional

    data, solvers, start = counts(), [], Regional.start
    monkeypatch.setattr(
        Regional, "start", lambda *args, **kw: (solvers.append(args[0]), start(*args, **kw))
    )
    first = rnmf.fit(data, WEIGHTED, rank=rank, loss=loss, max_iter=1)
    H = [first.basis[i] + 1e-3 * np.ones((23, 1)) for i in range(6)]
    V = [first.weights[i].T + 1e-1 * np.ones((41, 1)) for i in range(6)]
    init = H, [v.T for v in V]
    model = rnmf.fit(data, WEIGHTED, loss=loss, alpha=3, beta=2, init=init, max_iter=1)

    power = 1 if loss == "kl" else 2
    scales = np.array([region.scale for region in solvers[-1].regions])
    c = solvers[-1].loss_weights / scales**power
    lengths = [[np.linalg.norm(f, power, axis=0) for f in side] for side in (H, V)]
    s = np.multiply(*lengths)
    H, V = (np.array(side) / np.array(n)[:, None] for side, n in zip((H, V), lengths, strict=True))
    adjacency = equations.adjacency_of(WEIGHTED, 6) / 3
    strengths, to_city = (3 * 23 * 41 / 500, 2 * 41), solvers[-1].city_strengths
    city = [
        side[:, :n].T ** (2 / power) for side, n in zip(solvers[-1].city, (23, 41), strict=True)
    ]
    np.testing.assert_allclose(to_city[:, 1], 2 * strengths[1] / (1 + adjacency.sum(axis=1)))
    assert to_city[:, 0].min() > 0.999 * 1.5 * strengths[0] * (10 / 3) ** 0.5
    for i in equations.welsh_powell_order(adjacency):
        for side, (y, mine, other) in enumerate(((data[i], H, V), (data[i].T, V, H))):
            weight = strengths[side]
            neighbors = [(adjacency[i, j], mine[j]) for j in np.flatnonzero(adjacency[i])]
            neighbors.append((to_city[i, side] / weight, city[side]))
            for _ in range(1 if loss == "kl" else solvers[-1].sweeps[mine is V]):
                equations.regional_half_step(
                    y, mine[i], s[i], other[i], neighbors, weight, c[i], loss
                )
    fits = np.einsum("ink,ik,imk->inm", H, s, V)
    objective = sum(c[i] * equations.distance(data[i], fits[i], loss) for i in range(6))
    for side, factor in enumerate((H, V)):
        gaps = factor ** (power / 2) - city[side] ** (power / 2)
        objective += to_city[:, side] @ (gaps**2).sum(axis=(1, 2))
    for a, b, _ in WEIGHTED:
        for factor, weight in zip((H, V), strengths, strict=True):
            gap = factor[a] ** (power / 2) - factor[b] ** (power / 2)
            objective += weight * adjacency[a, b] * (gap**2).sum()
    assert relative_gap(reconstruction(model), fits) < 1e-4
    assert model.history == pytest.approx([objective], rel=1e-3)


def test_mixed_takes_the_multiplicative_step():
    rng = np.random.default_rng(0)
    X, Y = counts(regions=1, rows=60, columns=90, level=0.1)[0], rng.poisson(9.0, (4, 90))
    V = rng.dirichlet(np.ones(4), 60) * (np.arange(60) > 5)[:, None]
    A, B = rng.uniform(0.1, 1, (60, 5)), rng.uniform(0.1, 1, (90, 5))
    model = rnmf.fit(
        X, method="mixed-classic", totals=Y, membership=V, alpha=0.5, init=(A, B.T), max_iter=1
    )
    c = equations.mixed_step(X, Y, V, A, B, alpha=0.5)
    totals = (V * c).T @ A @ B.T
    assert relative_gap(model.reconstruct(), A @ B.T) < 1e-5
    assert relative_gap(model.factors["c"].values, c) < 1e-5
    assert relative_gap(model.factors["groups"].values @ model.weights[0], totals) < 1e-5
    objective = equations.distance(X, A @ B.T, "kl") + 0.5 * equations.distance(Y, totals, "kl")
    assert model.history == pytest.approx([objective], rel=1e-5)
