"""The readers' fields as a form: plain titles, choices, and which of them to put first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args, get_origin

from flask import request
from pydantic.fields import FieldInfo

from rnmf.core.schema import Schema
from rnmf_service.web.setup.messages import in_plain_words
from rnmf_service.web.setup.state import Step


@dataclass(frozen=True)
class Wording:
    title: str
    help: str | None = None
    """Default: the field's own description."""
    blank: str = ""
    """What leaving it empty means."""
    choices: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str) -> Self:
        """Call a field that has no wording of its own by its name."""
        return cls(name.replace("_", " ").capitalize())


@dataclass(frozen=True)
class Field:
    name: str
    wording: Wording
    control: Literal["text", "date", "choice", "columns", "lines"]
    values: Sequence[str] = ()
    refusal: str | None = None

    def read(self) -> Any:
        """Give what the form holds for it, or None."""
        sent = request.form.getlist(self.name)
        texts = [line for text in sent for line in text.splitlines()] if self.several else sent
        values = list(dict.fromkeys(text.strip() for text in texts if text.strip()))
        return (values if self.several else values[0]) if values else None

    @property
    def several(self) -> bool:
        return self.control in ("columns", "lines")


def describe(
    schema: type[Schema], name: str, wording: Wording | None, titles: Sequence[str] | None = None
) -> Field:
    """Make a field from its schema. With `titles`, it chooses among a table's columns."""
    info = schema.model_fields[name]
    wording = wording or Wording.of(name)
    if wording.help is None:
        wording = replace(wording, help=" ".join((info.description or "").replace("`", "").split()))
    several = get_origin(info.annotation) is tuple
    if titles:
        choices = {title: title for title in titles if title}
        wording = replace(wording, choices=choices, blank=wording.blank or "No column")
        return Field(name, wording, "columns" if several else "choice")
    if choices := dict(wording.choices) or _choices(info):
        blank = wording.blank or choices.pop(str(info.default).lower(), "Not set")
        return Field(name, replace(wording, choices=choices, blank=blank), "choice")
    if name in ("start", "end"):
        return Field(name, wording, "date")
    return Field(name, wording, "lines" if several else "text")


def _choices(info: FieldInfo) -> dict[str, str]:
    kinds = (info.annotation, *get_args(info.annotation))
    if bool in kinds:
        return {"true": "Yes (true)", "false": "No (false)"}
    literals = (kind for kind in kinds if get_origin(kind) is Literal)
    return {value: value for kind in literals for value in get_args(kind)}


def read_form(fields: Iterable[Field], before: Mapping[str, Any]) -> dict[str, Any]:
    """Give the fields' values. One that the form did not show stays as it was."""
    given = {
        each.name: each.read() if each.name in request.form else before.get(each.name)
        for each in fields
    }
    return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Form:
    first: list[Field]
    more: list[Field]
    """Folded away, since they are neither usual, nor set, nor asked for."""
    refusals: list[str]
    """Those that belong to none of its fields."""

    @property
    def refused(self) -> list[Field]:
        return [each for each in self.first if each.refusal]


def lay_out(
    fields: Sequence[Field], usual: Iterable[str], step: Step, elsewhere: Iterable[str] = ()
) -> Form:
    """`elsewhere` are the fields that the page shows by itself."""
    titles = {each.name: each.wording.title for each in fields}
    warnings = (step.preview or {}).get("report", {}).get("warnings", [])
    said = " ".join(in_plain_words(each, titles) for each in [*step.refusals.values(), *warnings])
    named = {name for name, title in titles.items() if f"“{title}”" in said}
    first: list[Field] = []
    more: list[Field] = []
    for each in fields:
        values, refusal = step.values_of(each.name), step.refusals.get(each.name)
        filled = replace(each, values=values, refusal=refusal and in_plain_words(refusal, titles))
        wanted = each.name in {*usual, *named} or values or refusal
        (first if wanted else more).append(filled)
    loose = (why for name, why in step.refusals.items() if name not in {*titles, *elsewhere})
    return Form(first, more, [in_plain_words(why, titles) for why in loose])
