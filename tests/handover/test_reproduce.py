"""The line that reproduces the best result changes nothing of the user's."""

import os
import subprocess
import sys
import zipfile

import pytest

from arbor.lab.dvc import clone_inputs
from arbor.lab.dvc.clone_inputs import inputs_to_copy
from arbor.lab.repo.written import files_in
from arbor.views.data.next_steps import commands
from tests.support.projects import BIN, Project, needs_sandbox


def write_wheel(folder, version):
    path = folder / f"bonus-{version}-py3-none-any.whl"
    info = f"bonus-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("bonus.py", f"POINTS = {version}\n")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: bonus\nVersion: {version}"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        wheel.writestr(f"{info}/RECORD", f"bonus.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n")
    return path


def contents(*folders):
    paths = [folder / name for folder in folders for name in files_in(folder)]
    return {path: path.read_bytes() for path in paths if path.is_file() and path.suffix != ".pyc"}


@needs_sandbox
@pytest.mark.real
@pytest.mark.heavy
def test_neither_the_setup_nor_the_winner_changes_the_users_packages_or_data(tmp_path, monkeypatch):
    repo = tmp_path / "repo"
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}:{BIN}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    repo.mkdir()
    wheel = write_wheel(repo, 2).name
    files = {
        "run.sh": 'echo "score: $(($(sh model.sh) + $(cat data/n)))"\n',
        "model.sh": "echo 0\n",
    }
    task = {"setup": f"pip install --no-index {wheel}", "eval": {"dev": "sh run.sh", "test": None}}
    project = Project(repo, files, {"data/n": "10"}, task=task)
    winner = (
        "python -c 'import bonus; print(bonus.POINTS)'; (echo 0 > data/cache) 2>/dev/null; true"
    )
    tree = project.run(f'echo "{winner}" > model.sh')
    assert tree.trunk.dev == 12

    install = [venv / "bin/pip", "install", "-q", "--no-index", write_wheel(tmp_path, 1)]
    subprocess.run(install, check=True)
    before = contents(venv, repo)
    line = commands(tree)["Reproduce the best"].removesuffix(")")
    done = subprocess.run(
        f"{line} && cat .arbor-eval/metrics.json)", shell=True, capture_output=True
    )
    assert b'"score": 12' in done.stdout, done.stderr
    assert contents(venv, repo) == before


def test_inputs_are_copied_unless_they_are_too_large_or_lead_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(clone_inputs, "_MAX_BYTES", 200_000)
    for name in ("small", "large", "linking", "node_modules"):
        (tmp_path / name).mkdir()
    (tmp_path / "small/rows").write_bytes(b"1")
    (tmp_path / "large/rows").write_bytes(bytes(300_000))
    (tmp_path / "node_modules/rows").write_bytes(bytes(300_000))
    (tmp_path / "linking/rows").symlink_to("../large/rows")
    names = [path.name for path in tmp_path.iterdir()]
    assert inputs_to_copy(tmp_path, names, installs=False) == {"small"}
    assert inputs_to_copy(tmp_path, names, installs=True) == {"small", "node_modules"}
