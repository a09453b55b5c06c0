"""The registry of methods. Solvers are named, not imported, so that it loads without Numba."""

from dataclasses import dataclass

from rnmf.errors import InputError
from rnmf.params import (
    ClassicParams,
    EitherLossParams,
    GnmfParams,
    MixedParams,
    NmmfParams,
    Params,
    RegionalParams,
)

SIDE_INPUTS = ("totals", "membership")


@dataclass(frozen=True)
class Method:
    params: type[Params]
    solver: str
    """Where its solver class is, as `module:name` under `rnmf.methods`."""
    graph_over: str | None = None
    """The axis that its graph joins: "regions" or "columns". Only the former can use a crew."""
    inputs: tuple[str, ...] = ()
    """The further datasets that it fits."""
    same_columns: bool = False
    """Whether all regions must have the same columns."""


METHODS = {
    "regional": Method(RegionalParams, "regional:Regional", graph_over="regions"),
    "regional-classic": Method(ClassicParams, "classic:Classic", graph_over="regions"),
    "mixed": Method(MixedParams, "mixed:Mixed", inputs=SIDE_INPUTS),
    "nmf": Method(EitherLossParams, "nmf:Nmf"),
    "gnmf": Method(GnmfParams, "gnmf:Gnmf", graph_over="columns", same_columns=True),
    "ntf": Method(EitherLossParams, "ntf:Ntf", same_columns=True),
    "nmmf": Method(NmmfParams, "nmmf:Nmmf", inputs=SIDE_INPUTS),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}", "method")
    return METHODS[name]
