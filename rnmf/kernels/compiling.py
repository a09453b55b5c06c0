"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Constant = TypeVar("Constant", int, bool)

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def hash_sources(folder: Path) -> int:
    """Give a checksum of every Python file in a folder and its subfolders."""
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(folder.rglob("*.py")))))


_SOURCES = hash_sources(Path(__file__).parent)


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls."""
    # Numba's cache notices changes to a function's own file only, not to those that it calls.
    function.__qualname__ += f"_{_SOURCES:08x}"
    return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS, **options)(function))


def reordering_kernel(function: Function) -> Function:
    """The same, letting LLVM reorder sums so that it can vectorize plain loops."""
    return kernel(function, fastmath={"reassoc", "contract", "nnan", "nsz"})


def inner(function: Function, **options: Any) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function))


def reordering_inner(function: Function) -> Function:
    """The same, with sums reordered and no references counted. It cannot return an array."""
    return inner(function, fastmath={"reassoc", "contract"}, _nrt=False)


def opaque(constant: Constant) -> Constant:
    """Hide a constant's value, or Numba compiles a copy of each function that it is passed to."""
    return cast(Constant, np.array(constant)[()])


NO, YES, FIRST = opaque(False), opaque(True), opaque(0)


def instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation that is written straight into its caller as LLVM instructions.

    `define` takes a typing context and the argument types, and gives a signature and an emitter.
    """
    return cast(Callable[..., Any], intrinsic(define))
