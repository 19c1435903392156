"""How the curves of an interrupted run are joined to those of its next try."""

import pytest

from arbor.curves import read_curves
from arbor.curves.joining import join_tries
from arbor.curves.stored import StoredPlots


def plots(text, path="log.csv", **fields):
    return StoredPlots(curves=read_curves({path: text.encode()}).curves, **fields)


def values(joined):
    return {curve.name: [value for _, value in curve.points] for curve in joined.curves}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("step,loss\n2,5\n3,4\n", {"loss": [9, 8, 5, 4]}),
        ("step,loss\n0,3\n1,2\n", {"loss": [3, 2]}),
        ("step,acc\n0,1\n", {"acc": [1], "loss": [9, 8, 7]}),
        ("loss\n5\n4\n", {"loss": [5, 4], "loss (earlier try)": [9, 8, 7]}),
    ],
    ids=["goes on", "starts over", "had ended", "has no steps"],
)
def test_each_step_is_drawn_once_and_none_is_lost(later, expected):
    assert values(join_tries(plots("step,loss\n0,9\n1,8\n2,7\n"), plots(later))) == expected


def test_a_step_that_was_taken_again_is_not_counted():
    joined = join_tries(plots("step,loss\n0,9\n1,nan\n"), plots("step,loss\n1,5\n"))
    assert [(curve.logged, curve.nan) for curve in joined.curves] == [(2, 0)]


def test_a_curve_is_as_private_as_its_start():
    private = {"with_answers": ["a/log.csv"], "with_held_out": ["a/log.csv"]}
    earlier = plots("step,loss\n0,9\n", "a/log.csv", **private)
    joined = join_tries(earlier, plots("step,loss\n1,5\n", "b/log.csv"))
    assert values(joined) == {"loss": [9, 5]}
    assert joined.with_answers == joined.with_held_out == ["a/log.csv", "b/log.csv"]
