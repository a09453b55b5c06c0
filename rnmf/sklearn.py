"""`NMF`, a drop-in for `sklearn.decomposition.NMF` that runs on rnmf's engine."""

import warnings
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from rnmf.core.arrays import Floats, Matrix
from rnmf.core.dataset import tally
from rnmf.core.errors import InputError
from rnmf.core.loss import Loss
from rnmf.core.machine import usable_cores
from rnmf.engine.control import Progress, Reporter, Supervisor
from rnmf.engine.crew import Crew
from rnmf.engine.exchange import Alone
from rnmf.engine.loop import iterate
from rnmf.engine.threads import running_threads
from rnmf.engine.training import Training
from rnmf.fitting.solve import solve_alone
from rnmf.inputs import Dataset
from rnmf.kernels.projection import project
from rnmf.methods.penalized import PenalizedNmf, PenalizedParams, Penalty
from rnmf.problem.definition import Problem

try:
    from sklearn import decomposition
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils._param_validation import StrOptions
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    message = "rnmf.sklearn needs scikit-learn: pip install 'rnmf[sklearn]'"
    raise ModuleNotFoundError(message, name=error.name) from error

__all__ = ["NMF"]

LOSSES = {"frobenius": Loss.FROBENIUS, "kullback-leibler": Loss.KL} | {loss: loss for loss in Loss}
TOL_SHARES = {"cd": 0.01, "mu": 0.3}
"""scikit-learn's `tol` bounds the gradient for "cd", and ten steps' gain for "mu". rnmf's bounds
one step's gain, and at these shares of theirs it stops about as near the optimum."""
SAMPLES_AT_ONCE = 512


