"""A flag for each field of a dataset, a graph, a method and a study, made from their schemas."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from rnmf.core.errors import InputError
from rnmf.core.schema import Schema
from rnmf.params import METHODS
from rnmf.reading.graphs.recipe import GRAPH_ROLES, GraphRecipe
from rnmf.reading.recipe import LOOKUP_ROLES, Recipe
from rnmf.studies.request import StudyRequest
from rnmf_service.http.fields import Reading

Group = Literal["dataset", "graph", "params", "study", "lines"]
PANELS = {
    "dataset": "Dataset fields",
    "graph": "Graph fields",
    "params": "Method parameters",
    "study": "Study",
    "lines": "Reading new lines",
}
FURTHER_FILES: Mapping[Group, tuple[str, ...]] = {"dataset": LOOKUP_ROLES, "graph": GRAPH_ROLES}
AS_IN_A_FIT = ("methods", "params", "holdout")


@dataclass(frozen=True)
class Flag:
    group: Group
    path: tuple[str, ...]
    """The field, after the one that it is nested in, if any."""
    help: str
    kind: Any = str
    """Values stay text, since the schema parses them and explains their faults."""

    @property
    def name(self) -> str:
        taken = self.group == "graph" and self.path[0] in Recipe.model_fields
        return "_".join(("graph",) * taken + self.path)

    @property
    def spelling(self) -> str:
        return "--" + self.name.replace("_", "-")


@cache
def all_flags() -> list[Flag]:
    files = {
        "dataset": "A table that names or rolls up these labels.",
        "geometry": "GeoJSON or a table of points: a map to go with an edge list.",
        "extra_edges": "An edge list to add, such as bridges.",
    }
    further = [
        Flag(group, (role,), files.get(role) or files[group])
        for group, roles in FURTHER_FILES.items()
        for role in roles
    ]
    # A study's methods, parameters and holdout have the flags that they have in a fit.
    study = [flag for flag in _flags("study", StudyRequest) if flag.path[0] not in AS_IN_A_FIT]
    read = [*_flags("dataset", Recipe), *_flags("graph", GraphRecipe), *further]
    return [*read, *_parameters(), *study, *_flags("lines", Reading)]


def options(groups: Collection[str]) -> list[Any]:
    """Make some groups' flags into Typer's options, which leave their values for `given`."""

    def keep(context: typer.Context, param: typer.CallbackParam, value: Any) -> None:
        context.meta[f"flag.{param.name}"] = value

    def declare(flag: Flag) -> Parameter:
        option = typer.Option(
            flag.spelling,
            help=flag.help,
            rich_help_panel=PANELS[flag.group],
            callback=keep,
            expose_value=False,
            show_default=False,
            metavar=None if flag.kind is bool else "VALUE",
        )
        annotation = Annotated[flag.kind | None, option]  # type: ignore[name-defined]
        return Parameter(flag.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def command() -> None: ...

    vars(command)["__signature__"] = Signature(
        [declare(flag) for flag in all_flags() if flag.group in groups]
    )
    app = typer.Typer(add_completion=False)
    app.command()(command)
    return list(typer.main.get_command(app).params)


def given(context: typer.Context, group: Group) -> dict[str, Any]:
    """Give one group's fields, as far as they are on the command line."""
    fields: dict[str, Any] = {}
    for flag in all_flags():
        if flag.group == group and (value := context.meta[f"flag.{flag.name}"]) not in (None, []):
            *outer, name = flag.path
            (fields.setdefault(outer[0], {}) if outer else fields)[name] = value
    return fields


def spellings(group: Group) -> dict[str, str]:
    """Give each flag by the dotted path that errors name its field by."""
    return {".".join(flag.path): flag.spelling for flag in all_flags() if flag.group == group}


def _flags(group: Group, schema: type[Schema], outer: tuple[str, ...] = ()) -> Iterator[Flag]:
    for name, field in schema.model_fields.items():
        types = get_args(field.annotation)
        if nested := [one for one in types if isinstance(one, type) and issubclass(one, Schema)]:
            yield from _flags(group, nested[0], (name,))
        elif get_origin(field.annotation) is tuple:
            yield Flag(group, (*outer, name), _help(field), list[str])
        else:
            yield Flag(
                group, (*outer, name), _help(field), bool if field.annotation is bool else str
            )


def _parameters() -> Iterator[Flag]:
    """Give one flag for each name. Its help says what it means to each method that takes it."""
    meanings: dict[tuple[str, ...], dict[Flag, list[str]]] = {}
    for name, method in METHODS.items():
        for flag in _flags("params", method.params):
            meanings.setdefault(flag.path, {}).setdefault(flag, []).append(name)
    for takers in meanings.values():
        parts = (
            flag.help if len(names) == len(METHODS) else f"{', '.join(names)}: {flag.help}"
            for flag, names in takers.items()
        )
        yield replace(next(iter(takers)), help=" ".join(parts))


def _help(field: FieldInfo) -> str:
    text = " ".join((field.description or "").split())
    literals = [field.annotation, *get_args(field.annotation)]
    choices = [choice for one in literals if get_origin(one) is Literal for choice in get_args(one)]
    if len(choices) > 1:
        listed = ", ".join(choice if choice.isalpha() else f'"{choice}"' for choice in choices)
        text += f" One of {listed}."
    if field.default:
        text += f" Default: {field.default}."
    return text


@contextmanager
def naming_flags(*groups: Group) -> Iterator[None]:
    """Errors name fields. Add the flags that set them."""
    try:
        yield
    except InputError as error:
        known = {path: flag for group in groups for path, flag in spellings(group).items()}
        fields = (field.removeprefix("params.") for field in error.fields)
        if flags := [known[field] for field in fields if field in known]:
            raise InputError(f"{str(error).rstrip('.')}. See {', '.join(flags)}") from None
        raise


def parse_flags(context: typer.Context, group: Group, schema: type[Schema]) -> dict[str, Any]:
    """Give one group's fields as their schema reads them, with its further files."""
    fields = given(context, group)
    files = {
        role: Path(fields.pop(role)) for role in FURTHER_FILES.get(group, ()) if role in fields
    }
    with naming_flags(group):
        return schema.parse(fields).model_dump(mode="json", exclude_unset=True) | files


def parse_reading_flags(context: typer.Context) -> dict[str, Any]:
    """Give the fields in which new lines differ from those that a model was fitted to."""
    return parse_flags(context, "lines", Reading)
