"""Other libraries at their best: float32, data near 1, all cores, and no early stopping."""

import contextlib
import io
import warnings
from importlib.util import find_spec

import numpy as np
from joblib import Parallel, delayed
from sklearn.decomposition import non_negative_factorization

from rnmf.core.machine import usable_cores

HAS_NMF_TORCH = find_spec("nmf") is not None
LOSS_NAMES = {"frobenius": "frobenius", "kl": "kullback-leibler"}


def scikit_learn(matrix, rank, loss, iterations, solver=None, init="nndsvda"):
    solver = solver or ("mu" if loss == "kl" else "cd")
    with warnings.catch_warnings(action="ignore"):
        return non_negative_factorization(
            matrix,
            n_components=rank,
            init=init,
            solver=solver,
            beta_loss=LOSS_NAMES[loss],
            max_iter=iterations,
            tol=0,
            random_state=0,
        )[:2]


def scikit_learn_by_region(regions, rank, loss, iterations):
    """Regions are too small for BLAS threads, so each core gets a warm process and a share."""
    shares = np.array_split(regions, usable_cores())
    tasks = (delayed(_fit_each)(share, rank, loss, iterations) for share in shares)
    return [pair for share in Parallel(len(shares), max_nbytes=None)(tasks) for pair in share]


def _fit_each(regions, *settings):
    # NNDSVD gives NaN for a region whose own rank is too low.
    rich = np.minimum(regions.any(axis=1).sum(axis=1), regions.any(axis=2).sum(axis=1)) > 16
    inits = np.where(rich, "nndsvda", "random").tolist()
    return [scikit_learn(y, *settings, init=init) for y, init in zip(regions, inits, strict=True)]


def nmf_torch(matrix, rank, loss, iterations):
    import torch
    from nmf import run_nmf
    from nmf.nmf_models._nmf_base import NMFBase

    # It sets this every tenth iteration only, and fails on a shorter run without it.
    NMFBase._cur_err = torch.tensor(0.0)
    with contextlib.redirect_stdout(io.StringIO()):
        return run_nmf(
            matrix,
            rank,
            beta_loss=LOSS_NAMES[loss],
            algo="mu" if loss == "kl" else "halsvar",
            tol=0,
            batch_max_iter=iterations,
        )[:2]


def tensorly_hals(tensor, rank, iterations):
    from tensorly.decomposition import non_negative_parafac_hals

    weights, (regions, rows, columns) = non_negative_parafac_hals(
        tensor, rank, n_iter_max=iterations, tol=0, random_state=0
    )
    return [(rows * weights * region, columns.T) for region in regions]
