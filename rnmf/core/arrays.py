"""Names for the array types used throughout."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Arrays: TypeAlias = dict[str, NDArray[Any]]

Matrix: TypeAlias = Floats | sparse.csr_array
"""One region's cells, float32 or float64. NaN is a missing cell, in a sparse matrix too."""
