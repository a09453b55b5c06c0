"""What the forms call the readers' fields, and which fields each kind of data has."""

from collections.abc import Mapping
from dataclasses import replace

from rnmf.core.schema import Schema
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.recipe import AXES, FileFields, Recipe
from rnmf_service.store.tables import Document
from rnmf_service.web.setup.fields import Wording
from rnmf_service.web.setup.messages import in_plain_words

SLOTS = {
    **{f"{minutes}min": f"{minutes} minutes" for minutes in (5, 10, 15, 30)},
    "1h": "1 hour",
    **{f"{hours}h": f"{hours} hours" for hours in (2, 3, 4, 6, 12)},
    "1d": "1 day",
    "1w": "1 week",
    "1mo": "1 month",
}
COMMON = {
    "absent": Wording(
        "A time with no line",
        "Exports often leave out the times at which nothing happened, and sensors those at which "
        "they were down.",
        choices={"zero": "Nothing happened (zero)", "missing": "It is unknown (missing)"},
    ),
    "aggregate": Wording(
        "Combine lines by",
        "Where several fall on the same place and time, or member and item.",
        choices={"sum": "Sum", "mean": "Mean", "max": "Largest (max)", "any": "Yes or no (any)"},
    ),
    "holidays": Wording("Public holidays", "A country or region, such as DE, GB-ENG or US-NY."),
    "events": Wording("Your own special days", "One a line, such as: 2024-11-03 Marathon"),
    "timezone": Wording("Time zone", "Such as America/New_York. It handles changes of the clock."),
    "start": Wording("First date"),
    "end": Wording("Last date"),
    "date_order": Wording(
        "Order of dates",
        "For dates such as 03/04/2024.",
        choices={
            "dmy": "Day, month, year (dmy)",
            "mdy": "Month, day, year (mdy)",
            "ymd": "Year, month, day (ymd)",
        },
    ),
    "stamps": Wording(
        "A time marks",
        "Whether 09:00 stands for the hour after it or the hour before.",
        choices={"start": "The start of its interval", "end": "The end of its interval"},
    ),
    "negative": Wording(
        "Negative numbers",
        "Such as returns and corrections.",
        choices={
            "refuse": "Stop and tell me",
            "net": "Subtract them (net)",
            "clip": "Count them as 0 (clip)",
            "drop": "Leave their lines out (drop)",
        },
    ),
    "overlap": Wording(
        "Lines that overlap earlier ones",
        "For a file that covers the same cells as an earlier one.",
        choices={
            "refuse": "Stop and tell me",
            "replace": "The newer ones replace them (replace)",
            "add": "Add them up (add)",
        },
    ),
    "cumulative": Wording("The numbers are a running total", "As on a turnstile or a meter."),
    "filter": Wording("Keep only lines where", "One test a line, such as: zone not in 264,265"),
    "missing_values": Wording("Marks for a missing value", "One a line, such as -1."),
    "missing_if": Wording("A value is missing where", "One test a line, such as: status != ok"),
    "ignore": Wording("Columns to pass over", "One a line, such as a total."),
    "include": Wording("Columns to read", "One a line. Leave it empty for all."),
    "partial": Wording(
        "Partly measured steps",
        "Such as an hour with three of its four readings.",
        "Treat as unknown (missing)",
        {"scale": "Scale them up (scale)", "keep": "Keep as they are (keep)"},
    ),
    "faults": Wording(
        "Dead or stuck sensors",
        "Which runs of zeros, or of one value, to treat as unknown.",
        choices={
            "auto": "Those beyond doubt",
            "missing": "All that are suspected (missing)",
            "keep": "None (keep)",
        },
    ),
    "day_start": Wording("A day starts at"),
    "window": Wording("Days to keep", "Keep only this many of the latest. Leave it empty for all."),
    "decimal": Wording(
        "Decimal mark", choices={".": "A point, as in 1,234.5", ",": "A comma, as in 1.234,5"}
    ),
    "encoding": Wording("Text encoding", "Such as utf-8, cp1252, shift_jis or utf-16."),
    "inside": Wording("Tables inside a zip file"),
}
PLACES = {
    "region": Wording("Where", "The zone, stop, store or sensor.", "No column"),
    "time": Wording("When", "Add a second column if date and hour stand apart.", "No column"),
    "value": Wording(
        "How many", "Not needed if each line is one trip or visit.", "Count the lines"
    ),
    "slot": Wording("Count in steps of", "Longer steps suit thin data.", "Not set", SLOTS),
    "period": Wording(
        "Look for patterns over",
        "For one count a day, choose a week.",
        choices={"day": "A day", "week": "A week", "year": "A year"},
    ),
    "layout": Wording(
        "The table has",
        "",
        choices={
            "long": "Places and times in lines",
            "wide": "Places or times across the top",
        },
    ),
    "region_key": Wording("Places' ids", "In the table of names.", "Its first column"),
    "region_name": Wording("Places' names", "In the table of names.", "No column"),
    "region_rollup": Wording("Add places up by", "Such as their borough.", "Keep them apart"),
}
SHOPPERS = {
    "row": Wording("Who", "The member or card. It is blank where none was shown.", "No column"),
    "column": Wording("What", "The item that was bought.", "No column"),
    "time": Wording("When", "With dates, offers follow what sells lately.", "No column"),
    "group": Wording("Group", "Known of every shopper, such as an age band or a store.", "None"),
    "value": Wording("How many", "Counting lines is safer than quantities.", "Count the lines"),
    "layout": Wording(
        "The table has",
        "",
        choices={
            "long": "A line for each purchase",
            "wide": "A column for each item",
            "baskets": "A line for each basket",
        },
    ),
    "split": Wording("Mark between listed items"),
    "min_row_total": Wording("Fewest purchases of a member", "Members with fewer are left out."),
    "min_column_total": Wording("Fewest purchases of an item", "Items with fewer are left out."),
    "column_key": Wording("Items' ids", "In the table of names.", "Its first column"),
    "column_name": Wording("Items' names", "In the table of names.", "No column"),
    "column_rollup": Wording("Add items up by", "Such as their category.", "Keep them apart"),
}
MEMBERS_GROUPS = {
    "groups_row": Wording("Members' ids", "In the table of groups.", "No column"),
    "groups_column": Wording("Members' group", "In the table of groups.", "No column"),
}
MAPS = {
    "id_property": Wording("Places' ids", "The map's column that holds the data's ids.", "Find it"),
    "name_property": Wording("Places' names", "Shown in the report.", "None"),
    "tolerance": Wording("Areas this close are neighbours", "In metres. Default: 5."),
    "neighbors": Wording("Neighbours of each point", "The nearest few. Default: 3."),
    "layout": Wording("A table holds"),
    "source": Wording("Column of a pair's first place"),
    "target": Wording("Column of a pair's second place"),
    "weight": Wording("Column of a pair's weight"),
    "encoding": COMMON["encoding"],
    "decimal": COMMON["decimal"],
}

