"""What `rnmf fit` was asked for, checked before any file is read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import typer

from rnmf.core.errors import InputError
from rnmf.core.schema import Schema
from rnmf.params import method_named
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.recipe import Recipe
from rnmf_service.cli.flags import FURTHER_FILES, Group, given, spellings

# These choose among the data's lines and labels, and would empty or distort another file.
_DATA_ONLY = ("group", "min_row_total", "min_column_total", "window", "start", "end")
_OF_MEMBERS = ("row", "row_lookup", "row_key", "row_name", "row_rollup")


class Source(NamedTuple):
    files: Any
    fields: dict[str, Any]


@dataclass(frozen=True)
class FitRequest:
    data: Source
    graph: Source | None
    sides: Mapping[str, Source]
    """The `totals`, `membership` and `validation` that come as files of their own."""
    method: str
    params: Mapping[str, Any]
    init: str | None

    @classmethod
    def of(
        cls,
        context: typer.Context,
        files: list[Path],
        graph: Path | None,
        method: str | None,
        sides: Mapping[str, Path | None],
        totals_row: str | None,
        init: str | None,
    ) -> Self:
        fields = _checked(context, "dataset", Recipe)
        graph_fields = _checked(context, "graph", GraphRecipe)
        if graph_fields and not graph:
            raise InputError(f"{spellings('graph')[min(graph_fields)]} needs --graph")
        if totals_row and not sides["totals"]:
            raise InputError("--totals-row needs --totals")
        if "group" in fields and (sides["totals"] or sides["membership"]):
            raise InputError(
                "--group makes the totals and the membership, so give no files of them"
            )
        method = method or ("mixed" if "group" in fields or sides["totals"] else "regional")
        params = _checked(context, "params", method_named(method).params)

        alike = {name: one for name, one in fields.items() if name not in _DATA_ONLY}
        by_group = {name: one for name, one in alike.items() if name not in _OF_MEMBERS}
        by_role = {
            "totals": by_group | ({"row": totals_row or "group"} if "row" in fields else {}),
            "membership": {name: fields[name] for name in fields.keys() & {"encoding"}},
            "validation": alike,
        }
        further = {role: Source(path, by_role[role]) for role, path in sides.items() if path}
        joined = Source(graph, graph_fields) if graph else None
        return cls(Source(files, fields), joined, further, method, params, init)

    @property
    def is_till(self) -> bool:
        return "group" in self.data.fields


@contextmanager
def naming_flags(group: Group) -> Iterator[None]:
    """Errors name fields. Add the flags that set them."""
    try:
        yield
    except InputError as error:
        known = spellings(group)
        fields = (field.removeprefix("params.") for field in error.fields)
        if flags := [known[field] for field in fields if field in known]:
            raise InputError(f"{str(error).rstrip('.')}. See {', '.join(flags)}") from None
        raise


def _checked(context: typer.Context, group: Group, schema: type[Schema]) -> dict[str, Any]:
    fields = given(context, group)
    files = {
        role: Path(fields.pop(role)) for role in FURTHER_FILES.get(group, ()) if role in fields
    }
    with naming_flags(group):
        return schema.parse(fields).model_dump(mode="json", exclude_unset=True) | files
