"""The GAL and GWT files of GeoDa, PySAL and spdep.

Both start with the number of nodes, alone or as `0 count layer id`. GAL then has two lines for each
node: its id and number of neighbours, and those neighbours. GWT has a line `id id value` an edge.
"""

import re

from rnmf.core.errors import InputError
from rnmf.core.graph import EdgeList, as_edge
from rnmf.reading.files.sources import File
from rnmf.reading.graphs.edges import as_closeness, check_pair_count
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_JSON_BYTES, check_limit
from rnmf.reading.notes import Notes

_HEADER = re.compile(rb"\s*(?:0[ \t]+([0-9]{1,9})(?:[ \t]+\S[^\n]*)?|([0-9]{1,9}))[ \t]*\n")

_BYTES_PER_WORD = 200
Words = list[list[str]]


def read_spatial_weights(file: File, recipe: GraphRecipe, notes: Notes) -> EdgeList | None:
    """Give the edges of a text file, or None if it is of neither format."""
    edges = None
    with file.open() as stream:
        header = _HEADER.match(head := stream.read(1024))
        if header and file.size <= MAX_JSON_BYTES:
            text = (head[header.end() :] + stream.read()).decode()
            weight = sum(map(text.count, " \t")) + 3 * text.count("\n")
            check_limit(weight, file.allowance // _BYTES_PER_WORD, f"words in {file.name}")
            lines = [words for line in text.splitlines() if (words := line.split())]
            count = int(header[1] or header[2])
            # `0 4 1.5` is as much an edge as the lines below it.
            is_edge = len(header[0].split()) == 3
            edges = _from_gal(lines, count) or (
                None if is_edge else _from_gwt(lines, count, recipe, notes)
            )
    if not edges and file.name.lower().endswith((".gal", ".gwt")):
        raise InputError(
            f"{file.name} is not a whole GAL or GWT file: its lines do not agree with the "
            "numbers of nodes and of neighbours that it states",
            "file",
        )
    return edges


def _from_gal(lines: Words, count: int) -> EdgeList | None:
    nodes, edges, rest = [], [], iter(lines)
    for node, *size in rest:
        neighbors = [] if size == ["0"] else next(rest, [])
        if size != [str(len(neighbors))]:
            return None
        nodes.append(node)
        edges += [(node, other, 1.0) for other in neighbors]
    check_pair_count(edges)
    listed = EdgeList.of(edges, nodes)
    return listed if len(listed.nodes) == len(nodes) == count else None


def _from_gwt(lines: Words, count: int, recipe: GraphRecipe, notes: Notes) -> EdgeList | None:
    if any(len(words) != 3 for words in lines):
        return None
    check_pair_count(lines)
    listed = EdgeList.of(as_edge(words, "file") for words in lines)
    if len(listed.nodes) > count:
        return None
    if not recipe.weight_means and len(set(listed.weights.tolist())) > 1:
        notes.warn(
            "Larger values were taken as closer. If they are distances, as GeoDa writes them, "
            'give weight_means as "distance".'
        )
    return listed._replace(weights=as_closeness(listed.weights, "", recipe, notes))
