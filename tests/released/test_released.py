"""What a release stored still opens and goes on, and what it offered is still there.

`record.py` made the data. Each study is unpacked in a new place, so its repository has moved too.
"""

import json
import tarfile
from pathlib import Path

import pytest

from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from tests.released.names import public_names
from tests.support.projects import Project, outcomes, summary

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/names.json"))
STUDIES = sorted(
    path.relative_to(HERE).as_posix().removesuffix(".tar.xz") for path in HERE.glob("*/*.tar.xz")
)
BACKENDS = {"bubblewrap": Bubblewrap, "landlock": Landlock}
# In these, the kill left a checkout that was laid out for one sandbox.
KILLED_IN_A_CHECKOUT = ("implementing", "measuring", "resolving")
# The node whose executor was at work, and so runs again on the edits that it had made.
EDITED_NODE = {"implementing": "4", "resolving": "2"}
# A new experiment is dear, so only these get one. In the others, a node is still under way.
GIVEN_A_NEW_IDEA = ("finished", "carrying", "promoting", "merging_pile")
# `make test` resumes these, which cover both releases and both sandboxes. The rest are heavy.
QUICK_RESUMES = [
    ("6aa020e/finished", None),
    ("6aa020e/gating", None),
    ("6aa020e/implementing-bubblewrap", "landlock"),
    ("63c06bb/implementing", None),
    ("63c06bb/measuring-bubblewrap", "bubblewrap"),
    ("63c06bb/merging_pile-bubblewrap", None),
]
NEW_IDEA = "ideas=['echo 60 > a.txt']"
NEW_GAIN = 0.15


def scenario_of(study):
    return Path(study).name.partition("-")[0]


def resumes():
    """Yield each study with each back end that it is resumed under. None is the stored setting."""
    for study in STUDIES:
        was_sandboxed = study.endswith(tuple(BACKENDS))
        if was_sandboxed and scenario_of(study) in KILLED_IN_A_CHECKOUT:
            yield from ((study, backend) for backend in BACKENDS)
        else:
            yield study, None


def resumes_in_tiers():
    cases = list(resumes())
    assert set(QUICK_RESUMES) <= set(cases)
    for case in cases:
        marks = [] if case in QUICK_RESUMES else [pytest.mark.heavy]
        yield pytest.param(*case, marks=marks)


def unpack(study, folder):
    with tarfile.open(HERE / f"{study}.tar.xz") as archive:
        # The default filter would refuse the absolute links in a sandbox's folders. Python has
        # no filters before 3.11.4, and so no argument for one.
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(folder)
    return Project.at(folder / "repo")


def with_fields_of(now, then):
    """Return `now` without the fields that have been added since `then`."""
    if isinstance(then, dict):
        return {key: with_fields_of(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [with_fields_of(*pair) for pair in zip(now, then, strict=True)]
    return now


def expected_outcomes(study, gets_new_idea):
    """Return each node's status and dev score once the study has been resumed."""
    scenario = scenario_of(study)
    nodes = [("merged", 0.4)]
    if scenario == "resolving":
        nodes.append(("merged", 0.575))
    elif scenario == "carrying":
        nodes.append(("merged", 0.405))
    elif scenario != "baseline":
        # The first release didn't carry small gains, and its studies keep that rule.
        carries = not study.startswith("6aa020e") and scenario != "promoting"
        last_score = 0.8 if scenario == "implementing" else 0.6
        nodes.append(("merged" if carries else "done", 0.405))
        nodes.append(("failed", None))
        nodes.append(("merged", last_score + 0.005 if carries else last_score))
    if gets_new_idea:
        nodes.append(("merged", nodes[-1][1] + NEW_GAIN))
    return {
        str(number): (status, pytest.approx(score))
        for number, (status, score) in enumerate(nodes, start=1)
    }


@pytest.mark.parametrize("release", RELEASES)
def test_every_public_name_is_still_there(release):
    now = public_names()
    then = json.loads((HERE / release / "names.json").read_bytes())
    assert [name for kind, names in then.items() for name in names if name not in now[kind]] == []


@pytest.mark.parametrize(("study", "backend"), list(resumes_in_tiers()))
def test_a_stored_study_shows_the_same_and_resumes(study, backend, tmp_path):
    gets_new_idea = scenario_of(study) in GIVEN_A_NEW_IDEA
    overrides = [NEW_IDEA] if gets_new_idea else []
    if backend:
        if problem := BACKENDS[backend].probe():
            pytest.skip(problem)
        overrides.append(f"sandbox.backend={backend}")
    project = unpack(study, tmp_path)

    shown_then = (HERE / f"{study}.json").read_text(encoding="utf-8")
    # No process runs a stored study, so no node of it is called running any more.
    then = json.loads(shown_then.replace('"running"', '"unfinished"'))
    del then["repo"]
    now = json.loads(project.arbor("show", "--json")[1])
    if now["proof"] != "none":
        # These studies hid nothing from their agents, so what they merged is no longer proven.
        missing = [gap["condition"] for gap in now["headline"]["missing"]]
        assert (now["proof"], missing) == ("unproven", ["held_out"])
        then.pop("proof", None)
        for field in ("sentence", "standing", "interval"):
            then.get("headline", {}).pop(field, None)
    assert with_fields_of(now, then) == then

    tree = project.resume(*overrides)
    reasons = {node.id: node.reason for node in tree.walk()}
    expected = expected_outcomes(study, gets_new_idea)
    assert outcomes(tree) == expected, reasons
    assert tree.cycles == len(expected)
    assert summary(tree)["best"]["final"] == tree.trunk.dev
    assert project.git("rev-parse", "research/x/trunk") == tree.trunk.commit
    assert project.experiments() == {f"x-n{node.id}": node.dev for node in tree.walk()}

    edited_node = EDITED_NODE.get(scenario_of(study))
    if edited_node and (project.path / "executor.sh").exists():
        # That executor reports `git status` and `git log`, which ends at the user's commit.
        report = tree.nodes[edited_node].report.rpartition("On merging trunk:")[2]
        lines = [line.strip() for line in report.splitlines()]
        assert "M b.txt" in lines, report
        assert lines[-1] == "Start", report
