import random

import pytest

from arbor.lab import Git
from arbor.lab.repo.replay import replay
from tests.support.projects import Project


@pytest.fixture
def replayed(tmp_path):
    git = Git(Project(tmp_path).path)

    def commit(text):
        blob = git("hash-object", "-w", "--stdin", stdin=text.encode()) if text else None
        return git.commit_on("HEAD", {"f": blob}, "").commit

    def run(*texts):
        done = replay(git, *map(commit, texts))
        return git.resolve(f"{done.tree}:f") and git.blob(f"{done.tree}:f").decode(), done.clashes

    return run


@pytest.mark.parametrize(
    ("before", "after", "onto", "result", "clashes"),
    [
        ("a: 1\nb: 0\n", "a: 1\nb: 2\n", "a: 0\nb: 0\n", "a: 0\nb: 2\n", []),
        ("a\nnew\nb", "a\nnew\nB", "a\nb", "a\nB", []),
        ("a: 1\n", "a: 2\n", "a: 0\n", "a: 2\n", ["f"]),
        ("a\n", "a\nb\n", None, "a\nb\n", ["f"]),
        ("a\n", None, "a\n", None, []),
    ],
)
def test_an_edit_is_made_beside_anothers_and_wins_where_they_clash(
    replayed, before, after, onto, result, clashes
):
    assert replayed(before, after, onto) == (result, clashes)


def test_edits_to_different_lines_always_combine(replayed):
    rng = random.Random(0)
    for _ in range(15):
        lines = [f"line {number}\n" for number in range(12)]
        sides = [rng.randrange(4) for _ in lines]

        def edited(*which, lines=lines, sides=sides):
            return "".join(
                line.upper() if side in which else line
                for line, side in zip(lines, sides, strict=True)
            )

        assert replayed(edited(), edited(1), edited(2)) == (edited(1, 2), [])
