"""Tables of edges: lists of pairs, and adjacency matrices."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rnmf.core.arrays import Floats
from rnmf.core.errors import InputError
from rnmf.core.graph import EdgeList
from rnmf.core.labels import Labels, as_labels, examples, numbered
from rnmf.core.positions import locate
from rnmf.reading.files.headers import folded, words
from rnmf.reading.files.tables import Table
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_EDGES, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.labels import BLANK, Axis, encode, respelled, without_markers
from rnmf.reading.values.lines import TOTAL, Column, Lines, is_total
from rnmf.reading.values.numbers import read_numbers

SOURCES = ("source", "from", "src", "origin")
TARGETS = ("target", "to", "dst", "destination")

_NUMBER = re.compile(r"[+-]?[0-9.,]+(e[+-]?[0-9]+)?")
_HEADER_WORD = re.compile(r"\b(from|to|source|target|neighbou?r|adjacent)|id\b")
_PAIR_WORD = re.compile(
    r"\b(from|to|end|next|parent|other|nbr?|adj)(\b|node|id|zone|stop|[0-9])"
    r"|source|target|neighbou?r|adjacent|origin|dest|start|touch|border"
)
_DISTANCE = re.compile(
    r"distance|length|duration|travel.?time"
    r"|(?<![a-z])(dist|cost|km|m|mi|miles?|met(er|re)s?|minutes?|mins?|seconds?|secs?|time)(?![a-z])"
)
_DISTANCES = "a matrix of distances"
_CLOSENESS = re.compile(r"inv|per|border|shared|bound|overlap|weight|1/")


def read_edges(
    table: Table, recipe: GraphRecipe, notes: Notes, extra: bool
) -> tuple[str, EdgeList]:
    """Give the table's layout and what it lists. `extra` edges need not share any node."""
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
        title = _DISTANCES if _holds_distances(matrix) else ""
        weights = as_closeness(matrix.weights, title, recipe, notes)
        return "adjacency", matrix._replace(weights=weights)
    if recipe.layout == "adjacency" or (len(keys) > 3 and not table.titles[keys[0]]):
        message = "an adjacency matrix needs the same labels across the top and down the side"
        raise InputError(f"{message}; for an edge list, give source and target", "layout")
    rest = [key for key in keys if table.titles[key] and key not in (source, target)]
    rest = [key for key in rest if folded(table.titles[key]) != "weight"]
    if len(rest) < (not source) + (not target):
        raise InputError(f"{table.name} needs two columns, source and target", "file")
    ends = [source or rest.pop(0), target or rest.pop(0)]
    headless = recipe.header_line == 0
    if not (source or target or recipe.layout or extra):
        _check_both_hold_nodes(lines, ends)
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


def _check_both_hold_nodes(lines: Lines, ends: Sequence[str]) -> None:
    """Refuse ids beside their counts or names. In edges, both columns draw on the same nodes."""
    first, second = (lines.table.titles[key] for key in ends)
    left, right = (set(encode(lines[key].cells).labels) for key in ends)
    if _name_a_pair(first, second):
        return
    numeric, apart = all(map(_NUMBER.fullmatch, right)), not left & right
    listing = len(left) == len(lines) > 2  # Each id once, as in a table of places.
    if _NUMBER.fullmatch(second):  # With no header, a few whole numbers may be ids.
        unlike = "." in "".join(right) or not any(map(_NUMBER.fullmatch, left))
        suspect = numeric and apart and (unlike or listing)
    elif 2 * len(left & right) >= max(len(left), len(right)):
        chain = len(right) == len(lines) and len(right - left) == 1
        suspect = numeric and listing and not chain
    else:
        suspect = numeric or (apart and listing)
    if suspect and right:
        raise InputError(
            f"{lines.table.name} seems to be no list of edges: {second!r} holds "
            f"{examples(sorted(right - left or right), 3)}, which seem to be no nodes like those "
            f"of {first!r}. "
            "If both columns do hold nodes, give them as source and target",
            "target",
        )


def _name_a_pair(first: str, second: str) -> bool:
    """Whether two headers are like zone_a and zone_b, or like zone and neighbour."""
    a, b = words(first), words(second)
    twins = a.rstrip("_ .ab12xyij") == b.rstrip("_ .ab12xyij") and not _NUMBER.fullmatch(a)
    twins |= len(a) > 8 and a[-8:] == b[-8:]  # As in PULocationID and DOLocationID.
    return twins or (a, b) == ("u", "v") or _PAIR_WORD.search(b) is not None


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


def as_closeness(weights: Floats, title: str, recipe: GraphRecipe, notes: Notes) -> Floats:
    """Give weights in which larger means closer. `title` is the name of their column."""
    named_so = _DISTANCE.search(words(title)) and not _CLOSENESS.search(words(title))
    if (recipe.weight_means or ("distance" if named_so else "closeness")) == "closeness":
        return weights
    if not recipe.weight_means:
        notes.inferred["weight_means"] = "distance"
        subject = "Each cell" if title == _DISTANCES else repr(title)
        notes.warn(
            f"{subject} looks like a distance, so smaller values were taken as closer. "
            'If larger means closer, give weight_means as "closeness".'
        )
    positive = weights[weights > 0]
    if not len(positive):
        return np.ones_like(weights)
    return np.asarray(np.median(positive) / np.maximum(weights, positive.min()))


def _weights(column: Column, recipe: GraphRecipe) -> pl.Series:
    weights = read_numbers(column, recipe.decimal, field="weight")
    column.refuse(weights < 0, "weights are negative", "Larger must mean closer", "weight")
    return weights


