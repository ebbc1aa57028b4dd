"""The matrix kernel: tiles of a product, six rows high, summed in vector registers.

It is written as LLVM IR because Numba vectorises only innermost loops, and so cannot keep a tile in registers. The left
matrix is read through tables of offsets, so it may be transposed, or be an image's overlapping patches, with no copy.
"""

# mypy: allow-untyped-calls
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hotloop.kernels.arrays import Floats, Integers
from hotloop.kernels.cache import target_features
from hotloop.kernels.intrinsics import arguments, multiply_add, shuffle, vector_at
from hotloop.kernels.jit import subroutine

PANEL_WIDTH = 16
_HALF = PANEL_WIDTH // 2
# With AVX2 one panel's sums take 12 of the 16 registers, which leaves two for a row of the panel and one for a factor.
# With AVX-512 they take only 6, too few to keep the multipliers busy, so a tile spans two panels.
TILE_WIDTH = 2 * PANEL_WIDTH if "+avx512f" in target_features() else PANEL_WIDTH

Steps = tuple[int, int, int]
"""From the first panel to the second: in `panel`, in `out` and in `initial`. The first is 0 if there is no second."""


@subroutine
def multiply_panels(
    left: Floats, rows: Integers, cells: Integers, panel: Floats, out: Floats, out_rows: Integers, initial: Floats,
    steps: Steps,
) -> None:  # fmt: skip
    """Multiply rows of `left` by a panel of 16 columns.

    For each row i, `out[out_rows[i]:][:16] = initial[:16] + sum(left[rows[i] + cells[k]] * panel[16 * k:][:16])`.
    If `initial` is empty, the sums are added to `out`.
    """
    for first in range(0, rows.size, 6):
        if TILE_WIDTH > PANEL_WIDTH and steps[0]:
            if rows.size - first > 4:
                _six_wide_rows(left, rows, cells, panel, out, out_rows, initial, steps, first)
            else:
                _four_wide_rows(left, rows, cells, panel, out, out_rows, initial, steps, first)
        elif rows.size - first > 4:
            _six_rows(left, rows, cells, panel, out, out_rows, initial, steps, first)
        elif rows.size - first > 2:
            _four_rows(left, rows, cells, panel, out, out_rows, initial, steps, first)
        else:
            _two_rows(left, rows, cells, panel, out, out_rows, initial, steps, first)


def _tile_of(height: int, panels: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, rows, cells, panel, out, out_rows, initial, steps, first = arguments(context, builder, signature, values)
        constant = first.type
        panel_step, out_step, initial_step = cgutils.unpack_tuple(builder, steps)

        def look_up(array: Any, index: Any) -> Any:
            return builder.load(builder.gep(array.data, [index]))

        def vectors_at(array: Any, offset: Any, step: Any) -> list[Any]:
            offsets = [offset, builder.add(offset, step)][:panels]
            return [vector_at(builder, array, each, PANEL_WIDTH) for each in offsets]

        last = builder.sub(rows.nitems, constant(1))  # rows past the end repeat this one, and are not stored
        numbers = [builder.add(first, constant(offset)) for offset in range(height)]
        exists = [builder.icmp_signed("<=", number, last) for number in numbers]
        read = [builder.select(is_real, number, last) for is_real, number in zip(exists, numbers, strict=True)]
        left_rows = [builder.gep(left.data, [look_up(rows, number)]) for number in read]
        zero = ir.Constant(ir.VectorType(ir.FloatType(), PANEL_WIDTH), None)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(panels)] for _ in range(height)]

        with cgutils.for_range(builder, cells.nitems) as loop:
            position, cell = builder.mul(loop.index, constant(PANEL_WIDTH)), look_up(cells, loop.index)
            rights = [builder.load(pointer, align=4) for pointer in vectors_at(panel, position, panel_step)]
            for left_row, totals in zip(left_rows, sums, strict=True):
                factor = builder.insert_element(zero, builder.load(builder.gep(left_row, [cell])), ir.IntType(32)(0))
                factor = shuffle(builder, factor, factor, [0] * PANEL_WIDTH)
                for right, total in zip(rights, totals, strict=True):
                    builder.store(multiply_add(builder, factor, right, builder.load(total)), total)

        adds = builder.icmp_signed("==", initial.nitems, constant(0))
        starts = vectors_at(initial, constant(0), initial_step)
        for is_real, number, totals in zip(exists, numbers, sums, strict=True):
            with builder.if_then(is_real, likely=True):
                targets = vectors_at(out, look_up(out_rows, number), out_step)
                for target, start, total in zip(targets, starts, totals, strict=True):
                    base = builder.load(builder.select(adds, target, start), align=4)
                    builder.store(builder.fadd(base, builder.load(total)), target, align=4)

    def type_tile(
        _: Any,
        left: Any,
        rows: Any,
        cells: Any,
        panel: Any,
        out: Any,
        out_rows: Any,
        initial: Any,
        steps: Any,
        first: Any,
    ) -> Any:
        return types.void(left, rows, cells, panel, out, out_rows, initial, steps, types.intp), generate

    return intrinsic(type_tile)


