"""The matrix kernel: 6 × 16 tiles of a product, summed in vector registers.

It is written as LLVM IR because Numba vectorises only innermost loops, and so cannot keep a tile in registers. The left
matrix is read through tables of offsets, so it may be transposed, or be an image's overlapping patches, with no copy.
"""

# mypy: allow-untyped-calls
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hotloop.train.arrays import Floats, Integers
from hotloop.train.jit import subroutine

# With AVX2 the sums take 12 of the 16 registers, which leaves two for a row of the panel and one for a factor.
PANEL_WIDTH = 16
_HALF = PANEL_WIDTH // 2


@subroutine
def multiply_panel(
    left: Floats, rows: Integers, cells: Integers, panel: Floats, out: Floats, out_rows: Integers, initial: Floats
) -> None:
    """For each row i, `out[out_rows[i]:][:16] = initial[:16] + sum(left[rows[i] + cells[k]] * panel[16 * k:][:16])`.

    If `initial` is empty, the sums are added to `out`.
    """
    first = 0
    while rows.size - first > 4:
        _six_rows(left, rows, cells, panel, out, out_rows, initial, first)
        first += 6
    if rows.size - first > 2:
        _four_rows(left, rows, cells, panel, out, out_rows, initial, first)
    elif rows.size > first:
        _two_rows(left, rows, cells, panel, out, out_rows, initial, first)


def _tile_of(height: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, rows, cells, panel, out, out_rows, initial, first = _arguments(context, builder, signature, values)
        constant = first.type

        def look_up(array: Any, index: Any) -> Any:
            return builder.load(builder.gep(array.data, [index]))

        # Rows past the end repeat the last one. All are loaded before any is stored, so it is not added twice.
        last = builder.sub(rows.nitems, constant(1))
        numbers = [builder.add(first, constant(offset)) for offset in range(height)]
        numbers = [builder.select(builder.icmp_signed("<", number, last), number, last) for number in numbers]
        left_rows = [builder.gep(left.data, [look_up(rows, number)]) for number in numbers]
        targets = [_vector_at(builder, out, look_up(out_rows, number), PANEL_WIDTH) for number in numbers]
        adds = builder.icmp_signed("==", initial.nitems, constant(0))
        start = _vector_at(builder, initial, constant(0), PANEL_WIDTH)
        starts = [builder.load(builder.select(adds, target, start), align=4) for target in targets]
        sums = [cgutils.alloca_once_value(builder, value) for value in starts]

        with cgutils.for_range(builder, cells.nitems) as loop:
            position = builder.mul(loop.index, constant(PANEL_WIDTH))
            right = builder.load(_vector_at(builder, panel, position, PANEL_WIDTH), align=4)
            cell = look_up(cells, loop.index)
            for left_row, total in zip(left_rows, sums, strict=True):
                factor = builder.insert_element(right, builder.load(builder.gep(left_row, [cell])), ir.IntType(32)(0))
                product = builder.fmul(_shuffle(builder, factor, factor, [0] * PANEL_WIDTH), right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)

        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(total), target, align=4)

    def type_tile(
        _: Any, left: Any, rows: Any, cells: Any, panel: Any, out: Any, out_rows: Any, initial: Any, first: Any
    ) -> Any:
        return types.void(left, rows, cells, panel, out, out_rows, initial, types.intp), generate

    return intrinsic(type_tile)


def _type_transpose(_: Any, source: Any, destination: Any) -> Any:
    """Transpose the 16 × 16 block at the start of `source`."""
    return types.void(source, destination), _generate_transpose


def _generate_transpose(context: Any, builder: Any, signature: Any, values: Any) -> None:
    source, destination = _arguments(context, builder, signature, values)

    def quarter(array: Any, top: int, left: int) -> list[Any]:
        starts = [context.get_constant(types.intp, (top + row) * PANEL_WIDTH + left) for row in range(_HALF)]
        return [_vector_at(builder, array, start, _HALF) for start in starts]

    for top in (0, _HALF):
        for left in (0, _HALF):
            rows = [builder.load(pointer, align=4) for pointer in quarter(source, top, left)]
            for bit in (1, 2, 4):  # swap this bit of the row's number with the same bit of the column's
                low = [lane if not lane & bit else _HALF + (lane ^ bit) for lane in range(_HALF)]
                high = [lane ^ bit if not lane & bit else _HALF + lane for lane in range(_HALF)]
                rows = [
                    _shuffle(builder, rows[row & ~bit], rows[row | bit], high if row & bit else low)
                    for row in range(_HALF)
                ]
            for row, pointer in zip(rows, quarter(destination, left, top), strict=True):
                builder.store(row, pointer, align=4)


def _type_pack(_: Any, source: Any, rows: Any, panel: Any, sums: Any) -> Any:
    """Copy 16 values from each of the `rows` of `source` into `panel`, and add them up on to `sums[:16]`."""
    return types.void(source, rows, panel, sums), _generate_pack


def _generate_pack(context: Any, builder: Any, signature: Any, values: Any) -> None:
    source, rows, panel, sums = _arguments(context, builder, signature, values)
    constant = rows.nitems.type
    result = _vector_at(builder, sums, constant(0), PANEL_WIDTH)
    total = cgutils.alloca_once_value(builder, builder.load(result, align=4))
    with cgutils.for_range(builder, rows.nitems) as loop:
        start = builder.load(builder.gep(rows.data, [loop.index]))
        row = builder.load(_vector_at(builder, source, start, PANEL_WIDTH), align=4)
        position = builder.mul(loop.index, constant(PANEL_WIDTH))
        builder.store(row, _vector_at(builder, panel, position, PANEL_WIDTH), align=4)
        builder.store(builder.fadd(builder.load(total), row), total)
    builder.store(builder.load(total), result, align=4)


def _arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _vector_at(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array.data, [offset]), ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


_six_rows, _four_rows, _two_rows = _tile_of(6), _tile_of(4), _tile_of(2)
transpose_block: Any = intrinsic(_type_transpose)
pack_panel: Any = intrinsic(_type_pack)
