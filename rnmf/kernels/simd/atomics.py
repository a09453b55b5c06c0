"""Atomic counters, held in a contiguous int64 array and found by their flat index."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rnmf.kernels.compiling import instruction
from rnmf.kernels.simd.panels import WORD

YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def _counter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


@instruction
def increment(_: Any, counters: Any, index: Any) -> Any:
    """Add 1 to a counter, and give its earlier value."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = _counter(context, builder, signature, args)
        return builder.atomic_rmw("add", counter, WORD(1), "acq_rel")

    return types.int64(counters, types.int64), emit


@instruction
def read_count(_: Any, counters: Any, index: Any) -> Any:
    """Give a counter, and see what its last writer wrote before it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.int64), emit


@instruction
def swap_count(_: Any, counters: Any, index: Any, old: Any, new: Any) -> Any:
    """Set a counter to `new` if it is `old`, publishing this thread's writes. Say if it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = _counter(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(counter, *args[2:], "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.int64, types.int64, types.int64), emit


@instruction
def pause(_: Any) -> Any:
    """Let another thread have this core."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, YIELD), [])

    return types.void(), emit
