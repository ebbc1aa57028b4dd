import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.train.jit import kernel
from hotloop.train.learners.fused.products import multiply
from hotloop.train.learners.fused.tile import TILE_COLUMNS

compiled_multiply = kernel(multiply)
sizes = st.integers(1, 20) | st.sampled_from([16, 32, 255, 256, 257])


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(sizes, sizes, sizes, st.booleans(), st.booleans(), st.booleans(), st.sampled_from([0, 257]))
def test_products_match_numpy_and_stay_in_bounds(
    rows, inner, columns, left_transposed, right_transposed, has_bias, panel_rows
):
    """The panel decides between tiles and BLAS, so both are tested whatever this machine's CPU."""
    generator = np.random.default_rng(0)
    left, right = (generator.standard_normal(shape, np.float32) for shape in [(rows, inner), (inner, columns)])
    bias = generator.standard_normal(columns if has_bias else 0, np.float32)
    fenced = np.full((rows + 12, columns), np.nan, np.float32)

    compiled_multiply(
        left.T.copy() if left_transposed else left, left_transposed,
        right.T.copy() if right_transposed else right, right_transposed,
        bias, fenced[6:-6], np.zeros((panel_rows, TILE_COLUMNS), np.float32),
    )  # fmt: skip

    np.testing.assert_allclose(fenced[6:-6], left.astype(float) @ right + (bias if has_bias else 0), atol=1e-4)
    assert np.isnan(fenced[:6]).all() and np.isnan(fenced[-6:]).all()
