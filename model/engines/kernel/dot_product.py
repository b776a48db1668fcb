"""The instruction that multiplies hidden states by weights, for each instruction set.

- x86 with VNNI multiplies unsigned 8-bit states by signed 8-bit weights.
- Arm with the dot product extension multiplies signed 8-bit states and weights.
- Any other processor multiplies in 16 bits.

All three multiply the same integers, and so give the same sums.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.registry import cpu_target

from . import llvm
from .llvm import I32, VectorType, intrinsic

_X86_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# LLVM does not report Arm's dot product, but NumPy does.
_NUMPY_FEATURES = np.show_config("dicts")["SIMD Extensions"]

STATE_DTYPE: Any
WEIGHT_DTYPE: Any
if "+avx512vnni" in _X86_FEATURES or "+avxvnni" in _X86_FEATURES:
    INSTRUCTION, STATE_DTYPE, WEIGHT_DTYPE = "vnni", np.uint8, np.int8
elif "ASIMDDP" in _NUMPY_FEATURES.get("baseline", []) + _NUMPY_FEATURES.get("found", []):
    INSTRUCTION, STATE_DTYPE, WEIGHT_DTYPE = "sdot", np.int8, np.int8
else:
    INSTRUCTION, STATE_DTYPE, WEIGHT_DTYPE = "16-bit", np.int16, np.int16

# One instruction multiplies this many states by as many weights, and adds them to a column's sum.
GROUP_SIZE = 4 // np.dtype(WEIGHT_DTYPE).itemsize
# The sums that one instruction works on, and those in a vector. Four vectors fit in the registers.
_REGISTER_LANES = 16 if "+avx512bw" in _X86_FEATURES else 4 if INSTRUCTION == "sdot" else 8
COLUMN_COUNT = 64 if _REGISTER_LANES == 16 else 16

_SUM_VECTOR = VectorType(types.int32, COLUMN_COUNT)
_SUM_VECTOR_IR = ir.VectorType(I32, COLUMN_COUNT)
llvm.define_operator(operator.add, _SUM_VECTOR, ir.IRBuilder.add)


@intrinsic
def load_sums(_typing: Any, memory: Any, offset: Any) -> Any:
    """Read `COLUMN_COUNT` 32-bit integers."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return llvm.load(context, builder, memory, args[0], args[1], _SUM_VECTOR_IR)

    return _SUM_VECTOR(memory, types.intp), codegen


@intrinsic
def create_zero_sums(_typing: Any) -> Any:
    return _SUM_VECTOR(), lambda *_: ir.Constant(_SUM_VECTOR_IR, None)


@intrinsic
def add_products(
    _typing: Any, states: Any, state_offset: Any, weights: Any, weight_offset: Any, sums: Any
) -> Any:
    """Add to each column's sum the dot product of one group of states and its group of weights."""

    def codegen(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        # A group of states or of weights fills one 32-bit lane.
        group = llvm.load(context, builder, states, args[0], args[1], I32)
        groups = llvm.load(context, builder, weights, args[2], args[3], _SUM_VECTOR_IR)
        operands = args[4], llvm.broadcast(builder, group, COLUMN_COUNT), groups
        # The instructions work on one register, so split the vectors and concatenate the results.
        emit = {"vnni": _emit_vnni, "sdot": _emit_sdot, "16-bit": _emit_widening_multiply}[
            INSTRUCTION
        ]
        registers = [
            emit(builder, *(llvm.shuffle_lanes(builder, lanes, vector) for vector in operands))
            for lanes in np.arange(COLUMN_COUNT).reshape(-1, _REGISTER_LANES).tolist()
        ]
        while len(registers) > 1:
            all_lanes = list(range(2 * registers[0].type.count))
            pairs = zip(registers[::2], registers[1::2], strict=True)
            registers = [llvm.shuffle_lanes(builder, all_lanes, *pair) for pair in pairs]
        return registers[0]

    return _SUM_VECTOR(states, types.intp, weights, types.intp, sums), codegen


def _emit_vnni(builder: Any, sums: Any, states: Any, weights: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * _REGISTER_LANES}"
    return llvm.call_intrinsic(builder, name, sums, states, weights)


def _emit_sdot(builder: Any, sums: Any, states: Any, weights: Any) -> Any:
    """In assembly, since LLVM rejects the instruction on a CPU that it does not recognize."""
    binding.initialize_native_asmparser()
    assembly = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b"
    function_type = ir.FunctionType(sums.type, [sums.type] * 3)
    return builder.asm(
        function_type, assembly, "=w,0,w,w", [sums, states, weights], side_effect=False
    )


def _emit_widening_multiply(builder: Any, sums: Any, states: Any, weights: Any) -> Any:
    """Widen, multiply and add adjacent lanes, in LLVM's portable instructions."""
    lane_count = 2 * _REGISTER_LANES
    narrow_type = ir.VectorType(ir.IntType(16), lane_count)
    wide_type = ir.VectorType(I32, lane_count)
    products = builder.mul(
        *(
            builder.sext(builder.bitcast(vector, narrow_type), wide_type)
            for vector in (states, weights)
        )
    )
    even, odd = (
        llvm.shuffle_lanes(builder, list(range(first, lane_count, 2)), products) for first in (0, 1)
    )
    return builder.add(sums, builder.add(even, odd))
