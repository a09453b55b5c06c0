"""Compiling the default method's kernels on two cores: the largest here, the rest in a child.

Numba compiles one function at a time in a process. The child leaves its work in Numba's cache.
"""

import gc
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import float32, float64, int32, int64, typeof
from numba.core import event

from rnmf.core.machine import usable_cores
from rnmf.kernels.cells import copy_cells, survey_cells, survey_entries
from rnmf.kernels.city import add_exactly, find_moments, refine_patterns
from rnmf.kernels.error_sums import dense_errors, listed_errors
from rnmf.kernels.layout import BLOCK, LINK, PLACE
from rnmf.kernels.regional import StepSettings, update_listed_regions, update_regions

_PANEL, _DOUBLES, _SUMS, _NUMBERS = float32[:, ::1], float64[:, ::1], float64[::1], int64[::1]
_TABLES = [typeof(np.zeros(0, kind)) for kind in (BLOCK, PLACE, LINK)]
_SETTINGS = typeof(StepSettings(0, 0, 0.0, 0, (0.0, 0.0), 0, (0, 0), (0, 0)))


def _given(kind: Any, dimensions: int) -> Any:
    return numba.types.Array(kind, dimensions, "C", readonly=True)


TURNS = _PANEL, int64[:, ::1], int64, _NUMBERS, _NUMBERS, *_TABLES, _SETTINGS, _DOUBLES
SMALLER_KERNELS: dict[Any, list[tuple[Any, ...]]] = {
    survey_cells: [(_SUMS, _given(kind, 2)) for kind in (float32, float64)],
    survey_entries: [(_SUMS, _given(int32, 1), _given(kind, 1)) for kind in (float32, float64)],
    copy_cells: [(_PANEL, _given(kind, 2), int64, int64, float64) for kind in (float32, float64)],
    find_moments: [(_PANEL, _PANEL)],
    add_exactly: [(_DOUBLES, _PANEL, float64)],
    refine_patterns: [(*[_PANEL] * 5, int64, float64)],
    dense_errors: [(*[_PANEL] * 3, float64, float64)],
    listed_errors: [(_PANEL, int64, _DOUBLES, _DOUBLES, float64)],
}


class _ChildStarter(event.Listener):  # type: ignore[misc]
    """Numba tells it of compiling only when the cache lacks a kernel."""

    def __init__(self, scope: ExitStack) -> None:
        self._scope, self._is_wanted = scope, usable_cores() > 1 and bool(sys.executable)

    def on_start(self, _: Any) -> None:
        if self._is_wanted:
            self._is_wanted = False
            # Whatever the child fails to do, this process does when it needs it.
            with suppress(OSError):
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                self._scope.enter_context(child)

    def on_end(self, _: Any) -> None:
        pass


@cache
def compile_regional_kernels(listed_only: bool) -> Any:
    """Give the kernel that takes the regions' turns."""
    largest: Any = update_listed_regions if listed_only else update_regions
    with ExitStack() as scope, event.install_listener("numba:compile", _ChildStarter(scope)):
        if gc.isenabled():  # Collecting would take a sixth of the time, and free little.
            gc.disable()
            scope.callback(gc.enable)
        largest.compile(TURNS)
    return largest


def compile_smaller_kernels() -> None:
    for kernel, signatures in SMALLER_KERNELS.items():
        for signature in signatures:
            kernel.compile(signature)


if __name__ == "__main__":
    gc.disable()
    compile_smaller_kernels()
