"""Compiled float32 arithmetic.

A block Y has N rows and M columns, and its fit at rank K is `left.T @ right`. Factors are
component-major: `left` is K x N and `right` is K x M, each row padded with zeros to a multiple of
`PADDING`. Kernels allocate nothing and hold no lock, so any number of threads can run them, and
none sums in an order that depends on the thread that runs it.

From the top down: `regional`, `classic` and `passes` are what the engine calls in an iteration.
They are built from `gradients`, `losses` and `steps`, and those from `algebra` for dense cells
and `listed` for sparse ones.
"""

from rnmf.core.machine import require_package

require_package("numba", "Fitting or projecting in this process")
