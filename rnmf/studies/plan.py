"""A study's checked candidates and its trials. This reads labels and tallies, never a cell."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, Literal, Self, TypeVar

from pydantic import Field

from rnmf.core.errors import InputError, LimitError
from rnmf.core.schema import Schema
from rnmf.inputs import Dataset, Graph
from rnmf.params import METHODS, method_named
from rnmf.problem.definition import Problem
from rnmf.studies.request import MAX_CANDIDATES, Metric, StudyRequest

Input = TypeVar("Input")
Stage = Literal["compare", "refit", "resample"]


class Candidate(Schema):
    label: str
    method: str
    params: dict[str, Any]


class Plan(Schema):
    """All that is needed to list a study's trials and to conclude from them."""

    version: Literal[1] = 1
    request: StudyRequest
    candidates: list[Candidate]
    metric: Metric
    warnings: list[str]

    @classmethod
    def define(
        cls,
        request: StudyRequest,
        data: Dataset,
        graph: Graph | None,
        inputs: Mapping[str, Dataset],
        admit: Callable[[Problem], object] = lambda problem: None,
    ) -> Self:
        """Expand the grids, and check every candidate as a fit would, then by `admit`."""
        given = {"graph": graph, **inputs}
        _refuse_unused(request, [role for role, value in given.items() if value is not None])
        candidates: dict[str, Candidate] = {}
        problems: list[Problem] = []
        for candidate, paths in _candidates(request):
            params = {**candidate.params, "holdout": request.holdout.model_dump()}
            try:
                problems.append(problem_for(candidate.method, params, data, graph, inputs))
                admit(problems[-1])
            except InputError as error:
                fields = {paths.get(name, name): why for name, why in error.fields.items()}
                raise type(error)(f"{candidate.label}: {error}", fields=fields) from None
            candidates.setdefault(f"{candidate.method} {problems[-1].params!r}", candidate)
        list_lengths = {problem.params.recall_at for problem in problems}
        if len(list_lengths) > 1:
            raise InputError("candidates must share recall_at to be compared", "params.recall_at")
        return cls(
            request=request,
            candidates=list(candidates.values()),
            metric=_metric(request, data, "validation" in inputs, list_lengths.pop()),
            warnings=list(dict.fromkeys(text for each in problems for text in each.warnings)),
        )

    @property
    def trial_count(self) -> int:
        return len(self.candidates) * self.request.splits + 1 + self.request.resamples


def taken_by(method: str, given: Mapping[str, Input]) -> dict[str, Input]:
    """Keep the inputs, by role, that a method takes."""
    spec = method_named(method)
    roles = {"validation", *spec.inputs, *(["graph"] if spec.graph_over else [])}
    return {role: value for role, value in given.items() if role in roles}


def problem_for(
    method: str,
    params: Mapping[str, Any],
    data: Dataset,
    graph: Graph | None,
    inputs: Mapping[str, Dataset],
) -> Problem:
    """Define a fit that is given only those of a study's inputs that its method takes."""
    graph = taken_by(method, {"graph": graph}).get("graph")
    return Problem.define(data, graph, method, params, taken_by(method, inputs))


def _refuse_unused(request: StudyRequest, roles: list[str]) -> None:
    """Refuse a parameter or input that would change nothing."""
    for at, entry in enumerate(request.methods):
        try:
            method_named(entry.method)
        except InputError as error:
            raise InputError(str(error), f"methods.{at}") from None
    if any(
        "holdout" in params for params in [request.params, *(m.params for m in request.methods)]
    ):
        raise InputError("all candidates share the splits: give holdout beside params", "params")
    methods = list(dict.fromkeys(entry.method for entry in request.methods))
    taken = {name for method in methods for name in METHODS[method].params.model_fields}
    taken_roles = {role for method in methods for role in taken_by(method, dict.fromkeys(roles))}
    unused = [f"params.{name}" for name in request.params if name not in taken]
    for name in unused + [role for role in roles if role not in taken_roles]:
        raise InputError(f"{name} is not taken by {' or '.join(methods)}; leave it out", name)


def _candidates(request: StudyRequest) -> Iterator[tuple[Candidate, dict[str, str]]]:
    """Give each candidate, with where in the request each of its parameters stands."""
    grids = []
    for entry in request.methods:
        accepted = METHODS[entry.method].params.model_fields
        params = {k: v for k, v in request.params.items() if k in accepted} | entry.params
        grids.append({name: _choices(name, value) for name, value in params.items()})
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_CANDIDATES:
        message = f"the grids give {count:,} candidates, and a study takes {MAX_CANDIDATES}"
        raise LimitError(message, "params")
    for at, (entry, grid) in enumerate(zip(request.methods, grids, strict=True)):
        paths = {name: f"params.{name}" for name in grid}
        paths |= {name: f"methods.{at}.params.{name}" for name in entry.params}
        telling = [name for name in grid if len(grid[name]) > 1 or name in entry.params]
        for values in product(*grid.values()):
            params = dict(zip(grid, values, strict=True))
            label = " ".join([entry.method, *(f"{name}={params[name]}" for name in telling)])
            yield Candidate(label=label, method=entry.method, params=params), paths


def _choices(name: str, value: Any) -> list[Any] | tuple[Any, ...] | range:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple | range):
        return [value]
    if not value:
        raise InputError(f"the list for {name} is empty; give at least one value", f"params.{name}")
    return value


def _metric(request: StudyRequest, data: Dataset, validated: bool, recall_at: int) -> Metric:
    one_matrix = len(data.regions) == 1
    if request.metric == "recall" and not one_matrix:
        raise InputError("recall needs one matrix, of members by items, not regions", "metric")
    if request.metric == "recall" and not (
        validated or request.holdout.kind in ("nonzero", "latest")
    ):
        message = 'recall needs a holdout of kind "latest" or "nonzero", or a validation set'
        raise InputError(message, "metric")
    if request.holdout.kind == "latest" and not validated:
        if request.metric not in (None, "recall"):
            raise InputError('a holdout of kind "latest" is scored by recall alone', "metric")
        return "recall"
    if request.metric:
        return request.metric
    # An error on purchases alone rewards predicting too much everywhere; their ranking does not.
    purchases = request.holdout.kind == "nonzero" or (validated and data.mostly_zero)
    if one_matrix and purchases and len(data.columns[0]) > recall_at:
        return "recall"
    return "poisson_deviance" if data.mostly_zero else "rmse"


class Trial(Schema):
    """One fit: of a candidate to a split, of the winner to all the data, or of it to a resample."""

    stage: Stage
    candidate: int
    repeat: int = 0


class Outcome(Schema):
    """The few numbers that a trial leaves behind."""

    error: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    """The settings that the fit ran with, "auto" resolved."""
    seconds: float = 0.0
    scores: dict[str, Any] = Field(default_factory=dict)
    baseline: tuple[str, dict[str, Any]] | None = None
    """The naive guess's name and its scores on this split."""
    components: list[float] = Field(default_factory=list)
    """For the refit, each component's share. For a resample, its cosine with its match."""


Outcomes = dict[Trial, Outcome]
