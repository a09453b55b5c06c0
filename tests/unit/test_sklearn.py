"""The estimator against scikit-learn's own, which is the oracle."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import kl_div
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from rnmf.sklearn import NMF
from tests.unit.methods.samples import counts, planted, relative_gap

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

KL = {"solver": "mu", "beta_loss": "kullback-leibler"}
SOLVERS = {"cd": {}, "mu": {"solver": "mu"}, "kl": KL}
every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)

DIGITS = load_digits().data[:300]
RNG = np.random.default_rng(0)
MIXES = RNG.dirichlet(np.full(6, 0.1), 600)
WORDS = sparse.csr_array(RNG.poisson(50 * MIXES @ RNG.dirichlet(np.full(900, 0.05), 6)))
TFIDF = sparse.csr_array(TfidfTransformer().fit_transform(WORDS))
either_layout = pytest.mark.parametrize("X", [DIGITS, TFIDF], ids=["dense", "sparse"])


def divergence(model, X, W):
    X, fit = X.toarray() if sparse.issparse(X) else X, W @ model.components_
    if model.beta_loss == "frobenius":
        return np.nansum((X - fit) ** 2) / 2
    return np.nansum(kl_div(X, np.maximum(fit, 1e-300)))


def objective(model, X, W):
    """As scikit-learn documents it."""
    alpha_H = model.alpha_W if model.alpha_H == "same" else model.alpha_H
    return divergence(model, X, W) + sum(
        weight * (model.l1_ratio * F.sum() + (1 - model.l1_ratio) * (F**2).sum() / 2)
        for F, weight in ((W, model.alpha_W * X.shape[1]), (model.components_, alpha_H * len(W)))
    )


@pytest.mark.filterwarnings("ignore:Skipping check check_array_api_input")
@pytest.mark.parametrize(
    "params", [{}, KL, {"alpha_W": 0.01, "l1_ratio": 0.5}, {"n_components": "holdout"}], ids=str
)
def test_scikit_learns_checks_pass(params):
    statuses = [check["status"] for check in check_estimator(NMF(**params))]
    assert statuses.count("passed") >= len(statuses) - 1 > 40


def test_it_has_the_same_parameters_and_attributes():
    assert inspect.signature(NMF) == inspect.signature(decomposition.NMF)
    ours, theirs = (
        {name for name in dir(kind(3).fit(DIGITS)) if not name.startswith("_")}
        for kind in (NMF, decomposition.NMF)
    )
    assert ours == theirs


@every_solver
@either_layout
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"init": "random"},
        {"init": "nndsvda"},
        {"init": "nndsvdar", "shuffle": True},
        {"alpha_W": 2e-4, "l1_ratio": 1.0},
        {"alpha_W": 2e-3, "alpha_H": 1e-4, "l1_ratio": 0.1},
    ],
    ids=str,
)
def test_it_reaches_scikit_learns_objective(solver, X, params):
    ours, theirs = (
        kind(6, random_state=0, **solver, **params) for kind in (NMF, decomposition.NMF)
    )
    W = ours.fit_transform(X)
    assert objective(ours, X, W) < 1.02 * objective(theirs, X, theirs.fit_transform(X))
    assert ours.reconstruction_err_ == pytest.approx((2 * divergence(ours, X, W)) ** 0.5, rel=1e-5)
    assert objective(ours, X, ours.transform(X)) < (1 + 1e-6) * objective(ours, X, W)
    assert W.min() >= 0 <= ours.components_.min()


@every_solver
@either_layout
@pytest.mark.parametrize("alphas", [(1e-3, "same"), (1e-3, 0.0), (0.0, 1e-3)], ids=str)
def test_penalised_steps_descend_on_the_stated_objective(solver, X, alphas, capsys):
    model = NMF(6, alpha_W=alphas[0], alpha_H=alphas[1], l1_ratio=0.2, verbose=1, **solver)
    W = model.set_params(tol=1e-6, max_iter=1000).fit_transform(X)
    history = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(history) == model.n_iter_
    assert history[-1] == pytest.approx(objective(model, X, W), rel=1e-5)
    # Only at a stationary point does solving for W again give the same W.
    assert relative_gap(model.transform(X), W) < 0.03


@pytest.mark.parametrize("side", ["W", "H"])
def test_a_penalty_on_one_factor_cannot_be_dodged_by_rescaling(side):
    alphas = {"alpha_W": 0.0, "alpha_H": 0.0, f"alpha_{side}": 0.02}
    plain, found = NMF(6), []
    W, H = plain.fit_transform(DIGITS), plain.components_
    for scale in (1e-3, 1e3):
        model = NMF(init="custom", l1_ratio=1.0, **alphas)
        factors = model.fit_transform(DIGITS, W=W * scale, H=H / scale).T, model.components_
        found.append(factors[side == "H"])
        np.testing.assert_allclose(np.linalg.norm(factors[side == "W"], axis=1), 1, rtol=1e-5)
    assert relative_gap(*found) < 1e-2
    assert (found[0] == 0).mean() > 1.1 * ((H if side == "H" else W) == 0).mean()


def test_an_overwhelming_penalty_leaves_zeros():
    model = NMF(3, alpha_W=100.0, l1_ratio=1.0)
    assert not model.fit_transform(DIGITS).any()
    assert not model.components_.any()
    assert not model.transform(DIGITS).any()


def test_transform_is_non_negative_least_squares():
    model = NMF(6).fit(DIGITS[:200])
    expected = [nnls(model.components_.T, sample)[0] for sample in DIGITS[200:]]
    assert relative_gap(model.transform(DIGITS[200:]), expected) < 1e-5


@pytest.mark.parametrize("solver", [{}, KL], ids=["cd", "kl"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_sparse_format_gives_the_dense_result(solver, dtype):
    X = TFIDF.astype(dtype)
    expected = NMF(6, max_iter=5, **solver).fit_transform(X.toarray())
    starts, flip = X.indptr[-1] - X.indptr[::-1], np.s_[::-1]
    unsorted = sparse.csr_array((X.data[flip], X.indices[flip], starts), X.shape)[flip]
    halves = np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr
    repeated = sparse.csr_array(halves, X.shape)
    formats = [X.asformat(name) for name in ("csr", "csc", "coo", "bsr", "lil", "dok")]
    for given in (*formats, sparse.csr_matrix(X), unsorted, repeated):
        model = NMF(6, max_iter=5, **solver)
        W = model.fit_transform(given)
        assert W.dtype == model.components_.dtype == model.transform(given).dtype == dtype
        assert relative_gap(W, expected) < 1e-3
    assert repeated.nnz == 2 * X.nnz


@every_solver
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_nan_is_a_missing_cell(solver, wrap):
    truth = planted(regions=1, rows=40, columns=150)[0].T
    hidden = np.random.default_rng(1).random(truth.shape) < 0.2
    X, model = np.where(hidden, np.nan, truth), NMF(3, max_iter=1000, **solver)
    W = model.fit_transform(wrap(X[:100]))
    filled = model.inverse_transform(np.vstack([W, model.transform(wrap(X[100:]))]))
    assert relative_gap(filled[hidden], truth[hidden]) < 0.01
    error = (2 * divergence(model, X[:100], W)) ** 0.5
    assert model.reconstruction_err_ == pytest.approx(error, abs=0.02)


@pytest.mark.parametrize("solver", [{}, KL], ids=["cd", "kl"])
@pytest.mark.parametrize("rank", [2, 5])
def test_holdout_finds_the_planted_number_of_components(solver, rank):
    X = counts(regions=1, rows=40, columns=200, rank=rank)[0].T
    model = NMF("holdout", **solver).fit(X)
    assert model.components_.shape == (rank, 40)
    assert [each["n_components"] for each in model.holdout_results_ if each["chosen"]] == [rank]
    assert not hasattr(model.set_params(n_components=2).fit(X), "holdout_results_")


def test_a_custom_start_takes_scikit_learns_step():
    W, H = (np.random.default_rng(0).random(shape) for shape in ((300, 4), (4, 64)))
    model = NMF(init="custom", max_iter=1)
    found = model.fit_transform(DIGITS, W=W, H=H)
    # It updates H first, which for scikit-learn is the transposed problem.
    twin, start = decomposition.NMF(init="custom", max_iter=1), np.ascontiguousarray(H.T)
    assert relative_gap(model.components_.T, twin.fit_transform(DIGITS.T, W=start, H=W.T)) < 1e-4
    assert relative_gap(found.T, twin.components_) < 1e-4


@pytest.mark.parametrize(
    "change",
    [
        {"init": "random"},
        {"init": "nndsvd"},
        {"solver": "mu"},
        {"shuffle": True},
        {"random_state": 1},
        {"tol": 0.1},
        {"max_iter": 2},
        {"alpha_H": 0.1},
    ],
    ids=str,
)
def test_no_parameter_is_ignored_and_a_seed_repeats_the_fit(change):
    plain, changed, again = (
        NMF(6, **{"random_state": 0} | params).fit_transform(DIGITS)
        for params in ({}, change, change)
    )
    assert not np.array_equal(plain, changed)
    np.testing.assert_array_equal(changed, again)


@pytest.mark.parametrize(
    ("params", "start", "named"),
    [
        ({"solver": "mu", "beta_loss": "itakura-saito"}, {}, "beta_loss='itakura-saito'"),
        ({"solver": "mu", "beta_loss": 1.5}, {}, "beta_loss=1.5"),
        ({"beta_loss": 1}, {}, "solver 'cd'"),
        ({"n_components": "best"}, {}, "n_components"),
        ({"n_components": 65, "init": "nndsvd"}, {}, "init"),
        ({"init": "custom"}, {"W": np.ones((300, 2))}, "needs H"),
        ({"init": "custom"}, {"W": np.ones((9, 2)), "H": np.ones((2, 64))}, "W has the shape"),
        ({"init": "custom"}, {"W": np.ones((300, 2)), "H": np.zeros((2, 64))}, "full of zeros"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(params, start, named):
    with pytest.raises(ValueError, match=named):
        NMF(**params).fit(DIGITS, **start)


def test_a_nan_does_not_hide_a_negative_value():
    with pytest.raises(ValueError, match="Negative values"):
        NMF(1).fit([[1, 2]]).transform([[np.nan, -1]])


def test_it_warns_when_it_runs_out_of_iterations():
    with pytest.warns(ConvergenceWarning, match="iterations 2 reached"):
        NMF(6, max_iter=2).fit(DIGITS)


def test_the_default_number_of_components_may_pass_the_engines_limit():
    assert NMF(max_iter=2).fit(TFIDF[:20, :520]).components_.shape == (520, 520)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(TfidfTransformer(), NMF(), LogisticRegression(C=100))
    search = GridSearchCV(pipeline, {"nmf__n_components": [2, 6]}, cv=2)
    search.fit(WORDS, MIXES.argmax(axis=1))
    assert search.best_score_ > 0.9
    assert search.best_estimator_[:-1].get_feature_names_out()[-1] == "nmf5"


def test_without_scikit_learn_the_error_says_what_to_install():
    code = "import sys; sys.modules['sklearn'] = None; import rnmf.sklearn"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'rnmf[sklearn]'" in failed.stderr.splitlines()[-1]
