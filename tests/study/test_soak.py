import pytest

from benchmarks.soak import soak


@pytest.mark.heavy
@pytest.mark.real
def test_a_study_and_its_ship_killed_at_random_moments_end_like_ones_left_alone(tmp_path):
    figures = soak(tmp_path, kills=3, ship_kills=1, experiments=8)
    assert figures["piles"] and figures["overtakes"] == 1
