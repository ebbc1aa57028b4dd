"""Student's t, against SciPy's."""

import math

import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.students_t import t_factor


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 200), st.sampled_from([0.95, 0.98, 0.99]))
def test_the_factor_is_scipys(degrees, confidence):
    assert t_factor(degrees, confidence) == pytest.approx(scipy.stats.t.ppf((1 + confidence) / 2, degrees), rel=1e-9)


def test_degrees_of_freedom_round_down_and_may_be_endless():
    assert t_factor(2.9, 0.95) == t_factor(2, 0.95)
    assert t_factor(0.5, 0.95) == t_factor(1, 0.95)
    assert t_factor(math.inf, 0.95) == pytest.approx(1.96, abs=1e-3)
