"""Vectors of floats for numba, and the few operations on them that the kernel needs.

Each operation is written in LLVM's portable instructions, which LLVM turns into the best ones that
the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from . import llvm
from .llvm import I32, VectorType, intrinsic

Vector = Any  # A vector value inside compiled code.
Pointer = Any  # An address in an array. It does not keep the array alive.

LANES = 16  # The number of floats in a vector.
CACHE_LINE_BYTES = 64
UINT8_ZERO_POINT = 128

_FLOAT_VECTOR = VectorType(types.float32, LANES)
_FLOAT_VECTOR_IR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR_IR = ir.VectorType(I32, LANES)


@intrinsic
def allocate(_typing: Any, size: Any, dtype: Any) -> Any:
    """Return an empty 1-D array that starts on a cache line, which `np.empty` does not ensure."""
    array_type = types.Array(dtype.instance_type, 1, "C")

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        element = context.get_data_type(array_type.dtype)
        itemsize = context.get_constant(types.intp, context.get_abi_sizeof(element))
        byte_count = builder.mul(args[0], itemsize)
        meminfo = context.nrt.meminfo_alloc_aligned(builder, byte_count, CACHE_LINE_BYTES)
        data = builder.bitcast(context.nrt.meminfo_data(builder, meminfo), element.as_pointer())
        array = context.make_array(array_type)(context, builder)
        populate_array(array, data, args[:1], [itemsize], itemsize, meminfo)
        return array._getvalue()

    return array_type(types.intp, dtype), codegen


@intrinsic
def copy(_typing: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy `count` elements between two pointers, which may overlap."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        cgutils.raw_memmove(builder, args[1], args[0], args[2], source.dtype.bitwidth // 8)

    return types.void(source, target, types.intp), codegen


@intrinsic
def get_pointer(_typing: Any, array: Any, offset: Any) -> Any:
    """Return a pointer to an element. Unlike a slice, it needs no reference counting."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        element = context.get_data_type(array.dtype)
        return llvm.get_address(context, builder, array, args[0], args[1], element)

    return types.CPointer(array.dtype)(array, types.intp), codegen


@intrinsic
def load(_typing: Any, memory: Any, offset: Any) -> Any:
    """Read `LANES` floats or signed integers, as floats."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        stored_type = ir.VectorType(context.get_data_type(memory.dtype), LANES)
        value = llvm.load(context, builder, memory, args[0], args[1], stored_type)
        return value if memory.dtype == types.float32 else builder.sitofp(value, _FLOAT_VECTOR_IR)

    return _FLOAT_VECTOR(memory, types.intp), codegen


@intrinsic
def store(_typing: Any, memory: Any, offset: Any, value: Any) -> Any:
    """Write a vector. Floats are rounded on their way into 8 or 16 bits, and must fit there.

    Unsigned memory is offset by `UINT8_ZERO_POINT`.
    """

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector = args[2]
        if value.element != memory.dtype:
            # Adding 1.5 x 2^23 leaves the nearest integer in the low bits of a float.
            magic_number = 1.5 * 2**23 + (0 if memory.dtype.signed else UINT8_ZERO_POINT)
            shifted = builder.fadd(vector, ir.Constant(_FLOAT_VECTOR_IR, [magic_number] * LANES))
            narrow_type = ir.VectorType(context.get_data_type(memory.dtype), LANES)
            vector = builder.trunc(builder.bitcast(shifted, _INT_VECTOR_IR), narrow_type)
        llvm.store(context, builder, memory, args[0], args[1], vector)

    return types.void(memory, types.intp, value), codegen


@intrinsic
def prefetch(_typing: Any, memory: Any, offset: Any) -> Any:
    """Ask the CPU to start loading an element into its cache."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = llvm.get_address(context, builder, memory, args[0], args[1], ir.IntType(8))
        function_type = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, I32(0), I32(3), I32(1)])  # read, all levels, data

    return types.void(memory, types.intp), codegen


def _define_lanewise(emit: Callable[..., Any], *arg_types: Any) -> Any:
    """Return the signature and codegen of a float vector operation. Scalars are broadcast."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vectors = [
            arg
            if arg_type == _FLOAT_VECTOR
            else llvm.broadcast(builder, context.cast(builder, arg, arg_type, types.float32), LANES)
            for arg, arg_type in zip(args, arg_types, strict=True)
        ]
        return emit(builder, *vectors)

    return _FLOAT_VECTOR(*arg_types), codegen


def _emit_select(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@intrinsic
def broadcast(_typing: Any, number: Any) -> Any:
    return _define_lanewise(lambda _, vector: vector, number)


@intrinsic
def fma(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the CPU has one."""
    name = f"llvm.fmuladd.v{LANES}f32"
    return _define_lanewise(
        lambda builder, *vectors: llvm.call_intrinsic(builder, name, *vectors), a, b, c
    )


@intrinsic
def maximum(_typing: Any, a: Any, b: Any) -> Any:
    return _define_lanewise(lambda builder, a, b: _emit_select(builder, ">", a, b), a, b)


@intrinsic
def minimum(_typing: Any, a: Any, b: Any) -> Any:
    return _define_lanewise(lambda builder, a, b: _emit_select(builder, "<", a, b), a, b)


@intrinsic
def clip_magnitude(_typing: Any, value: Any, limit: Any) -> Any:
    """Clip `value` to ±`limit` with integer instructions, which leave the multipliers free.

    A float's bits are in order of its magnitude. As signed integers the positive floats come
    last, and as unsigned integers the negative ones do.
    """

    def emit(builder: Any, value: Any, limit: Any) -> Any:
        bits, high, low = (
            builder.bitcast(floats, _INT_VECTOR_IR)
            for floats in (value, limit, builder.fneg(limit))
        )
        bits = llvm.call_intrinsic(builder, f"llvm.smin.v{LANES}i32", bits, high)
        return builder.bitcast(
            llvm.call_intrinsic(builder, f"llvm.umin.v{LANES}i32", bits, low), _FLOAT_VECTOR_IR
        )

    return _define_lanewise(emit, value, limit)


llvm.define_operator(operator.add, _FLOAT_VECTOR, ir.IRBuilder.fadd)
llvm.define_operator(operator.mul, _FLOAT_VECTOR, ir.IRBuilder.fmul)
llvm.define_operator(operator.truediv, _FLOAT_VECTOR, ir.IRBuilder.fdiv)
