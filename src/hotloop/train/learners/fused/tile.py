"""The inner loop of a small matrix product: a 6 × 16 tile of the result, summed in vector registers.

It is written as LLVM IR because Numba vectorises only innermost loops, and so cannot keep a tile in registers.
"""

# mypy: allow-untyped-calls
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# With AVX2 the sums take 12 of the 16 registers, which leaves two for a row of the panel and one for a factor.
TILE_ROWS = 6
TILE_COLUMNS = 16

_VECTOR = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
_LANE_ZERO = ir.Constant(ir.VectorType(ir.IntType(32), TILE_COLUMNS), None)


def _type_tile(
    _typing_context: Any, left: Any, row_stride: Any, inner_stride: Any, panel: Any, out: Any, row: Any, column: Any
) -> Any:
    """`out[row : row + 6, column : column + 16] = left[row : row + 6] @ panel[:-1] + panel[-1]`.

    `left` is read through the given strides, in elements, so it may stand for its transpose. Rows past the end of `out`
    repeat its last row.
    """
    index = types.intp
    return types.void(left, index, index, panel, out, index, index), _generate_tile


def _generate_tile(context: Any, builder: Any, signature: Any, values: Any) -> None:
    left, row_stride, inner_stride, panel, out, first_row, column = _arguments(context, builder, signature, values)
    constant = first_row.type

    def panel_row(position: Any) -> Any:
        return builder.load(_vector_at(builder, panel, builder.mul(position, constant(TILE_COLUMNS))), align=4)

    def broadcast(scalar: Any) -> Any:
        vector = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(vector, vector, _LANE_ZERO)

    row_count, column_count = cgutils.unpack_tuple(builder, out.shape)
    last_row = builder.sub(row_count, constant(1))
    rows = [builder.add(first_row, constant(offset)) for offset in range(TILE_ROWS)]
    rows = [builder.select(builder.icmp_signed("<", row, last_row), row, last_row) for row in rows]
    left_rows = [builder.gep(left.data, [builder.mul(row, row_stride)]) for row in rows]
    inner = builder.sub(builder.extract_value(panel.shape, 0), constant(1))
    sums = [cgutils.alloca_once_value(builder, panel_row(inner)) for _ in rows]

    with cgutils.for_range(builder, inner) as loop:
        right, offset = panel_row(loop.index), builder.mul(loop.index, inner_stride)
        for left_row, total in zip(left_rows, sums, strict=True):
            product = builder.fmul(broadcast(builder.load(builder.gep(left_row, [offset]))), right, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)

    for row, total in zip(rows, sums, strict=True):
        builder.store(
            builder.load(total), _vector_at(builder, out, builder.add(builder.mul(row, column_count), column)), align=4
        )


def _type_copy(_typing_context: Any, source: Any, start: Any, stride: Any, panel: Any, position: Any) -> Any:
    """`panel[position] = source.flat[start::stride][:16]`, as one vector store."""
    index = types.intp
    return types.void(source, index, index, panel, index), _generate_copy


def _generate_copy(context: Any, builder: Any, signature: Any, values: Any) -> None:
    source, start, stride, panel, position = _arguments(context, builder, signature, values)
    constant = start.type
    first, vector = builder.gep(source.data, [start]), _VECTOR(ir.Undefined)
    for lane in range(TILE_COLUMNS):
        element = builder.load(builder.gep(first, [builder.mul(stride, constant(lane))]))
        vector = builder.insert_element(vector, element, ir.IntType(32)(lane))
    builder.store(vector, _vector_at(builder, panel, builder.mul(position, constant(TILE_COLUMNS))), align=4)


def _arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _vector_at(builder: Any, array: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())


multiply_tile: Any = intrinsic(_type_tile)
copy_lanes: Any = intrinsic(_type_copy)
