"""Tables of edges: lists of pairs, and adjacency matrices."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rnmf.core.errors import InputError
from rnmf.core.labels import as_labels, examples, numbered
from rnmf.reading.files.headers import folded
from rnmf.reading.files.tables import Table
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_EDGES, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.labels import encode, respelled
from rnmf.reading.values.lines import Column, Lines
from rnmf.reading.values.numbers import read_numbers

SOURCES = ("source", "from", "src", "origin")
TARGETS = ("target", "to", "dst", "destination")

Listing = tuple[list[Sequence[Any]], list[str]]
"""Edges as pairs or weighted triples, and nodes."""

_NUMBER = re.compile(r"[+-]?[0-9.,]+(e[+-]?[0-9]+)?")
_HEADER_WORD = re.compile(r"\b(from|to|source|target|neighbou?r|adjacent)|id\b")


def read_edges(table: Table, recipe: GraphRecipe, notes: Notes) -> tuple[str, Listing]:
    """Give the table's layout and what it lists."""
    source, target = (
        table.find(title, field) if title else table.first_of(*usual)
        for title, field, usual in (
            (recipe.source, "source", SOURCES),
            (recipe.target, "target", TARGETS),
        )
    )
    if source and target and recipe.layout != "adjacency":
        return "edges", _from_list(table, [source, target], recipe, notes)
    lines = Lines(table, table.titles, Notes(), may_be_empty=True)
    lines.drop_non_data(list(table.titles)[:2])
    keys = [key for key, title in table.titles.items() if title or lines.frame[key].count()]
    if recipe.layout != "edges" and (matrix := _as_matrix(lines, keys, recipe)):
        notes.lines_read += len(lines)
        return "adjacency", matrix
    if recipe.layout == "adjacency" or (len(keys) > 3 and not table.titles[keys[0]]):
        message = "an adjacency matrix needs the same labels across the top and down the side"
        raise InputError(f"{message}; for an edge list, give source and target", "layout")
    rest = [key for key in keys if table.titles[key] and key not in (source, target)]
    rest = [key for key in rest if folded(table.titles[key]) != "weight"]
    if len(rest) < (not source) + (not target):
        raise InputError(f"{table.name} needs two columns, source and target", "file")
    ends = [source or rest.pop(0), target or rest.pop(0)]
    headless = recipe.header_line == 0
    if table.lines_above and not (source or target or recipe.header_line):
        headless = _header_is_an_edge(lines, ends)
        table = _with_header_as_line(table) if headless else table
    if headless and rest and not recipe.weight:
        recipe = recipe.model_copy(update={"weight": table.titles[rest[0]]})
    if len(rest) > 1 and not recipe.weight and not table.has("weight"):
        found = examples(list(table.titles.values()), 30)
        raise InputError(f"give source and target among the columns {found}", "source")
    notes.inferred |= {"source": table.titles[ends[0]], "target": table.titles[ends[1]]}
    return "edges", _from_list(table, ends, recipe, notes)


def _header_is_an_edge(lines: Lines, ends: Sequence[str]) -> bool:
    first, second = (lines.table.titles[key] for key in ends)
    nodes = {label for key in ends for label in encode(lines[key].cells).labels}
    if {first, second} & nodes or (_NUMBER.fullmatch(first) and _NUMBER.fullmatch(second)):
        return True
    a, b = folded(first), folded(second)
    paired = (a, b) in {("u", "v"), ("i", "j")} or (a[:-1] == b[:-1] and a[-1] + b[-1] in "ab 12")
    like_nodes = any(len(node) == len(first) and node[:-1] == first[:-1] for node in nodes)
    if all(map(_NUMBER.fullmatch, nodes)) or _HEADER_WORD.search(b) or (paired and not like_nodes):
        return False
    raise InputError(
        f"{first!r} and {second!r} may be a header or an edge. Give them as source and target, "
        "or give header_line as 0 if there is no header",
        "header_line",
    )


