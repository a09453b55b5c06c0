"""The time, start-up included, to come within 1% of a peer's error after 200 iterations."""

from bisect import bisect_left
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import kl_div

import rnmf
from benchmarks.public_data import as_array, regional_set, retail_matrix
from benchmarks.speed import peers
from benchmarks.speed.timing import Line, seconds, side_by_side

RANK = 10
ITERATIONS = 200
COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 26, 30, 35, 40, 50, 60, 70, 85, 100, 120, 140)
COUNTS += (170, ITERATIONS)


def error(matrices, pairs, loss):
    """The norm of the residual, or the KL divergence."""
    total = 0.0
    for matrix, (basis, weights) in zip(matrices, pairs, strict=True):
        values = matrix.toarray() if sparse.issparse(matrix) else matrix
        fits = np.asarray(basis, np.float64) @ np.asarray(weights)
        total += (kl_div(values, fits + 1e-9) if loss == "kl" else (values - fits) ** 2).sum()
    return total if loss == "kl" else total**0.5


def our_pairs(data, iterations, **params):
    model = rnmf.fit(data, rank=RANK, max_iter=iterations, tol=0, **params)
    return list(zip(model.basis.values(), model.weights.values(), strict=True))


def race(work, matrices, loss, ours, rivals, target):
    """Each side is a function from an iteration count to factors, and gets the fewest that do."""
    goal = 1.01 * error(matrices, next(iter(rivals.values()))(ITERATIONS), loss)

    def timer(run):
        at = bisect_left(COUNTS, True, key=lambda count: error(matrices, run(count), loss) <= goal)
        return partial(seconds, partial(run, COUNTS[at])) if at < len(COUNTS) else lambda: np.inf

    own, *others = side_by_side(*map(timer, (ours, *rivals.values())), repeats=3)
    best, name = min(zip(others, rivals, strict=True))
    return Line(work, own, name, best, target)


def scaled(folder, name):
    counts = as_array(regional_set(folder, name)[0])
    return np.nan_to_num(counts / np.nanmean(counts))


def regions_apart(folder):
    for name in ("Manhattan 2019", "Yellow 2024, zones"):
        counts = scaled(folder, name)
        for loss in ("frobenius", "kl"):
            ours = partial(our_pairs, counts, loss=loss, alpha=0, beta=0)
            theirs = partial(peers.scikit_learn_by_region, counts, RANK, loss)
            work = f"`regional` uncoupled, {name}, {loss}"
            yield race(work, counts, loss, ours, {"scikit-learn by region": theirs}, 20)


def plain_nmf(folder):
    matrices = {
        "dense (Manhattan 2019)": np.hstack(scaled(folder, "Manhattan 2019")),
        "sparse (retail)": retail_matrix(folder).astype(np.float32),
    }
    for name, matrix in matrices.items():
        for loss in ("frobenius", "kl"):
            target = 5 if sparse.issparse(matrix) and loss == "frobenius" else 20
            libraries = {"scikit-learn": partial(peers.scikit_learn, matrix)}
            if peers.HAS_NMF_TORCH:
                dense = matrix.toarray() if sparse.issparse(matrix) else matrix
                libraries["nmf-torch"] = partial(peers.nmf_torch, dense)
            rivals = {
                library: lambda count, run=run, loss=loss: [run(RANK, loss, count)]
                for library, run in libraries.items()
            }
            ours = partial(our_pairs, matrix, method="nmf", loss=loss)
            yield race(f"`nmf`, {name}, {loss}", [matrix], loss, ours, rivals, target)


def tensor(folder):
    counts = scaled(folder, "Manhattan 2019")
    ours = partial(our_pairs, counts, method="ntf", loss="frobenius")
    rivals = {"TensorLy's HALS": partial(peers.tensorly_hals, counts, RANK)}
    yield race("`ntf`, Manhattan 2019", counts, "frobenius", ours, rivals, 5)
