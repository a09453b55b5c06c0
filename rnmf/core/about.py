"""The facts that reading leaves with a dataset or a graph. They are stored as JSON."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

Period = Literal["day", "week", "year"]


class Calendar(TypedDict):
    """How time was folded: a row is a slot of the period, and a column a period's first date."""

    slot: str | None
    slot_seconds: int
    period: Period
    timezone: str | None
    day_start: str
    covered: list[list[str]]
    """The first and last date of each stretch of days that the data covers."""
    skipped: list[list[str]]
    """The row and column of each slot that a clock change left out."""
    doubled: list[list[str]]
    """The same for each slot that a clock change repeated, which holds both counts."""
    until: NotRequired[list[str]]
    """The row and column of the last slot that the lines wholly cover. Later ones are to come."""


class Fault(TypedDict):
    """A run of readings from a dead or stuck sensor. Its cells are missing in the dataset."""

    region: str
    kind: Literal["dead", "stuck"]
    value: float
    """What each slot read."""
    first: list[str]
    """The row and column of the run's first slot."""
    last: list[str]
    slots: int


class Carried(TypedDict, total=False):
    """What an extension must know of the lines before it, and the cells do not tell."""

    readings: dict[str, int]
    """By region, the number of readings that fill a slot, where that is several."""
    timetables: dict[str, list[tuple[int, int, int]]]
    """By region, slots that always have fewer: every how many slots, which one, and how many."""
    lanes: bool
    """Whether a region has several readings with one stamp."""
    unfinished: list[tuple[str, str, str, float, int]]
    """The region, row, column, sum and readings of each partly measured slot at the end."""
    whole_slots: bool
    """Where slots are weeks or months: whether a line holds a whole one."""
    open_spans: list[tuple[int, int]]
    open_days: list[tuple[str, int, float | None]]
    """The days that an unfinished last week or month has so far, and each region's values."""
    meters: dict[str, tuple[int, float]]
    """Each cumulative meter's last moment, in microseconds, and its reading then."""
    ids: dict[str, str]
    """The id that the file gave beside each region's name."""
    totals: list[str]
    """The regions that were left out for being exactly the sum of the others."""


class About(TypedDict, total=False):
    """`Dataset.about`. Data that was given as arrays has none of these."""

    version: int
    recipe: dict[str, Any]
    """The fields of `reading.recipe.Recipe` that were given, or settled in reading."""
    report: dict[str, Any]
    """What was read, kept, left out and inferred, with warnings."""
    names: Mapping[str, Mapping[str, str]]
    """Display names by axis ("region", "row" or "column") and label."""
    rollups: Mapping[str, Mapping[str, str]]
    """The larger label that each one in the file was added to, by axis."""
    calendar: Calendar
    """Only where a reader folded time. Ask a dataset's own `calendar`, which also reads labels."""
    faults: list[Fault]
    """The dead and stuck runs that were made missing, where there are any."""
    carried: Carried


class GraphAbout(TypedDict, total=False):
    """`Graph.about`. A graph that was given as pairs has none of these."""

    version: int
    report: dict[str, Any]
    """Components, isolated nodes, colours, and what was merged or left out."""
    geometry: dict[str, Any]
    """A GeoJSON FeatureCollection whose features' ids are node labels."""
    geographic: bool
    """Whether its coordinates are longitude and latitude."""
    crs: str | None
    """The projection that they are in otherwise, if the map's file stated one."""
    names: Mapping[str, str]
    """The display names that came with the map, by label."""
