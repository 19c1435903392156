"""What Arbor takes for protected, editable, hidden and input is said at the start, and stays."""

from arbor.guesses.evaluator import Evaluator
from arbor.tree import events as ev
from tests.support.projects import EVAL, Project, outcomes


def notes_before_any_idea(project):
    notes = []
    for event in project.events():
        if isinstance(event, ev.Proposed):
            break
        if isinstance(event, ev.Noted):
            notes.append(event.text)
    return "\n".join(notes)


def test_a_node_is_void_only_for_a_file_that_the_user_was_told_of(tmp_path):
    files = {"gold.csv": "1\n", "params.yaml": "test_size: 1\n", "dev.csv": "1", "test.csv": "2"}
    task = {"eval": {"test": "sh eval.sh test gold.csv test.csv"}}
    project = Project(tmp_path, files, {"rows.csv": "1\n"}, task=task)
    closed = ["eval.sh", "gold.csv", ".gitattributes", "params.yaml", "dev.csv"]
    tree = project.run(*(f"echo '# test_size: 2' > {name}" for name in closed))
    told = notes_before_any_idea(project)
    for number, name in enumerate(closed, start=1):
        assert name in tree.nodes[str(number)].reason
        assert name in told
    assert "Inputs: rows.csv" in told


def test_the_guesses_stay_the_same_on_resume(tmp_path, monkeypatch):
    files = {"eval.sh": f"[ ! -e later.csv ] || exit\n{EVAL}", "gold.csv": "1\n"}
    task = {"eval": {"test": "sh eval.sh test gold.csv"}}
    project = Project(tmp_path, files, {"later.csv": ""}, task=task)
    (tmp_path / "later.csv").unlink()
    project.run("true")

    (tmp_path / "later.csv").write_text("1\n")
    guesses_otherwise = Evaluator(scripts=["src/base.txt"], tests=[], keys=[])
    monkeypatch.setattr("arbor.lab.repo.protection.find_evaluator", lambda *_: guesses_otherwise)
    tree = project.resume("ideas=['true', 'test ! -e gold.csv && echo 1 > src/base.txt']")
    assert outcomes(tree)["2"] == ("merged", 51)
    notes = [event.text for event in project.events() if isinstance(event, ev.Noted)]
    assert any("go without them: later.csv" in note for note in notes)
