"""An evaluation that runs an installed copy of the code is refused."""

import os
import sysconfig
import venv

import pytest

from arbor.errors import UsageError
from tests.support.projects import Project

SCORE = "from solver import POINTS\nprint('score:', POINTS)\n"


def python_project(tmp_path, command):
    """Return a project of which an older version is installed, as `pip install .` leaves it."""
    environment = tmp_path / "env"
    venv.create(environment, symlinks=True)
    library = sysconfig.get_path("purelib", vars={"base": environment})
    Project.at(tmp_path / library).write(
        {
            "solver/__init__.py": "POINTS = 3\n",
            "my_solver-1.dist-info/METADATA": "Name: my_solver\n",
            "my_solver-1.dist-info/RECORD": "solver/__init__.py,,\n",
        }
    )
    files = {
        "pyproject.toml": '[project]\nname = "my-solver"\n',
        "src/solver/__init__.py": "POINTS = 5\n",
        "score.py": SCORE,
    }
    command = command.format(python=environment / "bin/python")
    return Project(tmp_path / "p", files, task={"eval": {"dev": command, "test": None}})


def test_a_study_and_judge_refuse_an_installed_package(tmp_path):
    project = python_project(tmp_path, "{python} score.py")
    with pytest.raises(UsageError, match=r"installed copy \(.*site-packages/solver\)"):
        project.run("echo 'POINTS = 9' > src/solver/__init__.py")
    assert not project.session().path.exists()

    project.write({"src/solver/__init__.py": "POINTS = 9\n"})
    project.git("commit", "-qam", "Gain 4")
    code, output = project.arbor("judge", "main~1", "main")
    assert code == 2 and "installed copy" in output


def test_a_copy_that_the_evaluation_passes_over_stops_nothing(tmp_path):
    project = python_project(tmp_path, "PYTHONPATH=src {python} score.py")
    assert project.run("echo 'POINTS = 9' > src/solver/__init__.py").trunk.dev == 9


def test_a_program_on_the_path_is_refused_unless_the_task_protects_its_source(
    tmp_path, monkeypatch
):
    program = "#!/bin/sh\necho score: 5\n"
    Project.at(tmp_path).write({"bin/solve": program})
    (tmp_path / "bin/solve").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    task = {"eval": {"dev": "solve", "test": None}}
    project = Project(tmp_path / "p", {"tools/solve.sh": program}, task=task)
    with pytest.raises(UsageError, match=r"installed copy \(.*bin/solve\)"):
        project.run("true")
    assert project.run("true", task={"protected": ["tools/"]}).root.dev == 5
