"""SciPy's `sgemm`, called from compiled code.

`np.dot` would do, but it cannot add to its output and is slow to compile. The routine is bound by name, because Numba
cannot cache code that holds an address.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from hotloop.train.arrays import Floats
from hotloop.train.jit import subroutine

_SYMBOL = "hotloop_sgemm"
binding.add_symbol(_SYMBOL, get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))

AS_IS = ord("N")
TRANSPOSED = ord("T")


def _type_sgemm(_typing_context: Any, arguments: Any) -> Any:
    """Takes `sgemm`'s arguments as one tuple, and passes each by reference as Fortran expects."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[0]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, function_type, _SYMBOL), pointers)

    return types.void(arguments), generate


_sgemm = intrinsic(_type_sgemm)


@subroutine
def multiply(left: Floats, left_form: int, right: Floats, right_form: int, out: Floats, keep: float) -> None:
    """`out = left @ right + keep * out`, for C-ordered matrices, each `AS_IS` or `TRANSPOSED`."""
    inner = left.shape[1] if left_form == AS_IS else left.shape[0]
    rows, columns = types.int32(out.shape[0]), types.int32(out.shape[1])
    # BLAS sees a C-ordered matrix as its transpose, so ask it for outᵀ = rightᵀ @ leftᵀ.
    _sgemm((
        types.uint8(right_form), types.uint8(left_form), columns, rows, types.int32(inner),
        types.float32(1), right, types.int32(right.shape[1]), left, types.int32(left.shape[1]),
        types.float32(keep), out, columns,
    ))  # fmt: skip
