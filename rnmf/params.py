"""The methods and their parameters. Validation, OpenAPI, the CLI and the docs all read these."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from rnmf.core.errors import InputError
from rnmf.core.loss import LossName
from rnmf.core.schema import Schema

MAX_RANK = 500
MAX_WEIGHT = 1e12
DEFAULT_WEIGHT = 10.0


def _expecting(wanted: str) -> WrapValidator:
    """Report a bad value once, instead of once for each branch of its union."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            if not isinstance(value, bool):
                return handler(value)
        except ValidationError:
            pass
        raise ValueError(f"give {wanted}, not {value!r}")

    return WrapValidator(validate)


Auto = Literal["auto"]
Rank = Annotated[
    Annotated[int, Field(ge=1, le=MAX_RANK)] | Auto,
    _expecting(f'a whole number from 1 to {MAX_RANK} or "auto"'),
]
Weight = Annotated[
    Annotated[float, Field(ge=0, le=MAX_WEIGHT)] | Auto,
    _expecting(f'a number from 0 to {MAX_WEIGHT:g} or "auto"'),
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]


class Holdout(Schema):
    """Cells to hide from the fit and score it on."""

    kind: Literal["cells", "nonzero", "columns", "latest"] = "cells"
    """Hide any observed cells, non-zero cells only, whole columns of single regions, or a dated
    till's latest lines. For a dated till the default is "latest"."""
    share: float = Field(0.05, gt=0, le=0.9)
    """The share to hide."""
    seed: Seed = 0
    """Chooses the split."""


class Params(Schema):
    """What every method takes."""

    rank: Rank = "auto"
    """The number of patterns. "auto" chooses it from the data."""
    max_iter: Count = 200
    """The most iterations to run."""
    tol: float = Field(1e-4, ge=0, lt=1)
    """Stop once iterations lower the objective by less than this share. 0 runs them all."""
    seed: Seed = 0
    """Chooses the start, except for `mixed`, whose start depends on the data alone."""
    threads: int | None = Field(None, ge=1, le=1024)
    """Threads for each worker. Default: all its cores. The result does not depend on it."""
    holdout: Holdout | None = None
    """Hide some cells from the fit and report the error on them."""
    stability: bool = False
    """Rate how well each component comes back in resampled data, even if the rank is given."""
    recall_at: Count = 100
    """The length of the recommendation list whose recall is reported."""


class EitherLossParams(Params):
    loss: LossName | None = None
    """Default: "kl" when most observed cells are zero, otherwise "frobenius"."""


class GraphParams(Params):
    unmatched: Literal["refuse", "allow"] = "refuse"
    """What to do when the graph's ids seem to be of another scheme than the data's."""


class RegionalParams(GraphParams, EitherLossParams):
    alpha: Weight = 10.0
    """How strongly a region's patterns are drawn to its neighbours' and the city's."""
    beta: Weight | None = None
    """The same for its weights. Default: 10, or 1 if the search for a rank favours that, or 0 if
    the regions' columns differ."""


class ClassicParams(GraphParams):
    loss: LossName = "frobenius"
    """The distance between the data and the fit."""
    graph_loss: LossName = "frobenius"
    """The distance between neighbours' bases."""
    alpha: Weight = 500.0
    """How strongly neighbours share their bases, in the data's units."""
    sync_every: Count = 1
    """The number of updates that a region makes in its turn."""
    sync_after: int = Field(0, ge=0, le=10_000_000)
    """Keep to one update a turn for this many updates."""


class GnmfParams(GraphParams):
    loss: Literal["frobenius"] = "frobenius"
    """Always Frobenius."""
    alpha: Weight = 1.0
    """How strongly neighbouring columns share their weights."""


class MixedParams(Params):
    loss: Literal["kl"] = "kl"
    """Always KL."""
    alpha: Weight = 1.0
    """The weight of `totals`."""
    totals_include_members: bool = False
    """The totals count the members' own purchases too, so subtract those first."""


class NmmfParams(MixedParams):
    beta: Weight = 1.0
    """The weight of `membership`."""


SIDE_INPUTS = ("totals", "membership")
FURTHER_INPUTS = (*SIDE_INPUTS, "validation")
"""The datasets that a fit may take besides its data."""


@dataclass(frozen=True)
class Method:
    """What can be known of a method without loading its solver."""

    params: type[Params]
    graph_over: Literal["regions", "columns"] | None = None
    """The axis that its graph joins: "regions" or "columns". Only the former can use a crew."""
    inputs: tuple[str, ...] = ()
    """The further datasets that it fits."""
    same_columns: bool = False
    """Whether all regions must have the same columns."""
    chooses_rank: bool = False
    """Whether its solver settles a rank of "auto" by itself, with no trial fits."""


METHODS = {
    "regional": Method(RegionalParams, graph_over="regions"),
    "regional-classic": Method(ClassicParams, graph_over="regions"),
    "mixed": Method(MixedParams, inputs=SIDE_INPUTS, chooses_rank=True),
    "mixed-classic": Method(MixedParams, inputs=SIDE_INPUTS),
    "nmf": Method(EitherLossParams),
    "gnmf": Method(GnmfParams, graph_over="columns", same_columns=True),
    "ntf": Method(EitherLossParams, same_columns=True),
    "nmmf": Method(NmmfParams, inputs=SIDE_INPUTS),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}", "method")
    return METHODS[name]


def sides_taken_by(methods: Iterable[str]) -> list[str]:
    """Give those of `SIDE_INPUTS` that any of the methods takes."""
    taken = {role for name in methods for role in method_named(name).inputs}
    return [role for role in SIDE_INPUTS if role in taken]
