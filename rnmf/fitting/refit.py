"""A fit to newer data that starts from an earlier model."""

from collections.abc import Mapping
from typing import Any, TypeVar

from rnmf.answers.forms import holds_lines
from rnmf.answers.new_data import further_input, labelled_like, read_lines
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.inputs import Dataset
from rnmf.params import METHODS, SIDE_INPUTS
from rnmf.reading.datasets.till import read_till

Input = TypeVar("Input")

TRIMMING = ("min_row_total", "min_column_total", "window")


def refit_params(earlier: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Give the earlier settings with `changes` made. Components carry over, so the rank stays."""
    if changes.get("rank", earlier["rank"]) != earlier["rank"]:
        message = f"a refit keeps the rank of {earlier['rank']}; for another, start a new fit"
        raise InputError(message, "rank")
    return {**earlier, **changes}


def refit_inputs(
    method: str, earlier: Mapping[str, Input | None], brought: Mapping[str, Input | None]
) -> dict[str, Input | None]:
    """Give the inputs, by role, that a refit has unless its caller names others.

    `earlier` holds the old model's and `brought` those that came with the new data, as the things
    themselves or as stored ids.
    """
    inputs = {"graph": earlier.get("graph")}
    if METHODS[method].inputs:
        # Old totals would not match the new purchases, but members mostly stay in their groups.
        inputs["totals"] = brought.get("totals")
        inputs["membership"] = brought.get("membership") or earlier.get("membership")
    return inputs


def refit_arguments(
    model: Factorization, data: Any, graph: Any, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Give the arguments of the fit that takes `model` on to `data`."""
    recipe, brought = model.about.get("recipe", {}), {}
    if holds_lines(data) and recipe.get("group"):
        data, *sides = map(Dataset.of, read_till(data, model.about))
        brought = dict(zip(SIDE_INPUTS, sides, strict=True))
    elif holds_lines(data):
        kept = {name: recipe[name] for name in TRIMMING if name in recipe}
        data = read_lines(model, data, kept)
    earlier: dict[str, Any] = {"graph": model.graph, **model.inputs}
    arguments = refit_inputs(model.method, earlier, brought) | refit_params(model.params, changes)
    for role in SIDE_INPUTS:
        if arguments.get(role) is not None:
            arguments[role] = further_input(model, role, arguments[role])
    if graph is not None:
        arguments["graph"] = graph
    data = labelled_like(model, data, columns=model.fits_members)
    return dict(data=data, method=model.method, init=model, **arguments)
