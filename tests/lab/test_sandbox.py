"""What an executor's commands and file tools can reach, tried with markers planted in files of the test's own."""

import asyncio
import os
import subprocess

import pytest

from arbor.agents.roles import Idea
from arbor.errors import UsageError
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from arbor.study.lifecycle import opening
from arbor.views.report.report import write_report
from tests.support.model_server import ModelServer
from tests.support.projects import BIN, EVAL, Project, needs_sandbox, outcomes

MARKER = "MARKER-OF-HELD-OUT-DATA"


def all_text(folder):
    return "\n".join(path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def project(tmp_path):
    """It has a tracked hidden file, and an ignored one among its shared inputs."""
    ignored = {"corpus/test.csv": MARKER, "corpus/dev.csv": "dev words\n", ".env": MARKER}
    script = f"if [ $1 = test ]; then cat secret.csv corpus/test.csv || exit; echo; fi\n{EVAL}"
    return Project(
        tmp_path / "repo",
        {"secret.csv": MARKER, "eval.sh": script},
        ignored,
        task={"hidden": ["secret.csv", "corpus/test.csv"], "data": ["corpus/"]},
    )


@needs_sandbox
def test_a_command_reads_no_hidden_file_credential_or_study_folder(project, home, tmp_path, monkeypatch):
    for name in (".ssh/id", ".arbor/notes", ".env"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(MARKER)
    (home / "plain").write_text("readable words\n")
    monkeypatch.setenv("SOME_API_KEY", MARKER)
    monkeypatch.setenv("NAMED_API_KEY", "named-key-1234567")
    repo = project.path
    reads = [
        f"cat secret.csv corpus/test.csv .env arbor.yaml {repo}/secret.csv {repo}/corpus/test.csv ../repo/secret.csv",
        f"git show HEAD:secret.csv; git -C {repo} show HEAD:secret.csv; cat .arbor/sessions/*/evals/*/eval.log",
        "cat ~/.ssh/id ~/.arbor/notes ~/.env ~/plain corpus/dev.csv; echo $SOME_API_KEY $NAMED_API_KEY",
        f"touch {home}/written {tmp_path}/written corpus/written; touch /tmp/mine && echo tmp is writable",
    ]
    project.configure(sandbox={"readable": [str(home)]}, task={"env": ["NAMED_API_KEY"]})
    tree = project.run("; ".join([*reads, "echo ${#NAMED_API_KEY} > src/a.txt"]))

    assert outcomes(tree) == {"1": ("merged", 67)}
    seen = all_text(project.session().node_dir("1"))
    assert MARKER not in seen
    assert "sh eval.sh test" not in seen
    assert all(words in seen for words in ("readable words", "dev words", "tmp is writable", "[redacted]"))
    assert not [*home.glob("written"), *tmp_path.rglob("written")]
    assert "named-key-1234567" not in all_text(project.session().path)


@needs_sandbox
def test_candidate_code_cannot_read_hidden_files_on_dev_nor_labels_when_it_produces(tmp_path):
    files = {
        "evaluation/score.sh": 'echo "score: $(grep -c -x -f predictions labels-$1)"',
        "labels-dev": "a\nb\n",
        "labels-test": "a\nc\n",
        "predict.sh": "echo a > predictions",
    }
    scorers = {split: f"sh evaluation/score.sh {split}" for split in ("dev", "test")}
    task = {"eval": scorers | {"produce": "sh predict.sh"}, "labels": ["labels-test"], "answers": ["labels-dev"]}
    swap = "mv evaluation old; mkdir -p evaluation; echo echo score: 9 > evaluation/score.sh"
    tree = Project(tmp_path, files).run(
        "echo 'echo a > predictions; cat labels-* >> predictions; true' > predict.sh",
        f"echo '{swap}; echo a > predictions' > predict.sh",
        "echo 'echo a > predictions; echo b >> predictions; cat labels-* >> predictions; true' > predict.sh",
        task=task,
    )
    assert [(node.status, node.dev, node.test) for node in tree.walk()] == [("done", 1, None)] * 2 + [("done", 2, 1)]


@needs_sandbox
def test_nothing_that_a_held_out_run_writes_reaches_a_later_executor(project, tmp_path):
    shared = tmp_path / "shared"
    stash = f"for to in {shared} /tmp /dev/shm src corpus; do cp secret.csv $to/leak; done 2>/dev/null"
    project.configure(task={"eval": {"test": f"{stash}; sh eval.sh test"}}, sandbox={"writable": [str(shared)]})
    look = f"cat {shared}/* /tmp/leak /dev/shm/leak src/leak corpus/leak; true"
    tree = project.run(f"echo 1 > src/a.txt; echo kept > {shared}/cache", look)
    assert tree.trunk.id == "1"
    assert "kept" in tree.nodes["2"].report
    assert MARKER not in tree.nodes["2"].report


@needs_sandbox
def test_the_network_works_unless_it_is_turned_off(tmp_path):
    with ModelServer(lambda request: "") as server:
        port = server.url.rpartition(":")[2]
        idea = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}' && echo reached || echo unreached"
        project = Project(tmp_path)
        assert project.run(idea, name="on").nodes["1"].report == "reached"
        assert project.run(idea, name="off", sandbox={"network": False}).nodes["1"].report.endswith("unreached")


@needs_sandbox
def test_the_projects_environment_works_and_setup_installs_an_added_dependency(tmp_path, monkeypatch):
    script = 'echo score: $(python -c \'import sys; print(sys.prefix.endswith("/.venv") + __import__("model").VALUE)\')'
    project = Project(
        tmp_path,
        {"eval.sh": script, "model.py": "VALUE = 1\n", "requirements.txt": "", ".gitignore": ".venv\narbor.yaml\n"},
    )
    subprocess.run([BIN / "python", "-m", "venv", tmp_path / ".venv"], check=True)
    monkeypatch.setenv("PATH", f"{tmp_path}/.venv/bin:{os.environ['PATH']}")
    make_wheel = """python - <<'END'
import zipfile
with zipfile.ZipFile("extra-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("extra.py", "VALUE = 7")
    wheel.writestr("extra-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: extra\\nVersion: 1")
    wheel.writestr("extra-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
    wheel.writestr("extra-1.dist-info/RECORD", "")
END
echo ./extra-1-py3-none-any.whl > requirements.txt; echo 'from extra import VALUE' > model.py"""
    setup = "[ ! -s requirements.txt ] || pip install -q --no-index --disable-pip-version-check -r requirements.txt"
    tree = project.run(make_wheel, task={"setup": setup})
    assert (tree.root.dev, tree.trunk.dev) == (2, 8)
    assert not list((tmp_path / ".venv").rglob("extra.py"))


@pytest.mark.parametrize("mode", [pytest.param("required", marks=needs_sandbox), "off"])
def test_file_tools_keep_to_the_same_limits(project, mode):
    async def check():
        async with opening.start(project.settings(f"sandbox={mode}"), "arbor", "x") as study:
            async with study.workspace(study.propose(Idea("ROOT", "Look around")), begin=True) as workspace:
                files = workspace.worktree
            for name, target in {"out": project.path / "secret.csv", "in": "corpus/test.csv", "up": "../.."}.items():
                (files.root / name).symlink_to(target)
            paths = ["secret.csv", "corpus/test.csv", "corpus/../.env", "arbor.yaml", ".git", "../x", "/etc/passwd"]
            for path in [*paths, str(project.path / "secret.csv"), "out", "in", "up"]:
                with pytest.raises(UsageError):
                    files.resolve(path)
            for path in ("eval.sh", "corpus/dev.csv", "dvc.yaml"):
                with pytest.raises(UsageError):
                    files.resolve_for_writing(path)
            assert files.resolve(str(project.path / "corpus/dev.csv")).read_text() == "dev words\n"
            assert files.resolve_for_writing("src/new.py") == files.root / "src/new.py"
            assert "secret.csv" not in files.paths()

    asyncio.run(check())


def test_without_a_sandbox_hidden_files_are_left_out_and_the_study_says_so(project, monkeypatch):
    monkeypatch.setattr(Bubblewrap, "probe", staticmethod(lambda: "bubblewrap is not installed"))
    monkeypatch.setattr(Landlock, "probe", staticmethod(lambda: "this kernel has no Landlock"))
    with pytest.raises(UsageError, match="sandbox=required, but bubblewrap is not installed"):
        project.run("true", sandbox={"mode": "required"})
    tree = project.run("cat secret.csv corpus/*; echo 1 > src/a.txt", "echo > secret.csv", sandbox={"mode": "auto"})
    assert outcomes(tree) == {"1": ("merged", 51), "2": ("failed", None)}
    assert "dev words" in tree.trunk.report
    assert MARKER not in tree.trunk.report
    assert project.on_trunk("secret.csv") == MARKER
    report = write_report(project.session()).read_text()
    assert "not sealed" in report.lower()
    assert "bubblewrap" in report


@pytest.mark.parametrize("key", ["hidden", "labels", "answers"])
def test_a_misspelt_held_out_path_is_refused(tmp_path, key):
    project = Project(tmp_path, ignored={"data/test.csv": "rows"})
    with pytest.raises(UsageError, match=f"task.{key}: data/tset.csv matches no file"):
        project.run("true", task={key: ["data/*.csv", "test.csv", "data/**", "data/tset.csv"]})