def _from_list(table: Table, ends: list[str], recipe: GraphRecipe, notes: Notes) -> EdgeList:
    weight = table.find(recipe.weight, "weight") if recipe.weight else table.first_of("weight", "w")
    lines = Lines(table, [*ends, *filter(None, [weight])], notes, may_be_empty=True)
    lines.drop_non_data(ends)
    _check_edge_count(lines, ends)
    for key in ends:
        if lines.frame[key].dtype == pl.String:
            lines.leave_out(lines.frame[key].str.contains(f"(?i)^{TOTAL}$"), "being a total", key)
    codes, nodes = respelled(without_markers(_read_ends(lines, ends), (), (), notes), notes)
    _refuse_lists(nodes, table.name)
    pairs = codes.reshape(-1, 2).astype(np.int64)
    whole = (pairs != BLANK).all(axis=1)
    weights: Floats = np.ones(whole.sum())
    if weight:
        numbers = _weights(lines[weight], recipe)
        lacking = numbers.is_null() & pl.Series(whole)
        lines[weight].refuse(lacking, "edges lack a weight", "Add it", "weight")
        weights = numbers.to_numpy().astype(np.float64)[whole]
        # In ArcGIS's table of polygon neighbours, LENGTH is that of the shared border.
        title = "" if table.has("node count") else table.titles[weight]
        weights = as_closeness(weights, title, recipe, notes)
    elif others := [title for key, title in table.titles.items() if title and key not in ends]:
        notes.warn(f"Edges are unweighted. To use {examples(others)}, give it as weight.")
    if lone := [nodes[code] for code in pairs[~whole].max(axis=1) if code != BLANK]:
        notes.warn(f"Lines with one end only were taken as nodes: {examples(lone)}.")
    return EdgeList(nodes, pairs[whole], weights)


def _refuse_lists(nodes: Labels, name: str) -> None:
    """Refuse a cell such as "B, C" beside the nodes B and C, which would become a node itself."""
    known = set(nodes)
    for node in nodes[:2000]:
        parts = re.split(r"['\"]?\s*[,;|]\s*['\"]?", node.strip("[]{}'\""))
        if len(parts) > 1 and known.issuperset(parts):
            message = f"{name} lists several neighbours in one cell, as in {node[:60]!r}"
            raise InputError(f"{message}. Give each edge a line of its own", "target")


def _check_edge_count(lines: Lines, ends: Sequence[str]) -> None:
    """Count distinct pairs before any label is handled in Python, which is what takes time."""
    check_limit(len(lines), 2 * MAX_EDGES, "edges")
    if len(lines) > MAX_EDGES:
        a, b = (lines.frame[key].cast(pl.String).hash().to_numpy() for key in ends)
        check_limit(pl.Series((a + b)[a != b]).n_unique(), MAX_EDGES, "edges")


def check_pair_count(pairs: Sequence[Sequence[object]]) -> None:
    """The same for edges that are Python's objects already."""
    check_limit(len(pairs), 2 * MAX_EDGES, "edges", "edges")
    if len(pairs) > MAX_EDGES:
        keys = (hash(str(pair[0])) ^ hash(str(pair[1])) for pair in pairs if pair[0] != pair[1])
        check_limit(pl.Series(np.fromiter(keys, np.int64)).n_unique(), MAX_EDGES, "edges", "edges")


def _read_ends(lines: Lines, ends: Sequence[str]) -> Axis:
    """Give both ends of each line in turn, with the nodes in order of first appearance."""
    sides = (encode(lines[key].cells) for key in ends)
    text = [pl.Series([*labels, None], dtype=pl.String).gather(codes) for codes, labels in sides]
    in_turn = np.arange(2 * len(lines)).reshape(2, -1).T.ravel()
    return encode(pl.concat(text).gather(in_turn))


def _as_matrix(lines: Lines, keys: list[str], recipe: GraphRecipe) -> EdgeList | None:
    if not lines.table.titles[keys[-1]] and lines.table.titles[keys[0]]:
        keys = [keys[-1], *keys[:-1]]
    if len(keys) > 3 and len(lines):  # Labels and totals may stand anywhere.
        first = lines.frame.select(pl.col(keys).first().cast(pl.String)).row(0)
        worded = [key for key, cell in zip(keys, first, strict=True) if cell and cell[0].isalpha()]
        keys = [*worded, *(key for key in keys if key not in worded)] if len(worded) == 1 else keys
        totals = lines.frame[keys[0]].cast(pl.String).str.contains(f"(?i)^{TOTAL}$")
        lines.leave_out(totals, "being a total", keys[0])
        keys = [keys[0], *(key for key in keys[1:] if not is_total(lines.table.titles[key]))]
    side = encode(lines[keys[0]].cells).per_line()
    titles = [lines.table.titles[key] for key in keys]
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
    across, down = np.nonzero(square)
    ends = np.column_stack([locate(map(str, rows), nodes)[down], across])
    return EdgeList(nodes, ends, square[across, down].astype(np.float64))


def _holds_distances(matrix: EdgeList) -> bool:
    """Whether all pairs have a value, none is shorter by a detour, and they vary widely."""
    size, weights = len(matrix.nodes), matrix.weights
    if size < 3 or len(weights) != size * (size - 1) or weights.max() < 10:
        return False
    if weights.max() < (3 if size > 3 else 10) * weights.min():
        return False
    square = np.zeros((size, size))
    square[*matrix.ends.T] = weights
    detours = (square[:, [via]] + square[via] for via in range(min(size, 20)))
    return not square.trace() and all((square <= 1.05 * detour).all() for detour in detours)


def _is_corner(titles: Sequence[str]) -> bool:
    """Whether the first header cell is no node, as it is in a short edge list with no header."""
    return titles[0] not in titles[1:] and not _NUMBER.fullmatch(titles[0])
