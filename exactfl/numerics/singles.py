"""Sixteen single-precision floats at a time, for searches that only propose. No bound rests on these."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from exactfl.numerics import simd
from exactfl.numerics.simd import _call, _primitive

LANES = 16
Singles = Any

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ORDER = ir.VectorType(ir.IntType(32), LANES)
_FLOATS = types.CPointer(types.float32)


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros whose rows are padded, and start on a cache line."""
    return simd.aligned(rows, padded(columns) // 2).view(np.float32)


class _SinglesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Singles")


@register_model(_SinglesType)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_SINGLES = _SinglesType()


@_primitive(_SINGLES, _FLOATS, types.int64)
def load(builder: Any, start: Any, offset: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(start, [offset]), _VECTOR.as_pointer()), align=4)


@_primitive(types.void, _FLOATS, types.int64, _SINGLES)
def store(builder: Any, start: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(start, [offset]), _VECTOR.as_pointer()), align=4)


@_primitive(_SINGLES, types.float32)
def splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_ORDER, [0] * LANES))


@_primitive(_SINGLES, _SINGLES, _SINGLES, _SINGLES)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once or twice as suits the processor."""
    return _call(builder, "llvm.fmuladd.v16f32", a, b, c)


@_primitive(_SINGLES, _SINGLES)
def root(builder: Any, a: Any) -> Any:
    return _call(builder, "llvm.sqrt.v16f32", a)


@_primitive(_SINGLES, _SINGLES, _SINGLES)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """a where a > b, and otherwise b."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(_SINGLES, _SINGLES, _SINGLES)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_SINGLES, _SINGLES, _SINGLES, _SINGLES)
def if_above(builder: Any, a: Any, b: Any, value: Any) -> Any:
    """The value where a > b, and otherwise 0."""
    return builder.select(builder.fcmp_ordered(">", a, b), value, ir.Constant(_VECTOR, None))


@_primitive(types.float32, _SINGLES)
def total(builder: Any, a: Any) -> Any:
    for distance in (8, 4, 2, 1):
        order = ir.Constant(_ORDER, [lane ^ distance for lane in range(LANES)])
        a = builder.fadd(a, builder.shuffle_vector(a, a, order))
    return builder.extract_element(a, ir.IntType(32)(0))


def _define_operator(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _SINGLES if a == b == _SINGLES else None)
    lower_builtin(symbol, _SinglesType, _SinglesType)(
        lambda _, builder, __, values: getattr(builder, instruction)(*values)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
