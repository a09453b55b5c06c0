"""Atomic counters, by which threads share a list of tasks with no lock.

Threads draw tasks in order, and a task only ever waits for earlier ones. Those are already
running, so a thread that starts late or never holds nobody up.
"""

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
    """Add 1 to a counter, publishing this thread's writes, and give its earlier value."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = _counter(context, builder, signature, args)
        return builder.atomic_rmw("add", counter, WORD(1), "acq_rel")

    return types.int64(counters, types.int64), emit


@instruction
def await_count(_: Any, counters: Any, index: Any, least: Any) -> Any:
    """Wait until a counter reaches `least`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        counter = _counter(context, builder, signature, args)
        check, wait, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(check)
        builder.position_at_end(check)
        count = builder.load_atomic(counter, "acquire", 8)
        builder.cbranch(builder.icmp_signed("<", count, args[2]), wait, end)
        builder.position_at_end(wait)
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, YIELD), [])
        builder.branch(check)
        builder.position_at_end(end)

    return types.void(counters, types.int64, types.int64), emit
