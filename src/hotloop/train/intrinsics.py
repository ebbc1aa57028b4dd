"""What the intrinsics, which write LLVM's own instructions, have in common."""

# mypy: allow-untyped-calls
from typing import Any

from llvmlite import ir
from numba import types


def arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Each array comes with its `data` and `nitems`."""
    return [
        context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def vector_at(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array.data, [offset]), ir.VectorType(ir.FloatType(), lanes).as_pointer())
