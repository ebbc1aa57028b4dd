"""SciPy's `sgemm`, called from compiled code.

`np.dot` would do, but is slow to compile. The routine is bound by name, as Numba cannot cache an address.
"""

# mypy: allow-untyped-calls
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from hotloop.train.arrays import Floats
from hotloop.train.jit import subroutine

_SYMBOL = "hotloop_sgemm"
binding.add_symbol(_SYMBOL, get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))

_AS_IS, _TRANSPOSED = b"NT"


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


_sgemm: Any = intrinsic(_type_sgemm)


@subroutine
def sgemm(left: Floats, left_transposed: bool, right: Floats, right_transposed: bool, out: Floats) -> None:
    """`out = left @ right`, for C-ordered matrices, either of which may stand for its transpose."""
    left_form = types.uint8(_TRANSPOSED if left_transposed else _AS_IS)
    right_form = types.uint8(_TRANSPOSED if right_transposed else _AS_IS)
    rows, columns = types.int32(out.shape[0]), types.int32(out.shape[1])
    inner = types.int32(left.shape[0] if left_transposed else left.shape[1])
    # BLAS sees a C-ordered matrix as its transpose, so ask it for outᵀ = rightᵀ @ leftᵀ.
    _sgemm((
        right_form, left_form, columns, rows, inner,
        types.float32(1), right, types.int32(right.shape[1]), left, types.int32(left.shape[1]),
        types.float32(0), out, columns,
    ))  # fmt: skip
