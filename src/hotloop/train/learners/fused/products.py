"""Matrix products: by BLAS, except for the small ones that it is slow at."""

from llvmlite import binding

from hotloop.train.arrays import Floats, aligned_zeros
from hotloop.train.jit import subroutine
from hotloop.train.learners.fused.blas import sgemm
from hotloop.train.learners.fused.tile import TILE_COLUMNS, TILE_ROWS, copy_lanes, multiply_tile

# Tiles pay while the panel fits the first-level cache and the left matrix the second.
_MAX_TILED_INNER = 256
_MAX_TILED_LEFT_SIZE = 256 * 256


def tiles_suit_this_cpu() -> bool:
    """The tile is shaped for AVX2. With AVX-512, and on ARM, BLAS has wider or better-shaped kernels."""
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:
        return False
    return bool(features.get("avx2") and features.get("fma") and not features.get("avx512f"))


def make_panel() -> Floats:
    """Room for `multiply` to work in. An empty panel leaves every product to BLAS."""
    rows = _MAX_TILED_INNER + 1 if tiles_suit_this_cpu() else 0
    return aligned_zeros(rows * TILE_COLUMNS).reshape(rows, TILE_COLUMNS)


@subroutine
def multiply(
    left: Floats, left_transposed: bool, right: Floats, right_transposed: bool, bias: Floats, out: Floats, panel: Floats
) -> None:
    """`out = left @ right + bias`. Either matrix may stand for its transpose, and `bias` may be empty."""
    rows, columns = out.shape
    inner = left.shape[0] if left_transposed else left.shape[1]
    if columns % TILE_COLUMNS or inner >= panel.shape[0] or left.size > _MAX_TILED_LEFT_SIZE:
        sgemm(left, left_transposed, right, right_transposed, out)
        for row in range(rows):
            for column in range(bias.size):
                out[row, column] += bias[column]
        return

    row_stride, inner_stride = (1, rows) if left_transposed else (inner, 1)
    panel = panel[: inner + 1]
    for column in range(0, columns, TILE_COLUMNS):
        _pack_panel(right, right_transposed, bias, column, panel)
        for row in range(0, rows, TILE_ROWS):
            multiply_tile(left, row_stride, inner_stride, panel, out, row, column)


@subroutine
def _pack_panel(right: Floats, right_transposed: bool, bias: Floats, first_column: int, panel: Floats) -> None:
    """Copy the columns of `right` that one tile needs, with their bias as a last row."""
    inner = panel.shape[0] - 1
    if right_transposed:
        for position in range(inner):
            copy_lanes(right, first_column * inner + position, inner, panel, position)
    else:
        for position in range(inner):
            copy_lanes(right, position * right.shape[1] + first_column, 1, panel, position)
    for lane in range(TILE_COLUMNS):
        panel[inner, lane] = bias[first_column + lane] if bias.size else 0