OF_COLUMNS = ("region", "time", "row", "column", "value", "group", "slot_number", "meter")
USUAL = {
    "places": ("region", "time", "value", "slot", "period", "layout", "holidays", "timezone"),
    "shoppers": ("row", "column", "time", "group", "value", "layout"),
    "cells": (),
    "more": ("overlap",),
}
_WHEN_WIDE = dict.fromkeys(("region", "time", "column"), "In the headers") | {
    "value": "In the other columns"
}
_LOOKUPS = {f"{axis}_{part}" for axis in AXES for part in ("key", "name", "rollup")}
_OF_SHOPPERS = {"row", "column", "group", "split", "min_row_total", "min_column_total"}
_OF_PLACES = {
    *("region", "slot", "period", "slot_number", "first_slot", "holidays", "events", "partial"),
    *("faults", "cumulative", "meter", "window", "absent"),
}
_OF_MORE = {
    *("overlap", "window", "start", "end", "date_order", "time_format", "stamps", "negative"),
    *("rename", "events", "filter", "missing_values", "inside", *FileFields.model_fields),
}
_LEFT_OUT = {
    "places": _LOOKUPS | _OF_SHOPPERS,
    "shoppers": _LOOKUPS | _OF_PLACES,
    "cells": Recipe.model_fields.keys() - {"overlap", *FileFields.model_fields},
    "more": Recipe.model_fields.keys() - _OF_MORE,
}


def fields_of(subject: str) -> list[str]:
    """Give the fields that may matter to a kind of data, the usual ones first."""
    names = dict.fromkeys([*USUAL[subject], *COMMON, *Recipe.model_fields])
    return [name for name in names if name in Recipe.model_fields.keys() - _LEFT_OUT[subject]]


def wording_of(subject: str, name: str, wide: bool = False) -> Wording | None:
    found = {"places": PLACES, "shoppers": SHOPPERS}.get(subject, {}).get(name, COMMON.get(name))
    return replace(found, blank=_WHEN_WIDE.get(name, found.blank)) if found and wide else found


def _titles(schema: type[Schema], wordings: Mapping[str, Wording]) -> dict[str, str]:
    return {name: wordings.get(name, Wording.of(name)).title for name in schema.model_fields}


TITLES = {"data": _titles(Recipe, COMMON | PLACES | SHOPPERS), "map": _titles(GraphRecipe, MAPS)}


def warnings_about(report: Document, source: str) -> list[str]:
    """Give the warnings of a reading of "data" or of a "map", in the forms' words."""
    return [in_plain_words(each, TITLES[source]) for each in report.get("warnings", [])]
