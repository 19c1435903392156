"""Values as people type them, on the command line and in a file."""

from operator import attrgetter

import pytest

from arbor.config import Invocation
from arbor.config.loading.compose import compose
from arbor.errors import UsageError
from tests.support.projects import Project


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("budget.time", "8h", 28_800),
        ("budget.time", "1h30m", 5400),
        ("budget.time", "1e3", 1000),
        ("task.eval.timeout", "1.5 minutes", 90),
        ("budget.tokens", "2M", 2_000_000),
        ("budget.node.tokens", "500k", 500_000),
        ("budget.cost", "$20", 20),
        ("gate.false_merge_rate", "5%", 0.05),
        ("coordinator.merge_threshold", "5%", 5),
    ],
)
def test_a_value_means_the_same_on_the_command_line_and_in_a_file(tmp_path, key, typed, meant):
    project = Project(tmp_path)
    assert attrgetter(key)(project.settings(f"{key}={typed}").config) == meant
    for name in reversed(key.split(".")):
        typed = {name: typed}
    project.configure(**typed)
    assert attrgetter(key)(project.settings().config) == meant


@pytest.mark.parametrize(
    "typed", ["budget.time=1h30", "budget.time=2 weeks", "budget.cost=5%", "budget.tokens=2h"]
)
def test_an_unclear_value_is_refused_by_its_key(tmp_path, typed):
    with pytest.raises(UsageError, match=typed.partition("=")[0]):
        Project(tmp_path).settings(typed)


def test_a_list_of_paths_in_the_home_folder_needs_no_quotes(tmp_path):
    typed = Invocation(cwd=tmp_path, overrides=["sandbox.readable=[~/data/a b, /mnt/c]"])
    assert compose(typed).config.sandbox.readable == ["~/data/a b", "/mnt/c"]
