"""Studies whose code is a notebook, from an agent's first read to the user's branch."""

import asyncio
import json

import pytest

from arbor.agents.intake.files import IntakeFiles
from arbor.agents.llm.file_tools import read_tool, search_tool
from arbor.errors import UsageError
from arbor.lab import Git
from arbor.lab.repo.notebook_diffs import store
from arbor.lab.repo.notebook_file import read_cells
from arbor.lab.repo.replay import replay
from tests.support.labs import agents_worktree
from tests.support.model_server import ModelServer, Reply, call, in_turn
from tests.support.notebooks import ROW, markdown, notebook
from tests.support.projects import Project, also_real, outcomes

CELLS = [markdown("# Model"), "a = 1", "b = 1", "%matplotlib inline\nprint('score:', a + b)"]
NOTEBOOK = notebook(*CELLS, indent=2)
# Without IPython, each run starts ten times sooner.
TASK = {
    "eval": {"dev": 'python3 -S "$ARBOR_RUN_NOTEBOOK" train.ipynb', "test": None},
    "editable": ["*.ipynb"],
    "metric": {"exact": True},
}


def project_at(path, **config):
    files = {"train.ipynb": NOTEBOOK, "other.ipynb": notebook("1"), "torn.ipynb": NOTEBOOK[:-9]}
    return Project(path, files, task=TASK, **config)


def edit(old, new):
    return f"sed -i 's/{old}/{new}/' train.ipynb"


def use(tool, **arguments):
    return asyncio.run(tool.run(**arguments))


def sources(text):
    return [cell.source for cell in read_cells(text.encode())][1:3]


@also_real
def test_edits_of_two_cells_merge_and_reach_the_user_with_all_else_as_it_was(tmp_path, tier):
    project = project_at(tmp_path, coordinator={"parallel": 2})
    # The first also stores new outputs, as running the notebook in place would.
    rerun = edit('"outputs": \\[\\]', '"outputs": ["new output"]')
    tree = project.run(f"{edit('a = 1', 'a = 2')}; {rerun}", edit("b = 1", "b = 5"))
    assert tree.trunk.dev == 7

    expected = json.loads(NOTEBOOK)
    for cell, source in zip(expected["cells"][1:], ["a = 2", "b = 5"], strict=False):
        cell |= {"source": [source], "outputs": [], "execution_count": None}
    assert project.on_trunk("train.ipynb") == json.dumps(expected, indent=2)
    _, diff = project.arbor("diff", "ROOT", tree.trunk.id)
    assert "@@ cell 2" in diff and "-b = 1\n+b = 5" in diff and ROW not in diff

    # Meanwhile the user has run the notebook again, and added a cell.
    project.write({"train.ipynb": notebook(*CELLS, "c = 1", indent=2).replace(ROW, "fresh")})
    project.git("commit", "-qam", "Run it again")
    code, output = project.arbor("ship")
    assert code == 0, output
    request = (project.session().path / "PULL_REQUEST.md").read_text()
    assert "```diff\n" in request and "-a = 1\n+a = 2" in request and "fresh\\n" not in request
    code, output = project.arbor("merge")
    assert code == 0, output
    assert project.git("diff", "--name-only", "HEAD^") == "train.ipynb"
    merged = (project.path / "train.ipynb").read_text()
    assert merged.strip() == project.git("show", "research/x/ship:train.ipynb")
    assert sources(merged) == ["a = 2", "b = 5"]
    outputs = [cell["outputs"] for cell in json.loads(merged)["cells"][1:]]
    assert [it and it[0]["text"] for it in outputs] == [[], [], ["fresh\n"], ["fresh\n"]]


def test_a_seed_alone_a_broken_file_and_new_outputs_are_no_change_to_score(tmp_path):
    files = {"train.ipynb": notebook("seed = 1", "print('score: 1')")}
    project = Project(tmp_path, files, task=TASK)
    rerun = edit('"outputs": \\[\\]', '"outputs": ["new output"]')
    tree = project.run(edit("seed = 1", "seed = 2"), "echo new output >> train.ipynb", rerun)
    reasons = [tree.nodes[id].reason for id in "123"]
    assert "nothing but a seed" in reasons[0]
    assert "train.ipynb can't be read as a notebook" in reasons[1]
    assert tree.nodes["3"].code.tree == tree.root.code.tree
    assert not project.git("log", "--all", "--format=%h", "-Snew output", "--", "*.ipynb")


def test_an_executor_reads_edits_runs_and_diffs_cells(tmp_path):
    project = project_at(tmp_path)
    added = "b = 1\n\n# %% cell (code)\nb += 3"
    steps = [
        ("read", {"path": "train.ipynb"}),
        ("edit", {"path": "train.ipynb", "old": "b = 1", "new": added}),
        ("write", {"path": "new.ipynb", "content": "print('new', 6 * 7)"}),
        ("bash", {"command": "python3 -m venv --without-pip .venv && new.ipynb"}),
        ("diff", {}),
    ]
    with ModelServer(in_turn(Reply(calls=steps), call("finish", report="Done."))) as server:
        tree = project.run("Add", executor={"kind": "llm", "command": None}, llm=server.llm())
    assert outcomes(tree) == {"1": ("merged", 5)}
    read, _, _, ran, diff = server.requests[1].results
    assert "# %% cell 2 (code)\na = 1\n" in read
    assert "+# %% cell (code)\n+b += 3\n" in diff
    assert "new 42" in ran
    assert len(json.loads(project.on_trunk("train.ipynb"))["cells"]) == 5
    assert not any(ROW in request.text for request in server.requests)


def test_intake_reads_the_cells_of_the_users_own_file_and_never_a_damaged_one(tmp_path):
    files = IntakeFiles(project_at(tmp_path).settings())
    assert "a = 1" in use(read_tool(files), path="train.ipynb")
    assert use(search_tool(files), text="b = 1") == "train.ipynb:8: b = 1"
    assert use(search_tool(files), text=ROW) == "No line holds that text."
    with pytest.raises(UsageError, match=r"torn\.ipynb can't be read as a notebook"):
        use(read_tool(files), path="torn.ipynb")


def test_a_conflict_is_marked_inside_its_cell_and_must_be_resolved(tmp_path):
    project = project_at(tmp_path)
    git = Git(project.path)
    base = git("rev-parse", "HEAD")

    def commit(parent, *cells):
        blob = store(git, notebook(CELLS[0], *cells, CELLS[3], indent=2).encode())
        return git.commit_on(parent, {"train.ipynb": blob}, "Edit").commit

    ours = commit(base, "a = 2", "b = 1")
    with agents_worktree(project) as worktree:
        asyncio.run(worktree.open("merge", ours, commit(base, "a = 3", "b = 4"), since=base))
        assert worktree.conflicts == ["train.ipynb"]
        marked = "<<<<<<< this experiment\na = 2\n=======\na = 3\n>>>>>>> trunk"
        assert sources((worktree.root / "train.ipynb").read_text()) == [marked, "b = 4"]
        objections = asyncio.run(worktree.snapshot("Merge")).objections
    assert objections == ["train.ipynb still has conflict markers"]

    # Without an earlier edit, a later one leaves that cell as the user has it.
    alone = replay(git, ours, commit(ours, "a = 2", "b = 9"), base)
    cells = json.loads(git.blob(f"{alone.tree}:train.ipynb"))["cells"]
    assert (cells[1], cells[2]["source"]) == (json.loads(NOTEBOOK)["cells"][1], ["b = 9"])
