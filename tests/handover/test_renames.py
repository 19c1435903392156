"""Edits follow renamed files, and never bring back or overwrite one."""

import pytest

from arbor.lab import Git
from arbor.lab.repo.renames import replay_with_renames
from tests.support.projects import Project

TEXT = "".join(f"line {number}\n" for number in range(10))
OURS = TEXT.replace("line 1", "ours")
THEIRS = TEXT.replace("line 8", "theirs")
BOTH = OURS.replace("line 8", "theirs")


@pytest.mark.parametrize(
    ("after", "onto", "expected"),
    [
        ({"a": OURS}, {"b": THEIRS}, {"b": BOTH}),
        ({"b": OURS}, {"a": THEIRS}, {"b": BOTH}),
        ({"b": OURS}, {"b": THEIRS}, {"b": BOTH}),
        ({}, {"b": TEXT}, "a"),
        ({"a": f"{TEXT}more\n"}, {"a": "import b\n", "b": TEXT}, "a"),
        ({"a": OURS}, {"a": TEXT.replace("line 2", "theirs")}, "a"),
        ({"a": OURS}, {"a": BOTH}, {"a": BOTH}),
        ({"a": TEXT, "b": "new\n"}, {"a": TEXT, "b": "mine\n"}, "b"),
        ({"b": TEXT}, {}, "a"),
        ({"a": OURS}, {}, "a"),
        ({"b": TEXT}, {"c": TEXT}, "a"),
        ({"b": TEXT}, {"a": TEXT, "b": "mine\n"}, "a"),
        ({"a": TEXT, "b/c": "new\n"}, {"a": TEXT, "b": "mine\n"}, "b"),
        ({"a": TEXT, "b": "new\n"}, {"a": TEXT, "b/c": "mine\n"}, "b/c"),
    ],
)
def test_an_edit_follows_its_file_or_else_clashes(tmp_path, after, onto, expected):
    git = Git(Project(tmp_path).path)

    def tree(files):
        blobs = {
            path: git("hash-object", "-w", "--stdin", stdin=text.encode())
            for path, text in files.items()
        }
        return git.commit_on("HEAD", blobs, "").tree

    replayed = replay_with_renames(git, tree({"a": TEXT}), tree(after), tree(onto))
    if isinstance(expected, str):
        assert expected in replayed.clashes
    else:
        assert (replayed.tree, replayed.clashes) == (tree(expected), [])
