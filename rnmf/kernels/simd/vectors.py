"""One SIMD register of float32 as a Numba type, with arithmetic.

Rows here are often only a few registers long, where LLVM's own vectorizer falls back to scalars.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from rnmf.kernels.compiling import instruction
from rnmf.kernels.simd.panels import Grid

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8

Vector: TypeAlias = Any
INT = ir.IntType(32)
REGISTER = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(INT, LANES)
ZEROS = REGISTER([0.0] * LANES)
FUSABLE = ("contract",)


class VectorType(types.Type):  # type: ignore[misc]
    pass


VECTOR = VectorType("Vector")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, REGISTER))


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    mask = [int(pick) for pick in picks]
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(mask))(mask))


def broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ZEROS, scalar, INT(0))
    return shuffle(builder, first, first, [0] * LANES)


def add_lanes(builder: Any, vectors: list[Any]) -> Any:
    """Sum each of 1, 2 or 4 vectors into one lane of a shorter vector, sharing the shuffles."""
    count = len(vectors)
    while len(vectors) > 1 or vectors[0].type.count > count:
        pairs = list(zip(vectors[::2], vectors[1::2], strict=False)) or [(vectors[0],) * 2]
        lanes = vectors[0].type.count * min(len(vectors), 2)
        halves = np.arange(lanes).reshape(count // len(pairs), 2, -1)
        vectors = [
            builder.fadd(*(shuffle(builder, a, b, halves[:, half].ravel()) for half in (0, 1)))
            for a, b in pairs
        ]
    return vectors[0]


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Start fetching a cache line for reading. The address need not be valid."""
    line = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [line.type, INT, INT, INT])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(fetch, [line, INT(0), INT(2), INT(1)])


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [
        value
        if kind == VECTOR
        else broadcast(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, args, strict=True)
    ]


def _lanewise(build: Callable[..., Any], *kinds: Any) -> Any:
    """Give the signature and emitter of an operation on vectors, broadcasting any scalars."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *_operands(context, builder, signature, args))

    return VECTOR(*map(types.unliteral, kinds)), emit


def _define_operator(symbol: Any, name: str) -> None:
    _, emit = _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=FUSABLE))
    type_callable(symbol)(lambda _: lambda a, b: VECTOR if VECTOR in (a, b) else None)
    for kinds in ((VECTOR, VECTOR), (VECTOR, types.Number), (types.Number, VECTOR)):
        lower_builtin(symbol, *kinds)(emit)


for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _method)
    _define_operator(getattr(operator, f"i{_name}"), _method)


@instruction
def splat(_: Any, value: Any) -> Any:
    return _lanewise(lambda builder, vector: vector, value)


@instruction
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of each pair, or `b` where `a` is NaN."""
    return _lanewise(lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b), a, b)


@instruction
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b), a, b)


@instruction
def where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value` where `test` is positive, and 0 elsewhere."""

    def build(builder: Any, test: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, ZEROS), value, ZEROS)

    return _lanewise(build, test, value)


@instruction
def where_unsigned(_: Any, test: Any, value: Any) -> Any:
    """`value` where the sign bit of `test` is clear, and 0 elsewhere: -0 is told from 0."""

    def build(builder: Any, test: Any, value: Any) -> Any:
        bits = builder.bitcast(test, INTEGERS)
        return builder.select(builder.icmp_signed(">=", bits, INTEGERS([0] * LANES)), value, ZEROS)

    return _lanewise(build, test, value)


@instruction
def sqrt(_: Any, value: Any) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        kind, name = ir.FunctionType(REGISTER, [REGISTER]), f"llvm.sqrt.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])

    return _lanewise(build, value)


@instruction
def log(_: Any, value: Any) -> Any:
    """The natural logarithm of positive, normal numbers, to about float32's precision."""
    low = np.float32(np.sqrt(0.5))
    series = np.polynomial.Chebyshev.interpolate(
        lambda x: np.log1p(x) / x, 7, [low - 1, 2 * low - 1]
    )
    coefficients = series.convert(kind=np.polynomial.Polynomial).coef[::-1]

    def constant(number: Any) -> Any:
        return REGISTER([float(np.float32(number))] * LANES)

    def build(builder: Any, vector: Any) -> Any:
        # vector = 2 ** power * (1 + x), with 1 + x between the roots of a half and of two.
        bits, shift = builder.bitcast(vector, INTEGERS), INTEGERS([23] * LANES)
        power = builder.ashr(builder.sub(bits, INTEGERS([int(low.view(np.int32))] * LANES)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), REGISTER)
        x = builder.fsub(mantissa, constant(1))
        whole = builder.fmul(builder.sitofp(power, REGISTER), constant(np.log(2)))
        result = constant(coefficients[0])
        for term in [*map(constant, coefficients[1:]), whole]:
            result = builder.fadd(builder.fmul(result, x, flags=FUSABLE), term, flags=FUSABLE)
        return result

    return _lanewise(build, value)


@instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, as a float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane = builder.extract_element(add_lanes(builder, [args[0]]), INT(0))
        return builder.fpext(lane, ir.DoubleType())

    return types.float64(VECTOR), emit


@instruction
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column:column + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        grid = Grid(context, builder, array, args[0])
        return builder.load(grid.pointer(args[1], args[2], REGISTER), align=4)

    return VECTOR(array, types.int64, types.int64), emit


@instruction
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        grid = Grid(context, builder, array, args[0])
        emit_prefetch(builder, grid.pointer(args[1], args[2], REGISTER))

    return types.void(array, types.int64, types.int64), emit


@instruction
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """`array[row, column:column + LANES] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        grid = Grid(context, builder, array, args[0])
        builder.store(args[3], grid.pointer(args[1], args[2], REGISTER), align=4)

    return types.void(array, types.int64, types.int64, VECTOR), emit


@instruction
def store_totals(_: Any, array: Any, column: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """`array[0, column:column + 4] = total(a), total(b), total(c), total(d)`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums = add_lanes(builder, list(args[2:]))
        grid = Grid(context, builder, array, args[0])
        builder.store(sums, grid.pointer(args[1].type(0), args[1], sums.type), align=4)

    return types.void(array, types.int64, *[VECTOR] * 4), emit
