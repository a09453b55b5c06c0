"""A dataset's `about` as a member of its NPZ file, so that its calendar and recipe come back."""

import json
from datetime import date
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from rnmf.core.about import About
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.reading.files.json_text import parse_json
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.folding import Folding, day_number

MEMBER = "about"

_Count = Field(ge=0, lt=2**31)
_Day = Annotated[int, Field(gt=-(10**6), lt=10**6)]


class _Calendar(BaseModel):
    covered: list[tuple[date, date]] = Field(min_length=1)
    until: tuple[str, str] | None = None


class _Fault(BaseModel):
    region: str
    kind: Literal["dead", "stuck"]
    value: float = Field(ge=0, allow_inf_nan=False)
    first: tuple[str, str]
    last: tuple[str, str]
    slots: int


class _Carried(BaseModel, allow_inf_nan=False):
    readings: dict[str, Annotated[int, _Count]] = {}
    timetables: dict[str, list[tuple[int, int, int]]] = {}
    lanes: bool = False
    whole_slots: bool = False
    open_spans: list[tuple[_Day, _Day]] = []
    open_days: list[tuple[str, _Day, float | None]] = []
    unfinished: list[tuple[str, str, str, float, Annotated[int, _Count]]] = []
    meters: dict[str, tuple[Annotated[int, Field(gt=-(2**58), lt=2**58)], float]] = {}
    ids: dict[str, str] = {}
    totals: list[str] = []

    @model_validator(mode="after")
    def _days_lie_in_spans(self) -> Self:
        spans, days = self.open_spans, {day for _, day, _ in self.open_days}
        held = {day for first, last in spans[:31] for day in range(first, last + 1)[:31]}
        if len(held) != sum(max(1, last - first + 1) for first, last in spans) or days - held:
            raise ValueError("its unfinished days do not lie in one month")
        return self


class _About(BaseModel):
    """The file is an upload like any other, so nothing in it is taken on trust."""

    recipe: dict[str, Any] = {}
    names: dict[str, dict[str, str]] = {}
    rollups: dict[str, dict[str, str]] = {}
    calendar: _Calendar | None = None
    faults: list[_Fault] = []
    carried: _Carried = _Carried()


def pack_about(dataset: DatasetRecord) -> dict[str, np.ndarray]:
    facts = {key: one for key, one in dataset.about.items() if key in _About.model_fields and one}
    return {MEMBER: np.frombuffer(json.dumps(facts).encode(), np.uint8)} if facts else {}


def unpack_about(member: np.ndarray, dataset: DatasetRecord, allowance: int) -> About:
    """Give the facts in the member, or none if its calendar is not that of the dataset's labels."""
    try:
        given = _About.model_validate(parse_json(member.tobytes(), allowance))
        recipe = Recipe.parse(given.recipe)
    except (ValidationError, InputError) as error:
        raise InputError(f"the file's {MEMBER} is damaged: {str(error)[:200]}", "file") from None
    about = cast(About, given.model_dump(mode="json", exclude_defaults=True, exclude={"calendar"}))
    if given.calendar:
        spans = [(day_number(min(days)), day_number(max(days))) for days in given.calendar.covered]
        calendar = Folding.over(recipe, spans)
        if dataset.rows != calendar.rows or set(dataset.columns) != {calendar.columns}:
            return {}
        about["calendar"] = calendar.facts()
        if (until := given.calendar.until) and calendar.find(*until) is not None:
            about["calendar"]["until"] = list(until)
    return about
