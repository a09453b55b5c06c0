"""A product of two factors at the stored cells of a sparse matrix."""

from typing import Any

from rnmf.kernels.compiling import kernel


@kernel
def multiply_at_entries(out: Any, starts: Any, columns: Any, left: Any, right: Any) -> None:
    """Add `left @ right.T` to `out`, at the cells of a matrix in compressed rows."""
    for row in range(len(left)):
        for entry in range(starts[row], starts[row + 1]):
            total, column = out[entry], columns[entry]
            for k in range(left.shape[1]):
                total += left[row, k] * right[column, k]
            out[entry] = total
