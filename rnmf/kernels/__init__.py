"""Compiled float32 arithmetic.

Factors are component-major: a basis is rank x rows and weights are rank x columns, each row padded
with zeros to a multiple of `PADDING`. Kernels allocate nothing and hold no lock, so any number of
threads can run them, and none sums in an order that depends on the thread that runs it.
"""
