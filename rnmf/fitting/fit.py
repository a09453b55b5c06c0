"""The public `fit`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rnmf.engine.control import Progress
from rnmf.fitting.model import Model
from rnmf.fitting.solve import solve_alone
from rnmf.inputs import Graph


def fit(
    data: Any,
    graph: Graph | Iterable[Sequence[Any]] | None = None,
    method: str = "regional",
    *,
    totals: Any = None,
    membership: Any = None,
    validation: Any = None,
    init: Any = None,
    progress: Callable[[Progress], None] | None = None,
    **params: Any,
) -> Model:
    """Factorize each region's matrix into a basis (rows x rank) and weights (rank x columns).

    Args:
        data: A `Dataset`, a 3-D array, a mapping of label to matrix, or one dense or SciPy
            sparse matrix. NaN is a missing cell.
        graph: A `Graph`, or pairs or weighted triples of neighbouring regions.
        method: One of `rnmf.params.METHODS`.
        totals: Groups x items, for `mixed` and `nmmf`.
        membership: Members x groups, for `mixed` and `nmmf`.
        validation: A second dataset to score the fit on.
        init: An earlier model, or `(bases, weights)`, to start from.
        progress: Called after each iteration.
        **params: The method's parameters, described in `rnmf.params`.
    """
    further = {"totals": totals, "membership": membership, "validation": validation}
    factors = solve_alone(data, graph, method, init=init, progress=progress, **further, **params)
    return Model.of(factors)
