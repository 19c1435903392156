"""What runs by hand runs in each sandbox, with no setting."""

import os
import shutil
import subprocess

import pytest

from arbor.errors import UsageError
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from arbor.lab.sandbox.unsealed import Unsealed
from tests.support.labs import DEV_ONLY, as_agent, baseline_score
from tests.support.projects import BIN, EVAL, Project, outcomes

WIN = "echo 1 > src/a.txt"
WORKERS = """import multiprocessing, os, pty, ctypes
from multiprocessing import shared_memory
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    memory = shared_memory.SharedMemory(create=True, size=8)
    memory.buf[0] = 7
    again = shared_memory.SharedMemory(memory.name)
    assert again.buf[0] == 7
    memory.unlink()
    leader, follower = pty.openpty()
    os.write(follower, b"x")
    assert os.read(leader, 1) == b"x"
    assert ctypes.CDLL(None).tmpfile()
"""
JOBLIB = """import joblib, numpy
sums = joblib.Parallel(2)(joblib.delayed(numpy.sum)(numpy.ones(500_000)) for _ in "ab")
assert sums == [500_000] * 2
"""


@pytest.mark.parametrize(
    "script", [WORKERS, pytest.param(JOBLIB, marks=pytest.mark.heavy)], ids=["python", "joblib"]
)
def test_worker_processes_shared_memory_and_terminals_work(sealed, tmp_path, script):
    files = {
        "workers.py": script,
        "eval.sh": f"set -e; {BIN}/python -W error::UserWarning workers.py\n{EVAL}",
    }
    assert baseline_score(sealed(tmp_path, files)) == 50


def test_shared_memory_carries_nothing_from_a_held_out_run(sealed, tmp_path):
    name = f"/dev/shm/left-{os.getpid()}"
    test = f"echo held-out 1<> {name} && sh eval.sh test"
    tree = sealed(tmp_path).run(f"cat 0<> {name}; echo looked", task={"eval": {"test": test}})
    assert (tree.root.test, tree.nodes["1"].report) == (50, "looked")
    assert not os.path.lexists(name)


def test_a_folder_with_a_hidden_part_can_be_globbed_and_that_part_keeps_its_names(
    sealed, tmp_path, home
):
    for name in ("dev_1", "dev_2", "test/cat/1"):
        (home / "shards" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "shards" / name).write_text("row\n")
    project = sealed(tmp_path, {"eval.sh": f"echo score: $(cat {home}/shards/dev_* | wc -l)"})
    project.configure(task={"hidden": [f"{home}/shards/test"]}, sandbox={"readable": ["~/shards"]})
    assert baseline_score(project) == 2
    listing = as_agent(project, f"find {home}/shards 2> /dev/null")
    assert "dev_2" in listing
    assert "/cat" not in listing


def test_tools_can_search_every_folder_above_theirs(sealed, home):
    search = """import dotenv, pathlib
dotenv.load_dotenv()
for folder in pathlib.Path.cwd().parents:
    if folder != pathlib.Path("/tmp"):
        list(folder.iterdir())
    for name in (".editorconfig", "Cargo.toml", ".eslintrc"):
        if (folder / name).exists():
            (folder / name).read_text()
"""
    (home / ".editorconfig").write_text("root = true\n")
    files = {
        "search.py": search,
        ".eslintrc": "{}",
        "Cargo.toml": "",
        "eval.sh": f"set -e; {BIN}/python search.py\n{EVAL}",
    }
    assert baseline_score(sealed(home / "code/repo", files, {".env": "A=b"})) == 50


needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")


def workspace(make, path):
    """An npm workspace, whose own package is linked into `node_modules`."""
    program = 'console.log("score:", require("@app/core").value + require("library"))'
    files = {
        "packages/core/index.js": "exports.value = 1",
        "eval.sh": f"node -e '{program}'",
        ".gitignore": "node_modules\narbor.yaml\n",
    }
    ignored = {"node_modules/library/index.js": "module.exports = 10"}
    project = make(path, files, ignored, task=DEV_ONLY)
    (path / "node_modules/@app").mkdir()
    (path / "node_modules/@app/core").symlink_to("../../packages/core")
    return project


@needs_node
def test_a_workspace_runs_the_nodes_own_package(sealed, tmp_path):
    tree = workspace(sealed, tmp_path).run("sed -i s/1/2/ packages/core/index.js")
    assert outcomes(tree) == {"1": ("merged", 12)}


@needs_node
def test_a_workspace_runs_the_nodes_own_package_without_a_sandbox(tmp_path):
    project = workspace(Project, tmp_path)
    tree = project.run("sed -i s/1/2/ packages/core/index.js", sandbox={"mode": "off"})
    assert outcomes(tree) == {"1": ("merged", 12)}


def test_an_environment_that_is_named_after_the_projects_path_is_found(sealed, home, monkeypatch):
    """The stand-in finds it as Poetry does: by $VIRTUAL_ENV, or else by the folder."""
    environment = home / ".cache/pypoetry/virtualenvs/repo-abc"
    subprocess.run([BIN / "python", "-m", "venv", "--without-pip", environment], check=True)
    (next(environment.glob("lib/*/site-packages")) / "repo.pth").write_text(f"{home}/repo/lib\n")
    (home / "bin").mkdir()
    (home / "bin/poetry").write_text(f"""#!/bin/sh
[ -n "$VIRTUAL_ENV" ] || [ "$PWD" != {home}/repo ] || VIRTUAL_ENV={environment}
if [ "$1" = env ]; then echo "$VIRTUAL_ENV"; else shift 2; exec "$VIRTUAL_ENV/bin/python" "$@"; fi
""")
    (home / "bin/poetry").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    script = """poetry run python -c 'import model; print("score:", model.VALUE)'"""
    files = {"poetry.lock": "", "lib/model.py": "VALUE = 1", "eval.sh": script}
    project = sealed(home / "repo", files, task=DEV_ONLY)
    assert outcomes(project.run("echo VALUE = 2 > lib/model.py")) == {"1": ("merged", 2)}


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (Unsealed.wrap, "The seal does not hold.* could read"),
        (lambda *_: "echo no room >&2", "could not start.*no room"),
    ],
)
def test_a_study_refuses_a_seal_that_does_not_work(
    sealed, tmp_path, home, monkeypatch, wrap, message
):
    project = sealed(tmp_path / "repo")
    for backend in (Bubblewrap, Landlock):
        monkeypatch.setattr(backend, "wrap", wrap)
    with pytest.raises(UsageError, match=message):
        project.run(WIN)
    assert not project.events()
    assert not [*tmp_path.rglob(".arbor-seal*"), *home.glob(".arbor-seal*")]