def _type_transpose(_: Any, source: Any, destination: Any) -> Any:
    """Transpose the 16 × 16 block at the start of `source`."""
    return types.void(source, destination), _generate_transpose


def _generate_transpose(context: Any, builder: Any, signature: Any, values: Any) -> None:
    source, destination = arguments(context, builder, signature, values)

    def quarter(array: Any, top: int, left: int) -> list[Any]:
        starts = [context.get_constant(types.intp, (top + row) * PANEL_WIDTH + left) for row in range(_HALF)]
        return [vector_at(builder, array, start, _HALF) for start in starts]

    for top in (0, _HALF):
        for left in (0, _HALF):
            rows = [builder.load(pointer, align=4) for pointer in quarter(source, top, left)]
            for bit in (1, 2, 4):  # swap this bit of the row's number with the same bit of the column's
                low = [lane if not lane & bit else _HALF + (lane ^ bit) for lane in range(_HALF)]
                high = [lane ^ bit if not lane & bit else _HALF + lane for lane in range(_HALF)]
                rows = [
                    shuffle(builder, rows[row & ~bit], rows[row | bit], high if row & bit else low)
                    for row in range(_HALF)
                ]
            for row, pointer in zip(rows, quarter(destination, left, top), strict=True):
                builder.store(row, pointer, align=4)


def _type_pack(_: Any, source: Any, rows: Any, panel: Any, sums: Any) -> Any:
    """Copy 16 values from each of the `rows` of `source` into `panel`, and add them up on to `sums[:16]`."""
    return types.void(source, rows, panel, sums), _generate_pack


def _generate_pack(context: Any, builder: Any, signature: Any, values: Any) -> None:
    source, rows, panel, sums = arguments(context, builder, signature, values)
    constant = rows.nitems.type
    result = vector_at(builder, sums, constant(0), PANEL_WIDTH)
    total = cgutils.alloca_once_value(builder, builder.load(result, align=4))
    with cgutils.for_range(builder, rows.nitems) as loop:
        start = builder.load(builder.gep(rows.data, [loop.index]))
        row = builder.load(vector_at(builder, source, start, PANEL_WIDTH), align=4)
        position = builder.mul(loop.index, constant(PANEL_WIDTH))
        builder.store(row, vector_at(builder, panel, position, PANEL_WIDTH), align=4)
        builder.store(builder.fadd(builder.load(total), row), total)
    builder.store(builder.load(total), result, align=4)


_six_rows, _four_rows, _two_rows = _tile_of(6, 1), _tile_of(4, 1), _tile_of(2, 1)
_six_wide_rows, _four_wide_rows = _tile_of(6, 2), _tile_of(4, 2)
transpose_block: Any = intrinsic(_type_transpose)
pack_panel: Any = intrinsic(_type_pack)
