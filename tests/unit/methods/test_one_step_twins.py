"""One step of each method with a shared basis, against the same step in plain NumPy."""

import numpy as np
import pytest

import rnmf
from tests.unit.methods import equations
from tests.unit.methods.samples import counts, reconstruction, relative_gap

LOSSES = ["frobenius", "kl"]
DENSE, SPARSE = counts(), counts(rows=70, columns=90, level=0.05)
either_layout = pytest.mark.parametrize("data", [DENSE, SPARSE], ids=["dense", "sparse"])


def positive(*shape):
    return np.random.default_rng(shape).uniform(0.2, 2, shape)


def one_step(data, method, H, U, graph=None, **params):
    init = [H] * len(data), np.split(U, len(data), axis=1)
    return rnmf.fit(data, graph, method, init=init, max_iter=1, **params)


def assert_same_step(model, fit, objective):
    assert relative_gap(np.hstack(reconstruction(model)), fit) < 1e-4
    assert model.history == pytest.approx([objective], rel=1e-4)


@either_layout
@pytest.mark.parametrize("rank", [3, 18])
@pytest.mark.parametrize("loss", LOSSES)
def test_nmf(loss, rank, data):
    Y = np.hstack(data)
    H, U = positive(len(Y), rank) * Y.mean() / rank, positive(rank, Y.shape[1])
    model = one_step(data, "nmf", H, U, loss=loss)
    equations.half_step(Y, H, U.T, loss)
    equations.half_step(Y.T, U.T, H, loss)
    assert_same_step(model, H @ U, equations.distance(Y, H @ U, loss))


@either_layout
def test_gnmf(data):
    Y, width = np.hstack(data), data.shape[2]
    edges = [(at, at + 1, 1.0 + at % 3) for at in range(width - 1)]
    adjacency = equations.adjacency_of(edges, width) / np.mean([edge[2] for edge in edges])
    H, U = positive(len(Y), 4), positive(4, Y.shape[1])
    model = one_step(data, "gnmf", H, U, edges, alpha=0.7)
    penalty = equations.gnmf_step(Y, H, U, np.kron(np.eye(len(data)), adjacency), 0.7)
    assert_same_step(model, H @ U, equations.distance(Y, H @ U, "frobenius") + penalty)


@either_layout
@pytest.mark.parametrize("loss", LOSSES)
def test_ntf(loss, data):
    regions, rows, columns = (positive(length, 4) for length in data.shape)
    rows *= data.mean() / 4
    model = one_step(data, "ntf", rows, equations.khatri_rao(regions, columns).T, loss=loss)
    equations.ntf_step(data, regions, rows, columns, loss)
    fit = rows @ equations.khatri_rao(regions, columns).T
    assert_same_step(model, fit, equations.distance(np.hstack(data), fit, loss))


@either_layout
def test_nmmf(data):
    X = data[0]
    Y, V = 9 * positive(5, X.shape[1]), positive(len(X), 2) / 4
    A, B = positive(len(X), 3), positive(X.shape[1], 3)
    # A warm start evens out the two factors, which the start of W and U would feel.
    A, B = A / A.mean(axis=0), B / B.mean(axis=0)
    model = one_step(data[:1], "nmmf", A, B.T, totals=Y, membership=V, alpha=0.5, beta=3)
    W, U = equations.nmmf_step(X, Y, V, A, B, alpha=0.5, beta=3)
    fits = [(X, A @ B.T, 1), (Y, W @ B.T, 0.5), (V, A @ U.T, 3)]
    objective = sum(weight * equations.distance(y, fit, "kl") for y, fit, weight in fits)
    assert_same_step(model, A @ B.T, objective)
    assert relative_gap(model.factors["groups"].values @ model.weights[0], W @ B.T) < 1e-4
    assert relative_gap(model.basis[0] @ model.factors["attributes"].values.T, A @ U.T) < 1e-4
