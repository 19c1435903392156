from benchmarks.soak import soak


def test_a_study_killed_at_random_moments_ends_like_one_left_alone(tmp_path):
    assert soak(tmp_path, kills=4, experiments=5)["merged"] == 2
