"""Numba types and operations that are written as LLVM instructions. They know nothing of NMF."""
