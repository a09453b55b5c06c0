"""From edge lists, adjacency matrices, polygons and points to a graph."""
