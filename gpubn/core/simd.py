"""Vectors of eight 64-bit integers for Numba kernels.

LLVM lowers them to whatever the CPU has: AVX-512, AVX2 or NEON. Spelling them out matters because the loops here are
too short for the automatic vectoriser. Arrays must be contiguous, positions are flat, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from gpubn.core.arrays import Ints

LANES = 8
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANES)


def aligned_zeros(*shape: int) -> Ints:
    """Zeros that start on a cache line. A vector that straddles two lines costs two loads."""
    size = prod(shape)
    padded = np.zeros(size + LANES, np.int64)
    skip = -padded.ctypes.data % 64 // 8
    return padded[skip : skip + size].reshape(shape)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("gpubn.Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _VECTOR)


_lanes = _Lanes()


def _emits(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(builder, *arguments)`. Arrays arrive as pointers and integers as 64-bit words."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def typer(typing_context: Any, arguments: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = []
                for place, kind in enumerate(arguments):
                    value = builder.extract_value(packed[0], place)
                    if isinstance(kind, types.Array):
                        value = context.make_array(kind)(context, builder, value).data
                    elif isinstance(kind, types.Integer):
                        value = context.cast(builder, value, kind, types.int64)
                    values.append(value)
                emitted = emit(builder, *values)
                return context.get_dummy_value() if emitted is None else emitted

            return result(types.StarArgTuple.from_types(arguments)), generate

        def variadic(typing_context: Any, *arguments: Any) -> Any:
            return typer(typing_context, tuple(types.unliteral(kind) for kind in arguments))

        return intrinsic(variadic)

    return decorate


def _constant(values: list[int], kind: Any = _WORD) -> Any:
    return ir.Constant(ir.VectorType(kind, len(values)), values)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, signature, name), arguments)


def _address(builder: Any, array: Any, at: Any, kind: Any = _VECTOR) -> Any:
    return builder.bitcast(builder.gep(array, [at]), kind.as_pointer())


def _shuffle(builder: Any, vector: Any, sources: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _constant(sources, ir.IntType(32)))


def _repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _WORD(0)), [0] * count)


@_emits(_lanes)
def load(builder: Any, array: Any, at: Any) -> Any:
    return builder.load(_address(builder, array, at), align=8, typ=_VECTOR)


@_emits(_lanes)
def load_bytes(builder: Any, array: Any, at: Any) -> Any:
    """The eight bytes of array[at], one to a lane."""
    octets = ir.VectorType(ir.IntType(8), LANES)
    return builder.zext(builder.load(_address(builder, array, at, octets), align=8, typ=octets), _VECTOR)


@_emits(types.none)
def store(builder: Any, array: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, at), align=8)


@_emits(types.int64)
def peek(builder: Any, array: Any, at: Any) -> Any:
    """array[at] of an integer array, without the test for a negative index."""
    value = builder.load(builder.gep(array, [at]))
    return value if value.type == _WORD else builder.zext(value, _WORD)


@_emits(types.int64)
def peek_word(builder: Any, array: Any, at: Any) -> Any:
    """The eight bytes from array[at], aligned or not."""
    return builder.load(_address(builder, array, at, _WORD), align=1, typ=_WORD)


@_emits(types.none)
def poke(builder: Any, array: Any, at: Any, value: Any) -> None:
    """array[at] = value in a 64-bit array, without the test for a negative index."""
    builder.store(value, builder.gep(array, [at]))


@_emits(types.none)
def prefetch(builder: Any, array: Any, at: Any) -> None:
    """Start to bring array[at] into the cache. Any position is safe."""
    address, int32 = _address(builder, array, at, ir.IntType(8)), ir.IntType(32)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, int32(0), int32(3), int32(1))


@_emits(types.int64)
def raised(builder: Any, flag: Any) -> Any:
    """flag[0], read afresh each time, since another thread sets it."""
    return builder.load_atomic(flag, "monotonic", 8)


@_emits(_lanes)
def repeat(builder: Any, word: Any) -> Any:
    return _repeat(builder, word)


@_emits(_lanes)
def first_lanes(builder: Any, count: Any) -> Any:
    """All ones in the first `count` lanes, zero in the rest."""
    return builder.sext(builder.icmp_signed("<", _constant(list(range(LANES))), _repeat(builder, count)), _VECTOR)


@_emits(_lanes)
def popcounts(builder: Any, vector: Any) -> Any:
    return _call(builder, "llvm.ctpop.v8i64", _VECTOR, vector)


@_emits(_lanes)
def least(builder: Any, left: Any, right: Any) -> Any:
    return _call(builder, "llvm.smin.v8i64", _VECTOR, left, right)


@_emits(_lanes)
def add_bits(builder: Any, vector: Any, word: Any) -> Any:
    """Add each bit of a word to its own byte of a vector."""
    octets = ir.VectorType(ir.IntType(8), 64)
    bits = builder.zext(builder.bitcast(word, ir.VectorType(ir.IntType(1), 64)), octets)
    return builder.bitcast(builder.add(builder.bitcast(vector, octets), bits), _VECTOR)


@_emits(_lanes)
def swap_ones(builder: Any, vector: Any) -> Any:
    """Lane i takes the value of lane i ^ 1."""
    return _shuffle(builder, vector, [lane ^ 1 for lane in range(LANES)])


@_emits(_lanes)
def swap_twos(builder: Any, vector: Any) -> Any:
    return _shuffle(builder, vector, [lane ^ 2 for lane in range(LANES)])


@_emits(_lanes)
def swap_fours(builder: Any, vector: Any) -> Any:
    return _shuffle(builder, vector, [lane ^ 4 for lane in range(LANES)])


@_emits(types.int64)
def lanes_below(builder: Any, left: Any, right: Any) -> Any:
    """A bit for each lane: whether `left` is the smaller there, both read as unsigned."""
    return builder.zext(builder.bitcast(builder.icmp_unsigned("<", left, right), ir.IntType(LANES)), _WORD)


@_emits(types.int64)
def lane_sum(builder: Any, vector: Any) -> Any:
    return _call(builder, "llvm.vector.reduce.add.v8i64", _WORD, vector)


@_emits(types.int64)
def popcount(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@_emits(types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return builder.cttz(word, ir.IntType(1)(0))


@_emits(types.int64)
def matches(builder: Any, codes: Any, at: Any, code: Any) -> Any:
    """A bit for each of the 64 codes from `at`: whether it equals `code`."""
    element = codes.type.pointee
    block = ir.VectorType(element, 64)
    values = builder.load(_address(builder, codes, at, block), align=1, typ=block)
    wanted = _repeat(builder, builder.trunc(code, element), 64)
    return builder.bitcast(builder.icmp_unsigned("==", values, wanted), _WORD)


@_emits(types.none)
def transpose_bits(builder: Any, source: Any, at: Any, target: Any, to: Any, stride: Any) -> None:
    """Transpose the 64 x 64 bits in source[at : at + 64]. Each eight words of the result land `stride` apart."""
    words = [builder.add(at, _WORD(LANES * i)) for i in range(8)]
    vectors = [builder.load(_address(builder, source, word), align=8, typ=_VECTOR) for word in words]
    for step in (32, 16, 8, 4, 2, 1):  # swap the off-diagonal quarters of ever smaller squares
        low = sum(1 << bit for bit in range(64) if not bit & step)
        swapped = []
        for i, vector in enumerate(vectors):
            upper = [bool((LANES * i + lane) & step) for lane in range(LANES)]
            other = _shuffle(builder, vectors[i ^ step // LANES], [lane ^ step % LANES for lane in range(LANES)])
            turn = _constant([64 - step if up else step for up in upper])
            other = _call(builder, "llvm.fshl.v8i64", _VECTOR, other, other, turn)
            changed = _constant([low if up else ~low for up in upper])
            swapped.append(builder.xor(vector, builder.and_(builder.xor(vector, other), changed)))
        vectors = swapped
    for i, vector in enumerate(vectors):
        place = builder.add(to, builder.mul(stride, _WORD(i)))
        builder.store(vector, _address(builder, target, place), align=8)


def _define(instruction: str, *operators: Any) -> None:
    apply = _emits(_lanes)(lambda builder, left, right: getattr(builder, instruction)(left, right))

    def select(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None

    for each in operators:
        overload(each, strict=False)(select)


_define("add", operator.add, operator.iadd)
_define("sub", operator.sub, operator.isub)
_define("and_", operator.and_, operator.iand)
_define("or_", operator.or_, operator.ior)
