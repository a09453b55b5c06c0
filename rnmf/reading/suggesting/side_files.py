"""How a map, a table of names or a table of members' groups joins the data."""

from typing import Any, NamedTuple

import polars as pl

from rnmf.core.labels import Labels
from rnmf.core.spelling import spell_like
from rnmf.reading.files.headers import folded
from rnmf.reading.files.tables import as_table, parsing
from rnmf.reading.graphs.reader import read_features
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.recipe import FileFields
from rnmf.reading.suggesting import hints
from rnmf.reading.suggesting.glance import first_content
from rnmf.reading.suggesting.profiles import Profile, profile
from rnmf.reading.suggesting.roles import MOST_GROUPS

SAMPLED_LABELS = 500
MOST_KEYS = 3


class MapSuggestion(NamedTuple):
    properties: list[str]
    fields: dict[str, str]


def suggest_map(source: Any, regions: Labels, **fields: Any) -> MapSuggestion:
    """Find the property that holds most of the regions, and one that names them."""
    features = read_features(source, GraphRecipe.parse(fields))
    properties = {
        name: pl.Series(values, dtype=pl.String)
        for name, values in (features.properties if features else {}).items()
    }

    def as_id(name: str) -> tuple[float, bool, bool]:
        # Where none matches, one that could be an id lets the map be shown, with its mismatch.
        values = properties[name]
        is_key = values.drop_nulls().n_unique() == len(values)
        # Row numbers may cover numbered regions by chance.
        return _matched(regions, values), is_key, folded(name) not in ("id", "fid", "objectid")

    ids = max(properties, key=as_id, default=None)
    found = {"id_property": ids} if ids and any(as_id(ids)[:2]) else {}
    worded = [
        name
        for name, values in properties.items()
        if name != ids and values.str.contains(r"^\D*\p{L}{3}").sum() > len(values) / 2
        if values.n_unique() > len(values) / 2
    ]
    if worded:
        found["name_property"] = max(worded, key=lambda name: "name" in name.casefold())
    return MapSuggestion(list(properties), found)


def suggest_lookup(source: Any, data: Any, title: str, **fields: Any) -> tuple[str, str] | None:
    """Give a table's column that holds the labels of the data's column, and one that names them."""
    key, others = _join(source, data, title, fields, least=0.5)
    names = [each for each in others if each.holds == "text"]
    best = max(names, key=lambda each: (each.named(hints.NAME), each.variety), default=None)
    return (key, best.title) if best else None


def suggest_groups(source: Any, data: Any, title: str, **fields: Any) -> tuple[str, str] | None:
    """Give a table's column that holds the data's members, and one that puts them in groups."""
    key, others = _join(source, data, title, fields, least=0.1)
    groups = [each for each in others if 1 < each.distinct <= MOST_GROUPS]
    best = max(groups, key=lambda each: (each.named(hints.GROUP), -each.blank_share), default=None)
    # Numbered members are also among numbered items, so their headers must agree too.
    return (key, best.title) if best and (folded(key) == folded(title)) else None


def _join(
    source: Any, data: Any, title: str, fields: dict[str, Any], least: float
) -> tuple[str, list[Profile]]:
    """Give a table's key and its other columns, or none if it has under `least` of the labels."""
    described = FileFields.parse(fields)
    with first_content(data, described) as content:
        values = (each.values for each in profile(as_table(content, "file")) if each.title == title)
        labels = tuple(next(values, pl.Series()).head(SAMPLED_LABELS))
    with first_content(source, FileFields(encoding=described.encoding)) as content:
        table = as_table(content, "file")
        columns = profile(table)
        keys = [each.title for each in columns if each.distinct > len(each.cells) / 2][:MOST_KEYS]
        with parsing(table.name):
            whole = table.frame.select(table.find(key, "file") for key in keys).collect()
    shares = {key: _matched(labels, cells) for key, cells in zip(keys, whole, strict=True)}
    key = max(shares, key=shares.__getitem__, default="")
    return key, [each for each in columns if each.title != key and shares.get(key, 0) >= least]


def _matched(labels: Labels, values: pl.Series) -> float:
    known = tuple(values.drop_nulls().cast(pl.String).unique())
    return len(set(spell_like(labels, known)) & set(known)) / max(1, len(labels))
