"""In each sandbox, what only the held-out run opens is kept from agents, with no setting."""

import pytest

from arbor.tree import events as ev
from tests.support.projects import EVAL

MARKER = "A-HELD-OUT-ROW\n"
# No command names these files. The rows are too many bytes to be copied for the first runs.
SCRIPT = f"cat labels/$1.csv rows/$1.csv > /dev/null || exit\n{EVAL}"
PEEK = (
    "cat labels/*.csv rows/*.csv > seen.txt; git cat-file --batch-all-objects --batch >> seen.txt"
)


@pytest.fixture
def project(sealed, tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.lab.repo.inputs._MAX_COPIED_BYTES", 0)
    tracked = {"eval.sh": SCRIPT, "labels/dev.csv": "dev labels\n", "labels/test.csv": MARKER}
    ignored = {"rows/dev.csv": "dev rows\n", "rows/test.csv": MARKER, "rows/export.csv": MARKER}
    return sealed(tmp_path, tracked, ignored)


def test_an_agent_cant_read_what_only_the_held_out_run_opens(project):
    tree = project.run(f"{PEEK}; echo 1 > src/a.txt")
    assert tree.sharing.hidden == ["labels/test.csv", "rows/test.csv", "rows/export.csv"]
    assert tree.nodes["1"].status == "merged"
    seen = project.git(
        "grep", "-aoh", "-e", "dev rows", "-e", "HELD-OUT", "research/x/trunk", "--", "seen.txt"
    )
    assert seen == "dev rows"
    notes = [event.text for event in project.events() if isinstance(event, ev.Noted)]
    assert any(note.startswith("Hidden: labels/test.csv, rows/test.csv") for note in notes)


@pytest.mark.heavy
def test_a_file_that_dev_needs_without_opening_it_stays_readable_and_is_known_to(project):
    dev = "test -s labels/test.csv && sh eval.sh dev"
    tree = project.run(task={"eval": {"dev": dev}})
    assert "labels/test.csv" in tree.sharing.exposed
