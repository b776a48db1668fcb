"""A vector type for numba, and the LLVM IR builders that `simd` and `dot_product` share.

An intrinsic is called with the types of its arguments. It returns its signature and a function,
`codegen`, that emits its code. Memory is addressed by an array or a pointer and a flat index, with
no bounds check, so an array must be C-contiguous.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

I32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """numba's type for a vector."""

    def __init__(self, element: types.Type, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"vector({element}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """Tells numba to hold a `VectorType` as an LLVM vector."""

    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def define_operator(symbol: Any, vector: VectorType, emit: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: vector if a == b == vector else None)
    lower_builtin(symbol, vector, vector)(lambda _, builder, __, args: emit(builder, *args))


def get_address(
    context: Any, builder: Any, typ: Any, memory: Any, offset: Any, pointee: Any
) -> Any:
    """Return the address of element `offset` of an array or pointer, cast to `pointee`."""
    if isinstance(typ, types.Array):
        memory = context.make_array(typ)(context, builder, memory).data
    return builder.bitcast(builder.gep(memory, [offset]), pointee.as_pointer())


def load(context: Any, builder: Any, typ: Any, memory: Any, offset: Any, pointee: Any) -> Any:
    return builder.load(get_address(context, builder, typ, memory, offset, pointee), align=1)


def store(context: Any, builder: Any, typ: Any, memory: Any, offset: Any, value: Any) -> None:
    builder.store(value, get_address(context, builder, typ, memory, offset, value.type), align=1)


def call_intrinsic(builder: Any, name: str, *args: Any) -> Any:
    """Call an LLVM intrinsic whose result has the type of its first argument."""
    function_type = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def shuffle_lanes(builder: Any, lanes: list[int], first: Any, second: Any = None) -> Any:
    """Select `lanes` from the concatenation of `first` and `second`."""
    mask = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
    return builder.shuffle_vector(first, first if second is None else second, mask)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, 1), None)
    return shuffle_lanes(builder, [0] * lanes, builder.insert_element(empty, scalar, I32(0)))
