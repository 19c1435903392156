"""What a release stored still opens, and what it offered is still there. `record.py` made the data."""

import json
import tarfile
from pathlib import Path

import pytest

from arbor.views.data.summary import summary
from tests.released.record import KILLED_AT, public_names
from tests.support.projects import Project, outcomes

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def unpack(release, name, folder):
    with tarfile.open(release / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Project.at(folder / "repo")


def holds(now, then):
    """Fields may have been added since."""
    if isinstance(then, dict):
        return {key: holds(now[key], value) for key, value in then.items()}
    return [holds(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


@each_release
def test_every_public_name_is_still_there(release):
    now, then = public_names(), json.loads((release / "names.json").read_bytes())
    assert [name for kind, names in then.items() for name in names if name not in now[kind]] == []


@each_release
@pytest.mark.parametrize("name", KILLED_AT)
def test_a_stored_study_shows_the_same_and_resumes(release, name, tmp_path):
    project = unpack(release, name, tmp_path)
    then = json.loads((release / f"{name}.json").read_bytes())
    del then["repo"]
    assert holds(json.loads(project.arbor("show", "--json")[1]), then) == then

    tree = project.resume("ideas=['echo 60 > a.txt']")
    last = (
        0.8 if name == "implementing" else 0.6
    )  # its command runs again, on the edits that it had made
    assert outcomes(tree) == {
        "1": ("merged", 0.4),
        "2": ("done", 0.405),
        "3": ("failed", None),
        "4": ("merged", last),
        "5": ("merged", pytest.approx(last + 0.15)),
    }
    assert (tree.cycles, summary(tree)["best"]["final"]) == (5, tree.trunk.dev)
    assert project.git("rev-parse", "research/x/trunk") == tree.trunk.commit
    assert project.experiments() == {f"x-n{node.id}": node.dev for node in tree.walk()}
