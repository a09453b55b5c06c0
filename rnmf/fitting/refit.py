"""A fit to newer data that starts from an earlier model."""

from collections.abc import Mapping
from typing import Any

from rnmf.answers.forms import holds_lines
from rnmf.answers.new_data import further_input, labelled_like, read_lines
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.inputs import Dataset
from rnmf.params import METHODS, SIDE_INPUTS
from rnmf.reading.till import read_till

TRIMMING = ("min_row_total", "min_column_total", "window")


def refit_params(earlier: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Give the earlier settings with `changes` made. Components carry over, so the rank stays."""
    if changes.get("rank", earlier["rank"]) != earlier["rank"]:
        message = f"a refit keeps the rank of {earlier['rank']}; for another, start a new fit"
        raise InputError(message, "rank")
    return {**earlier, **changes}


def refit_arguments(
    model: Factorization, data: Any, graph: Any, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Give the arguments of the fit that takes `model` on to `data`."""
    arguments = refit_params(model.params, changes)
    recipe = model.about.get("recipe", {})
    if holds_lines(data) and recipe.get("group"):
        data, totals, membership = map(Dataset.of, read_till(data, model.about))
        if METHODS[model.method].inputs:
            arguments = {"totals": totals, "membership": membership, **arguments}
    elif holds_lines(data):
        kept = {name: recipe[name] for name in TRIMMING if name in recipe}
        data = read_lines(model, data, kept)
    if "membership" in model.inputs:
        arguments.setdefault("membership", model.inputs["membership"])
    for role in SIDE_INPUTS:
        if arguments.get(role) is not None:
            arguments[role] = further_input(model, role, arguments[role])
    data = labelled_like(model, data, columns="groups" in model.factors)
    if graph is None and model.graph:
        over_columns = METHODS[model.method].graph_over == "columns"
        labels = data.columns[0] if over_columns else data.regions
        # Its ids are known to fit, so labels that it lacks are added rather than refused.
        graph = model.graph.over(tuple(dict.fromkeys((*model.graph.nodes, *labels))))
    return dict(data=data, graph=graph, method=model.method, init=model, **arguments)
