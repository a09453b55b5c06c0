"""Matrix views over memory that Python owns. They cost a few instructions and no compile time."""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from rnmf.kernels.compiling import instruction

Panel: TypeAlias = Any
"""A float32 matrix inside a kernel. Its rows may be any distance apart."""

PANEL = types.Array(types.float32, 2, "A")
PADDING = 16
WORD = ir.IntType(64)
FLOAT_BYTES = 4


def padded(length: Any) -> Any:
    return -(-length // PADDING) * PADDING


class Grid:
    """The address, shape and strides of a 2-D array, for code that emits instructions."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self._builder = builder
        self.data = array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.strides = cgutils.unpack_tuple(builder, array.strides)

    def pointer(self, row: Any, column: Any, to: Any, strided: bool = False) -> Any:
        """Point at a cell. Cells in a row are taken to be adjacent unless `strided`."""
        build = self._builder
        step = self.strides[1] if strided else WORD(FLOAT_BYTES)
        offset = build.add(build.mul(row, self.strides[0]), build.mul(column, step))
        start = build.bitcast(self.data, ir.IntType(8).as_pointer())
        return build.bitcast(build.gep(start, [offset]), to.as_pointer())


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: Any, strides: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    populate_array(array, data, shape, strides, WORD(FLOAT_BYTES), meminfo=None)
    return array._getvalue()


@instruction
def panel_at(_: Any, address: Any, rows: Any, width: Any) -> Any:
    """The contiguous rows x width matrix at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.inttoptr(args[0], ir.FloatType().as_pointer())
        strides = [builder.mul(args[2], WORD(FLOAT_BYTES)), WORD(FLOAT_BYTES)]
        return _array(context, builder, PANEL, data, list(args[1:]), strides)

    return PANEL(types.int64, types.int64, types.int64), emit


@instruction
def indices_at(_: Any, address: Any, count: Any) -> Any:
    """The uint32 array at an address."""
    kind = types.Array(types.uint32, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.inttoptr(args[0], ir.IntType(32).as_pointer())
        return _array(context, builder, kind, data, [args[1]], [WORD(4)])

    return kind(types.int64, types.int64), emit


@instruction
def window(_: Any, array: Any, row: Any, rows: Any, column: Any, columns: Any) -> Any:
    """`array[row:row + rows, column:column + columns]`, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        grid = Grid(context, builder, array, args[0])
        data = grid.pointer(args[1], args[3], ir.FloatType(), strided=True)
        return _array(context, builder, PANEL, data, [args[2], args[4]], grid.strides)

    return PANEL(array, *[types.int64] * 4), emit


@instruction
def transposed_view(_: Any, array: Any) -> Any:
    """`array.T`. It can be indexed, or give coefficients, but not be read as vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        grid = Grid(context, builder, array, args[0])
        return _array(context, builder, PANEL, grid.data, grid.shape[::-1], grid.strides[::-1])

    return PANEL(array), emit


@instruction
def scratch_panel(_: Any, scratch: Any, slot: Any, rows: Any, width: Any) -> Any:
    """A contiguous rows x width matrix in one row of a thread's scratch space."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = Grid(context, builder, scratch, args[0]).pointer(args[1], WORD(0), ir.FloatType())
        strides = [builder.mul(args[3], WORD(FLOAT_BYTES)), WORD(FLOAT_BYTES)]
        return _array(context, builder, PANEL, data, list(args[2:]), strides)

    return PANEL(scratch, *[types.int64] * 3), emit
