"""Scores and gains are written with the digits that matter."""

import pytest
from hypothesis import given, settings, strategies as st

from arbor.digits import ScoreFormat, rough, rough_gain
from arbor.gate.statistics import is_close
from arbor.views.data.gain_text import between


@pytest.mark.parametrize(
    ("scores", "written", "gain"),
    [
        ([0.519551, 0.652432], ["0.5196", "0.6524"], "+0.1329"),
        ([0.662601, 0.665026], ["0.6626", "0.6650"], "+0.0024"),
        ([50, 62.5], ["50", "62.5"], "+12.5"),
        ([0.9999121, 0.9999637], ["0.999912", "0.999964"], "+0.000052"),
        ([1234567.891, 1234321.123], ["1234568", "1234321"], "-247"),
        ([3.21234e-9, 2.5e-9], ["3.212e-09", "2.5e-09"], "-7.12e-10"),
        ([0.31234567, 4.56789e20], ["0.3123", "4.568e+20"], "+4.568e+20"),
        ([0.1 + 0.2, 0.3 + 0.1], ["0.3", "0.4"], "+0.1"),
        ([0, 0], ["0", "0"], "0"),
    ],
)
def test_a_pair_of_scores_and_its_gain(scores, written, gain):
    digits = ScoreFormat.of(scores)
    assert [digits.score(score) for score in scores] == written
    assert digits.gain(scores[1] - scores[0]) == gain


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(-1e30, 1e30), st.integers(-11, 0), st.floats(-1e3, 1e3))
def test_different_scores_never_look_alike(score, exponent, other):
    near = score * (1 + 10.0**exponent)
    digits = ScoreFormat.of([score, near, other, None])
    assert is_close(score, near) or digits.score(score) != digits.score(near)


def test_an_intervals_ends_share_a_notation():
    assert between((0.000059, 0.0175)) == "+0.000059 to +0.0175"


@pytest.mark.parametrize(
    ("value", "written", "as_gain"),
    [(131.4, "130", "+131"), (27345, "27000", "+27300"), (-0.012345, "-0.012", "-0.0123")],
)
def test_an_estimate_has_few_digits_and_no_exponent(value, written, as_gain):
    assert (rough(value), rough_gain(value)) == (written, as_gain)
