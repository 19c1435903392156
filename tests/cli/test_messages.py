"""What a newcomer reads as a study starts: each thing once, and an error's cause first."""

from collections import Counter

import pytest

from arbor.errors import UsageError
from arbor.gate.conditions import NO_HELD_OUT
from arbor.tree import events as ev, inbox
from tests.support.projects import EVAL, Project

WINNER = "echo 5 > src/a.txt"


def opening_of(output):
    """Return what was printed before the first experiment, with its lines unwrapped."""
    opening, has_begun, _ = output.partition("experiment 1 of")
    assert has_begun, output
    return " ".join(opening.split())


def notes(project):
    return [event.text for event in project.events() if isinstance(event, ev.Noted)]


@pytest.mark.parametrize("command", ["run", "start"])
def test_each_term_and_warning_is_said_once_before_the_first_experiment(tmp_path, command):
    project = Project(tmp_path, ideas=[WINNER], task={"eval": {"test": None}})
    _, output = project.arbor(command, "--yes", "--run-name=x", "llm.temperature=0.5")

    once_each = [
        NO_HELD_OUT.problem,
        "llm.temperature has no effect",
        "(now src/base.txt)",
        "gains will merge as unproven",
        "These estimates",
    ]
    opening = opening_of(output)
    assert {words: opening.count(words) for words in once_each} == Counter(once_each)
    # Other views read the journal, so it holds what the screen had shown already.
    assert any(note.startswith("Editable:") for note in notes(project))


def test_what_happens_again_during_a_study_is_said_again(tmp_path):
    project = Project(tmp_path, ideas=[WINNER, "true"])
    unanswered_reviews = "ui.mode=review", "ui.answer_timeout=0.01", "ui.unanswered=approve"
    _, output = project.arbor("run", "--yes", *unanswered_reviews)
    assert output.count("Nobody answered") == 2


def test_an_output_with_no_score_is_explained_before_it_is_quoted(tmp_path):
    project = Project(tmp_path, {"eval.sh": "seq 100 130; seq -s, 300; echo 'got 71 right'"})
    with pytest.raises(UsageError) as refusal:
        project.run(WINNER)

    lines = str(refusal.value).splitlines()
    assert lines[1].startswith('Cause: the evaluation\'s output has no "score"')
    assert "  got 71 right" in lines[2:]
    assert max(len(line) for line in lines[2:]) < 200
    # Whatever is shared is cut at these words, so nothing of the log may come before them.
    assert 'has no "score"' not in refusal.value.public.partition("Last lines:")[0]


def test_a_file_that_the_evaluation_writes_is_not_listed_as_editable(tmp_path):
    files = {"eval.sh": f"echo 2 > metrics.json\n{EVAL}", "metrics.json": "1\n"}
    project = Project(tmp_path, files)
    project.run("true")
    [editable] = [note for note in notes(project) if note.startswith("Editable:")]
    assert editable.endswith("(now src/base.txt).")


def test_with_no_script_to_protect_the_user_is_told_how_to_name_one(tmp_path):
    project = Project(tmp_path, task={"eval": {"dev": "echo score: 1", "test": None}})
    _, output = project.arbor("check", "--repeats=1")
    protected = " ".join(output.split()).partition("Protected")[2].partition("Sandbox")[0]
    assert "task.protected" in protected


@pytest.mark.parametrize("verb", ["pause", "abort"])
def test_a_control_that_comes_while_a_study_closes_does_not_act_on_its_resume(tmp_path, verb):
    project = Project(tmp_path)

    def send_while_closing(tree, event):
        if isinstance(event, ev.Digested):
            inbox.send(project.session(), inbox.Command(verb=verb))
            inbox.send(project.session(), inbox.Command(verb="steer", text="Go lower."))

    project.run(WINNER, listener=send_while_closing)
    assert notes(project)[-1].startswith(f"/{verb} came as the study was stopping")

    tree = project.resume(f"ideas=['{WINNER}', 'echo 9 > src/a.txt']")
    assert tree.nodes["2"].status == "merged"
    assert tree.steering == ["Go lower."]


def test_code_comes_first_among_the_editable_files(tmp_path):
    pictures = {f"assets/{number}.png": "" for number in range(10)}
    project = Project(tmp_path, {**pictures, "src/model.py": ""})
    project.run("true")
    [editable] = [note for note in notes(project) if note.startswith("Editable:")]
    assert "(now src/model.py, assets/" in editable