class NMF(decomposition.NMF):  # type: ignore[misc]
    """Non-negative matrix factorization: X (samples x features) is about W H.

    It has the parameters, attributes and methods of `sklearn.decomposition.NMF`, and minimises the
    same objective. The differences are:

    - A NaN in X is a missing cell, in `fit` and in `transform`.
    - `n_components="holdout"` chooses the number of components by the error on hidden cells.
      `holdout_results_` then lists the numbers that were tried.
    - Where only one of `alpha_W` and `alpha_H` is 0, that factor's components have length 1.
      Otherwise the other factor could shrink its way out of its penalty.
    - `beta_loss` is "frobenius" (2) or "kullback-leibler" (1). Any other is refused.
    - The fit is computed in float32, whatever the type of X and of the results.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        name: [*allowed, StrOptions({"holdout"})] if name == "n_components" else allowed
        for name, allowed in decomposition.NMF._parameter_constraints.items()
    }

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Floats:
        """Learn the components H, and give W. With `init="custom"`, `W` and `H` are the start."""
        self._validate_params()
        loss, X = self._read_loss(), self._read_samples(X, reset=True)
        data = _wrap_samples(X)
        problem = Problem.define(data, None, "nmf", {"rank": 1, "loss": loss.label})
        params = self._define_params(data, loss, W, H)
        supervisor = Reporter(partial(_print_progress, loss)) if self.verbose else Supervisor()
        with running_threads(_count_threads()) as threads:
            training = Training(data, Crew(Alone(), np.zeros(1, dtype=np.int64)), threads)
            solver = PenalizedNmf(replace(problem, params=params), training)
            solver.start(params, warm=False)
            history = iterate(solver, supervisor, "fit", supervisor.save)
            free = self.init != "custom" and not any(each.applies for each in params.penalties)
            self.components_, weights = solver.unpack(X.dtype, even=free)
            self.n_components_, self.n_iter_ = len(self.components_), history.iteration
            self._loss, self._penalty = loss, solver.column_penalty()
            self._imputation_weight = float(solver.joined.blocks["imputation_weight"].max())
            divergence = history.data_loss / loss.value
            if solver.joined.has_holes:
                # New samples' holes are imputed one sample at a time, so treat these alike.
                weights = self._project(X).astype(X.dtype)
                divergence = solver.measure_loss(self.components_, weights.T)
        self.reconstruction_err_ = np.sqrt(2 * divergence)
        if self.tol and not history.converged:
            message = f"Maximum number of iterations {self.max_iter} reached. "
            warnings.warn(f"{message}Increase it to improve convergence.", ConvergenceWarning, 2)
        return weights

    def transform(self, X: Any) -> Floats:
        """Give the W that fits X best with the learnt components. Each sample is solved alone."""
        check_is_fitted(self)
        X = self._read_samples(X, reset=False)
        return self._project(X).astype(X.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_loss(self) -> Loss:
        if self.beta_loss not in LOSSES:
            raise InputError(
                f"beta_loss={self.beta_loss!r} is not supported: give 'frobenius' (2) or "
                "'kullback-leibler' (1), or use sklearn.decomposition.NMF",
                "beta_loss",
            )
        loss = LOSSES[self.beta_loss]
        if loss.multiplicative and self.solver != "mu":
            raise InputError(
                f"Invalid beta_loss parameter: solver {self.solver!r} does not handle "
                f"beta_loss = {self.beta_loss!r}. Give solver='mu'",
                "beta_loss",
            )
        if self.solver == "mu" and self.init == "nndsvd":
            message = "The 'mu' solver cannot move the zeros of init='nndsvd'. Try init='nndsvda'."
            warnings.warn(message, UserWarning, 3)
        return loss

    def _read_samples(self, X: Any, reset: bool) -> Any:
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse=("csr", "csc"),
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
        )
        # scikit-learn's own check takes the minimum, which a NaN hides.
        if ((X.data if sparse.issparse(X) else X) < 0).any():
            raise InputError("Negative values in data passed to NMF (input X).", "X")
        return X

    def _define_params(self, data: Dataset, loss: Loss, W: Any, H: Any) -> PenalizedParams:
        features, samples = len(data.rows), int(data.widths[0])
        rng = check_random_state(self.random_state)
        # As in scikit-learn, the starts from the SVD are the same from run to run.
        steady = self.random_state is None and self.init != "nndsvdar" and not self.shuffle
        start = self.init
        if start == "custom":
            start = _read_start(H, "H"), _read_start(W, "W").T
        elif W is not None or H is not None:
            message = "When init!='custom', provided W or H are ignored. Set init='custom'."
            warnings.warn(message, RuntimeWarning, 3)
        rank = self._choose_rank(data, loss, start)
        if self.init == "custom":
            _check_shape(start[0], (rank, features), "H")
            _check_shape(start[1].T, (samples, rank), "W")
        elif start == "random" or (start is None and rank > min(features, samples)):
            observed = data.cell_count - data.tallies.missing[0]
            size = np.sqrt(data.tallies.total[0] / observed / rank)
            shapes = (rank, features), (samples, rank)
            H, W = (size * np.abs(rng.standard_normal(shape)) for shape in shapes)
            start = H, W.T
        elif rank > min(features, samples):
            message = "can only be used when n_components <= min(n_samples, n_features)"
            raise InputError(f"init = {start!r} {message}", "init")
        alpha_H = self.alpha_W if self.alpha_H == "same" else self.alpha_H
        on_H, on_W = (
            Penalty(strength * self.l1_ratio, strength * (1 - self.l1_ratio))
            for strength in (samples * alpha_H, features * self.alpha_W)
        )
        # Not validated again: scikit-learn's limits apply here, and they are wider than rnmf's.
        return PenalizedParams.model_construct(
            rank=rank,
            loss=loss.label,
            max_iter=int(self.max_iter),
            tol=self.tol * TOL_SHARES[self.solver],
            seed=0 if steady else int(rng.randint(2**31)),
            penalties=(on_H, on_W),
            multiplicative=self.solver == "mu",
            shuffle=self.shuffle and self.solver == "cd",
            start=start,
        )

    def _choose_rank(self, data: Dataset, loss: Loss, start: Any) -> int:
        self.__dict__.pop("holdout_results_", None)
        if self.n_components == "auto" and self.init == "custom":
            return len(start[0])
        if self.n_components in ("auto", None):
            return len(data.rows)
        if self.n_components != "holdout":
            return int(self.n_components)
        if self.init == "custom":
            message = "n_components='holdout' cannot be used with init='custom', which fixes it"
            raise InputError(message, "n_components")
        rng = check_random_state(0 if self.random_state is None else self.random_state)
        settings: dict[str, Any] = {"loss": loss.label, "seed": int(rng.randint(2**31))}
        model = solve_alone(
            data.matrices[0], None, "nmf", rank="auto", threads=_count_threads(), **settings
        )
        self.holdout_results_ = [
            {"n_components" if key == "rank" else key: value for key, value in trial.items()}
            for trial in model.metrics["search"]["trials"]
        ]
        return model.rank

    def _project(self, X: Any) -> Floats:
        basis = np.ascontiguousarray(self.components_.T, dtype=np.float64)
        X, count = X.tocsr() if sparse.issparse(X) else X, _count_threads()
        (l1, l2), trust = self._penalty, self._imputation_weight
        step = max(-(-X.shape[0] // (4 * count if count > 1 else 1)), SAMPLES_AT_ONCE)

        def solve(first: int) -> Floats:
            part: Matrix = X[first : first + step].T
            return project(basis, part, self._loss, l1=l1, l2=l2, imputation_weight=trust).T

        with running_threads(count) as threads:
            return np.vstack(threads.map(solve, range(0, X.shape[0], step), np.inf))


def _wrap_samples(X: Any) -> Dataset:
    """Make samples the columns, as days are elsewhere, and skip the labels that nothing reads."""
    matrix = X.T
    rows, columns = (("",) * length for length in matrix.shape)
    return Dataset(("X",), rows, (columns,), [matrix], tally(("X",), [matrix], "zero"))


def _read_start(factor: Any, name: str) -> Floats:
    if factor is None:
        raise InputError(f"init='custom' needs {name}: call fit(X, W=..., H=...)", name)
    values: Floats = check_array(factor, ensure_non_negative=True, input_name=name)
    if not values.any():
        raise InputError(f"Array passed to NMF (input {name}) is full of zeros.", name)
    return values


def _check_shape(factor: Floats, shape: tuple[int, int], name: str) -> None:
    if factor.shape != shape:
        raise InputError(f"{name} has the shape {factor.shape}, and should have {shape}", name)


@cache
def _find_openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _count_threads() -> int:
    """Obey OpenMP's limit, as scikit-learn does: joblib lowers it in its workers."""
    return min([usable_cores(), *(library["num_threads"] for library in _find_openmp().info())])


def _print_progress(loss: Loss, progress: Progress) -> None:
    print(f"Iteration {progress.iteration}: objective {progress.objective / loss.value:.8g}")
