"""Where each region's factors and neighbours are, on a worker that holds a share of the graph.

A worker keeps a place for each of its own regions, then for each of their other neighbours. A
place's state is one run of floats: its basis, its weights, then its scales.
"""

from typing import Any, TypeAlias

import numpy as np

from rnmf.kernels.blocks import ROWS, padded_length
from rnmf.kernels.compiling import inner
from rnmf.kernels.views import FLOAT_BYTES, Panel, panel_at

Records: TypeAlias = Any
"""An array of `PLACE`, `LINK` or `BLOCK` records."""

PLACE = np.dtype(
    [
        ("offset", np.int64),  # of its state, in floats
        ("rank", np.int64),
        ("height", np.int64),  # rows and columns, padded
        ("width", np.int64),
        ("color", np.int64),
        ("first_link", np.int64),
        ("end_link", np.int64),
        ("degree", np.float64),  # the sum of its edges' weights
        ("weight", np.float64),  # of its loss in the objective
    ]
)
LINK = np.dtype([("place", np.int64), ("weight", np.float64)])


@inner
def factor_of(state: int, place: Any, side: int) -> Panel:
    """The basis or the weights of a place, within the state at an address."""
    start = place.offset + (0 if side == ROWS else place.rank * place.height)
    length = place.height if side == ROWS else place.width
    return panel_at(state + FLOAT_BYTES * start, place.rank, length)


@inner
def scales_of(state: int, place: Any) -> Panel:
    start = place.offset + place.rank * (place.height + place.width)
    return panel_at(state + FLOAT_BYTES * start, 1, padded_length(place.rank))
