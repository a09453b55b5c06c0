"""What `rnmf fit` or `rnmf study` was asked for, checked before any file is read."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import typer

from rnmf.core.errors import InputError
from rnmf.params import method_named
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.recipe import Recipe
from rnmf.studies.request import StudyRequest
from rnmf_service.cli.flags import given, naming_flags, parse_flags, spellings

# These choose among the data's lines and labels, and would empty or distort another file.
_DATA_ONLY = ("group", "min_row_total", "min_column_total", "window", "start", "end")
_OF_MEMBERS = ("row", "row_lookup", "row_key", "row_name", "row_rollup")


class Source(NamedTuple):
    files: Any
    fields: dict[str, Any]


@dataclass(frozen=True)
class InputFiles:
    data: Source
    graph: Source | None
    sides: Mapping[str, Source]
    """The `totals`, `membership` and `validation` that come as files of their own."""

    @classmethod
    def of(
        cls,
        context: typer.Context,
        files: list[Path],
        graph: Path | None,
        sides: Mapping[str, Path | None],
        totals_row: str | None,
    ) -> Self:
        fields = parse_flags(context, "dataset", Recipe)
        graph_fields = parse_flags(context, "graph", GraphRecipe)
        if graph_fields and not graph:
            raise InputError(f"{spellings('graph')[min(graph_fields)]} needs --graph")
        if totals_row and not sides["totals"]:
            raise InputError("--totals-row needs --totals")
        if "group" in fields and (sides["totals"] or sides["membership"]):
            raise InputError(
                "--group makes the totals and the membership, so give no files of them"
            )

        alike = {name: one for name, one in fields.items() if name not in _DATA_ONLY}
        by_group = {name: one for name, one in alike.items() if name not in _OF_MEMBERS}
        by_role = {
            "totals": by_group | ({"row": totals_row or "group"} if "row" in fields else {}),
            "membership": {name: fields[name] for name in fields.keys() & {"encoding"}},
            "validation": alike,
        }
        further = {role: Source(path, by_role[role]) for role, path in sides.items() if path}
        joined = Source(graph, graph_fields) if graph else None
        return cls(Source(files, fields), joined, further)

    @property
    def is_till(self) -> bool:
        return "group" in self.data.fields

    @property
    def default_method(self) -> str:
        return "mixed" if self.is_till or "totals" in self.sides else "regional"


def parse_fit(context: typer.Context, method: str) -> dict[str, Any]:
    """Give the method and its parameters, as arguments of `rnmf.fit`."""
    return {"method": method, **parse_flags(context, "params", method_named(method).params)}


def parse_study(context: typer.Context, methods: list[str]) -> dict[str, Any]:
    """Give the arguments of `rnmf.study`, which itself checks each candidate."""
    params, request = given(context, "params"), given(context, "study")
    if "holdout" in params:
        request["holdout"] = params.pop("holdout")
    request["methods"] = [name.strip() for each in methods for name in each.split(",")]
    request["params"] = {name: _parse_grid(value) for name, value in params.items()}
    for method in request["methods"]:
        method_named(method)
    with naming_flags("study", "params"):
        return StudyRequest.parse(request).model_dump(mode="json", exclude_unset=True)


def _parse_grid(flag: str | bool) -> Any:
    if isinstance(flag, bool):
        return flag
    values = [_number_or_word(text.strip()) for text in flag.split(",")]
    return values if len(values) > 1 else values[0]


def _number_or_word(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text
