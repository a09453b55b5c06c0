"""How often pairs of items share a basket, and which pairs stand out."""

from typing import Any

from rnmf.kernels.compiling import kernel


@kernel
def add_pair_products(out: Any, by_column: Any, by_row: Any) -> None:
    """Add X'X to `out`. X is given in both compressed forms, each as starts, places and values."""
    column_starts, rows, column_values = by_column
    row_starts, columns, row_values = by_row
    for column in range(len(out)):
        sums = out[column]
        for entry in range(column_starts[column], column_starts[column + 1]):
            row, value = rows[entry], column_values[entry]
            for other in range(row_starts[row], row_starts[row + 1]):
                sums[columns[other]] += value * row_values[other]


@kernel
def keep_strongest_pairs(
    partners: Any, ties: Any, covariance: Any, scales: Any, margin: float, least: float
) -> None:
    """List each row's highest positive `(covariance - margin) scale scale' - least`, in order."""
    last = ties.shape[1] - 1
    for row in range(len(covariance)):
        for column in range(len(covariance)):
            tie = (covariance[row, column] - margin) * scales[row] * scales[column] - least
            if tie > ties[row, last] and column != row:
                at = last
                while at and tie > ties[row, at - 1]:
                    ties[row, at], partners[row, at] = ties[row, at - 1], partners[row, at - 1]
                    at -= 1
                ties[row, at], partners[row, at] = tie, column
