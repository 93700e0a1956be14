"""Eight floats at a time, and raw pointers, for numba kernels.

Rows here are 8 to 100 floats long, too short for automatic vectorisation to pay. Each operation below is
one IEEE operation per lane, so error bounds hold as for scalars. Nothing here checks an index.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from exactfl.numerics.compilation import step

LANES = 8
Pointer = Any
Lanes = Any
intrinsic: Any = extending.intrinsic  # Its own annotations count the typing context as an argument.

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FLOATS = types.CPointer(types.float64)


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = math.prod(shape)
    buffer = np.zeros(size + LANES)
    start = -buffer.ctypes.data // 8 % LANES
    return buffer[start : start + size].reshape(shape)


def pad_rows(matrix: np.ndarray, spare: int = 0) -> np.ndarray:
    result = aligned(len(matrix), padded(matrix.shape[1] + spare))
    result[:, : matrix.shape[1]] = matrix
    return result


@step
def live(K: int, start: int) -> int:
    """The lanes from `start` that hold a block."""
    return 255 if start + LANES <= K else (1 << (K - start)) - 1


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType()


def _primitive(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function that kernels can call."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.void else value

        typed = result(*arguments), generate
        by_arity = [lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed]
        return intrinsic(by_arity[len(arguments) - 1])

    return decorate


def _call(builder: Any, name: str, *values: Any) -> Any:
    signature = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, LANES), order))


def _spread(builder: Any, kind: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(ir.Constant(kind, None), value, _INT32(0)), [0] * LANES)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (4, 2, 1):
        vector = combine(vector, _shuffle(builder, vector, [lane ^ distance for lane in range(LANES)]))
    return builder.extract_element(vector, _INT32(0))


def _mask(builder: Any, bits: Any) -> Any:
    return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), _INT64)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The start of a C-contiguous array, which the caller keeps alive."""
    if array.layout != "C":
        return None
    return types.CPointer(array.dtype)(
        array
    ), lambda context, builder, _, values: context.make_array(array)(context, builder, values[0]).data


@intrinsic
def shift(_: Any, start: Any, offset: Any) -> Any:
    return start(start, types.int64), lambda context, builder, _, values: builder.gep(values[0], [values[1]])


@_primitive(_LANES, _FLOATS, types.int64)
def load(builder: Any, start: Any, offset: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(start, [offset]), _VECTOR.as_pointer()), align=8)


@_primitive(types.void, _FLOATS, types.int64, _LANES)
def store(builder: Any, start: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(start, [offset]), _VECTOR.as_pointer()), align=8)


@_primitive(_LANES, types.float64)
def splat(builder: Any, value: Any) -> Any:
    return _spread(builder, _VECTOR, value)


@_primitive(_LANES, _LANES, _LANES, _LANES)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return _call(builder, "llvm.fma.v8f64", a, b, c)


@_primitive(_LANES, _LANES)
def magnitude(builder: Any, a: Any) -> Any:
    return _call(builder, "llvm.fabs.v8f64", a)


@_primitive(_LANES, _LANES)
def root(builder: Any, a: Any) -> Any:
    return _call(builder, "llvm.sqrt.v8f64", a)


@_primitive(_LANES, _LANES, _LANES)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """a where a > b, and otherwise b, so a NaN in b survives."""
    return _larger(builder, a, b)


@_primitive(_LANES, _LANES, _LANES)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(types.int64, _LANES, _LANES)
def above(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a > b."""
    return _mask(builder, builder.fcmp_ordered(">", a, b))


@_primitive(types.int64, _LANES, _LANES)
def equal(builder: Any, a: Any, b: Any) -> Any:
    return _mask(builder, builder.fcmp_ordered("==", a, b))


@_primitive(types.int64, types.CPointer(types.int8), types.int64, types.int8)
def bytes_equal(builder: Any, start: Any, offset: Any, value: Any) -> Any:
    """A bit for each of eight bytes that has the value."""
    kind = ir.VectorType(ir.IntType(8), LANES)
    values = builder.load(builder.bitcast(builder.gep(start, [offset]), kind.as_pointer()), align=1)
    return _mask(builder, builder.icmp_signed("==", values, _spread(builder, kind, value)))


@_primitive(_LANES, types.int64, _LANES, _LANES)
def choose(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    """a in the lanes whose bit is set, and b in the others."""
    return builder.select(builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), _BITS), a, b)


@_primitive(types.float64, _LANES)
def total(builder: Any, a: Any) -> Any:
    return _fold(builder, a, builder.fadd)


@_primitive(types.float64, _LANES)
def largest(builder: Any, a: Any) -> Any:
    return _fold(builder, a, lambda x, y: _larger(builder, x, y))


@_primitive(types.int64, types.int64)
def count_bits(builder: Any, mask: Any) -> Any:
    return _call(builder, "llvm.ctpop.i64", mask)


@_primitive(types.int64, types.int64)
def first_bit(builder: Any, mask: Any) -> Any:
    return _call(builder, "llvm.cttz.i64", mask, ir.IntType(1)(0))


def _word_access(numba_type: Any, llvm_type: Any) -> tuple[Any, Any]:
    words = types.CPointer(types.uint32)

    def address(builder: Any, start: Any, offset: Any) -> Any:
        return builder.bitcast(builder.gep(start, [offset]), llvm_type.as_pointer())

    return (
        _primitive(numba_type, words, types.int64)(lambda b, start, at: b.load(address(b, start, at), align=4)),
        _primitive(types.void, words, types.int64, numba_type)(
            lambda b, start, at, value: b.store(value, address(b, start, at), align=4)
        ),
    )


read_double, write_double = _word_access(types.float64, ir.DoubleType())
read_single, write_single = _word_access(types.float32, ir.FloatType())


def _define_operator(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(symbol, _LanesType, _LanesType)(lambda _, builder, __, values: getattr(builder, instruction)(*values))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
