"""How kernels are compiled and cached."""

import hashlib
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from rnmf.core.errors import RnmfError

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
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS, **options)(function)
    except RuntimeError as error:
        message = "there is no writable folder for compiled code; set NUMBA_CACHE_DIR to one"
        raise RnmfError(message) from error
    kept = compiled._cache
    kept._cache_file = _KeyedFiles(kept.cache_path, kept._impl.filename_base, None)
    return cast(Function, compiled)


class _KeyedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Names each version of a kernel after its signature and CPU.

    Numba numbers them, so two processes that compile at once could swap each other's.
    """

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk only costs the next process its time.
            self._save_data(self._name_after(key), data)

    def load(self, key: Any) -> Any:
        try:
            return self._load_data(self._name_after(key))
        except (OSError, EOFError, UnpicklingError):  # A power cut can leave a file short.
            return None

    def _name_after(self, key: Any) -> str:
        digest = hashlib.blake2s(repr((self._version, key)).encode(), digest_size=8).digest()
        return str(self._data_name(int.from_bytes(digest)))


class _UnbuiltLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM code, left for the kernel that links it to optimize and assemble.

    Numba would do both for each function along with all that it calls, and so many times over.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


@cache
def _announce_compiling() -> None:
    logging.getLogger("rnmf").warning(
        "Compiling for this CPU. It takes some seconds, and is kept for later runs."
    )


class _InnerCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        _announce_compiling()
        super().__init__(typing, target, _UnbuiltLibrary(target.codegen(), "inner"), *others)


def inner(function: Function, **options: Any) -> Function:
    """Compile a function that only other compiled functions call."""
    options |= {"no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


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