def _with_header_as_line(table: Table) -> Table:
    first = pl.LazyFrame({key: [title] for key, title in table.titles.items()})
    text = table.frame.with_columns(pl.all().cast(pl.String).str.replace(r"\.0$", ""))
    frame = pl.concat([first, table.frame if table.separator else text], how="diagonal")
    titles = {key: str(at + 1) for at, key in enumerate(table.titles)}
    return replace(table, titles=titles, frame=frame, lines_above=table.lines_above - 1)


def _weights(column: Column, recipe: GraphRecipe) -> pl.Series:
    weights = read_numbers(column, recipe.decimal, field="weight")
    column.refuse(weights < 0, "weights are negative", "Larger must mean closer", "weight")
    return weights


def _from_list(table: Table, ends: list[str], recipe: GraphRecipe, notes: Notes) -> Listing:
    weight = table.find(recipe.weight, "weight") if recipe.weight else table.first_of("weight", "w")
    lines = Lines(table, [*ends, *filter(None, [weight])], notes, may_be_empty=True)
    lines.drop_non_data(ends)
    check_limit(len(lines), 2 * MAX_EDGES, "edges")
    written = [label for key in ends for label in encode(lines[key].cells).per_line()]
    spelled = respelled(encode(pl.Series(written, dtype=pl.String)), notes).per_line()
    sources, targets = spelled[: len(lines)], spelled[len(lines) :]
    weights = [1.0] * len(lines)
    if weight:
        numbers = _weights(lines[weight], recipe)
        whole = lines.frame[ends[0]].is_not_null() & lines.frame[ends[1]].is_not_null()
        lines[weight].refuse(numbers.is_null() & whole, "edges lack a weight", "Add it", "weight")
        weights = numbers.to_list()
    elif others := [title for key, title in table.titles.items() if title and key not in ends]:
        notes.warn(f"Edges are unweighted. To use {examples(others)}, give it as weight.")
    edges = list(zip(sources, targets, weights, strict=True))
    nodes = [node for edge in edges for node in edge[:2] if node is not None]
    if lone := [a or b for a, b, _ in edges if (a is None) != (b is None)]:
        notes.warn(
            f"Lines with one end only were taken as nodes: {examples(list(map(str, lone)))}."
        )
    return [edge for edge in edges if None not in edge], nodes


def _as_matrix(lines: Lines, keys: list[str], recipe: GraphRecipe) -> Listing | None:
    titles = [lines.table.titles[key] for key in keys]
    side = encode(lines[keys[0]].cells).per_line()
    # Three columns are usually weighted edges, which do not end on a diagonal of zeros.
    hollow = len(keys) == 3 and len(side) > 1
    hollow = hollow and {lines.frame[keys[at]][at] for at in (-2, -1)} <= {"0", "0.0", 0}
    unlabelled = recipe.layout == "adjacency" or len(keys) > 3 or hollow
    # The side's spelling is kept, since headers are often given another case.
    spelled = {label.casefold(): label for label in side if label} | {one: one for one in side}
    top = [spelled.get(title, spelled.get(title.casefold())) for title in titles[1:]]
    if len(side) == len(top) > 1 and set(side) == set(top) - {None} and _is_corner(titles):
        keys, nodes, rows = keys[1:], as_labels(top, "nodes"), side
    elif unlabelled and len(side) == len(keys):
        nodes = numbered(len(keys)) if recipe.header_line == 0 else as_labels(titles, "nodes")
        rows = list(nodes)
    elif unlabelled and len(side) == len(keys) - 1 and all(map(_NUMBER.fullmatch, titles)):
        lines = Lines(_with_header_as_line(lines.table), keys, Notes())
        nodes = numbered(len(keys))
        rows = list(nodes)
    else:
        return None
    weights = _weights(lines.stacked(keys), recipe).fill_null(0).to_numpy()
    square = weights.reshape(len(keys), -1)
    check_limit(int(np.count_nonzero(square)), 2 * MAX_EDGES, "edges")
    return [(rows[b], nodes[a], square[a, b]) for a, b in np.argwhere(square)], list(nodes)


def _is_corner(titles: Sequence[str]) -> bool:
    """Whether the first header cell is no node, as it is in a short edge list with no header."""
    return titles[0] not in titles[1:] and not _NUMBER.fullmatch(titles[0])
