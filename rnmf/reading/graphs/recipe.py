"""The fields that say how a file becomes a graph."""

from typing import Literal

from pydantic import Field

from rnmf.reading.recipe import FileFields

GRAPH_ROLES = ("extra_edges", "geometry")
"""The names of the further files that may come with a graph."""


class GraphRecipe(FileFields):
    """How an edge list, an adjacency matrix, polygons or points become a graph."""

    layout: Literal["edges", "adjacency", "points"] | None = None
    """What a table holds. Default: found from its header."""
    source: str | None = None
    """The column of an edge's one end. Default: source or from, or else the first."""
    target: str | None = None
    """The column of an edge's other end. Default: target or to, or else the second."""
    weight: str | None = None
    """The column of edge weights. Default: the one named weight."""
    weight_means: Literal["closeness", "distance"] | None = None
    """Distances are inverted. Default: distance if the column's name says so, such as km."""
    layer: str | None = None
    """The layer of a GeoPackage or TopoJSON file, or the shapefile in a zip, if it has several."""
    id_property: str | None = None
    """The property or column of a map that holds the node ids."""
    name_property: str | None = None
    """The property or column of a map that holds display names."""
    tolerance: float = Field(5.0, ge=0, le=100_000)
    """Polygons this close are neighbours: in metres, or in the units of a projected map."""
    neighbors: int = Field(3, ge=1, le=100)
    """Each point is joined to this many of the nearest."""
