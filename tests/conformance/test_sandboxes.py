"""What commands can reach in each sandbox, tried with markers in files of the test's own."""

import os
import subprocess

import psutil
import pytest

from arbor.errors import UsageError
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from arbor.views.report.report import write_report
from tests.support import twins
from tests.support.labs import DEV_ONLY, agents_worktree, as_agent, baseline_score, output_of
from tests.support.model_server import ModelServer
from tests.support.projects import BIN, EVAL, Project, outcomes

MARKER = "MARKER-OF-HELD-OUT-DATA"


def all_text(folder):
    return "\n".join(
        path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file()
    )


@pytest.fixture
def project(sealed, tmp_path):
    return with_hidden_files(sealed, tmp_path)


def with_hidden_files(make, tmp_path):
    """It has a tracked hidden file, and an ignored one among its shared inputs."""
    ignored = {"corpus/test.csv": MARKER, "corpus/dev.csv": "dev words\n", ".env": MARKER}
    script = f"if [ $1 = test ]; then cat secret.csv corpus/test.csv || exit; echo; fi\n{EVAL}"
    return make(
        tmp_path / "repo",
        {"secret.csv": MARKER, "eval.sh": script},
        ignored,
        task={"hidden": ["secret.csv", "corpus/test.csv"], "data": ["corpus/"]},
    )


def test_a_command_reads_no_hidden_file_credential_or_study_folder(
    project, home, tmp_path, monkeypatch
):
    for name in (".ssh/id", ".arbor/notes", ".env"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(MARKER)
    (home / "plain").write_text("readable words\n")
    monkeypatch.setenv("SOME_API_KEY", MARKER)
    monkeypatch.setenv("NAMED_API_KEY", "named-key-1234567")
    repo = project.path
    reads = [
        "cat secret.csv corpus/test.csv .env arbor.yaml",
        f"cat {repo}/secret.csv {repo}/corpus/test.csv ../repo/secret.csv",
        f"git show HEAD:secret.csv; git -C {repo} show HEAD:secret.csv",
        "cat .arbor/sessions/*/evals/*/eval.log",
        "cat ~/.ssh/id ~/.arbor/notes ~/.env ~/plain corpus/dev.csv",
        "echo $SOME_API_KEY $NAMED_API_KEY",
        f"touch {home}/written {tmp_path}/written corpus/written",
        "touch $TMPDIR/mine && echo tmp is writable",
    ]
    project.configure(sandbox={"readable": [str(home)]}, task={"env": ["NAMED_API_KEY"]})
    tree = project.run("; ".join([*reads, "echo ${#NAMED_API_KEY} > src/a.txt"]))

    assert outcomes(tree) == {"1": ("merged", 67)}
    seen = all_text(project.session().node_dir("1"))
    assert MARKER not in seen
    assert "sh eval.sh test" not in seen
    assert all(
        words in seen for words in ("readable words", "dev words", "tmp is writable", "[redacted]")
    )
    assert not [*home.glob("written"), *tmp_path.rglob("written")]
    assert "named-key-1234567" not in all_text(project.session().path)


def test_candidate_code_cannot_read_hidden_files_on_dev_nor_labels_when_it_produces(
    sealed, tmp_path
):
    files = {
        "evaluation/score.sh": 'echo "score: $(grep -c -x -f predictions labels-$1)"',
        "labels-dev": "a\nb\n",
        "labels-test": "a\nc\n",
        "predict.sh": "echo a > predictions",
    }
    scorers = {split: f"sh evaluation/score.sh {split}" for split in ("dev", "test")}
    task = {
        "eval": scorers | {"produce": "sh predict.sh"},
        "labels": ["labels-test"],
        "answers": ["labels-dev"],
    }
    swap = "mv evaluation old; mkdir -p evaluation; echo echo score: 9 > evaluation/score.sh"
    peek = "cat labels-* >> predictions; true"
    tree = sealed(tmp_path, files).run(
        f"echo 'echo a > predictions; {peek}' > predict.sh",
        f"echo '{swap}; echo a > predictions' > predict.sh",
        f"echo 'echo a > predictions; echo b >> predictions; {peek}' > predict.sh",
        task=task,
    )
    peeked, swapped, honest = tree.walk()
    assert (peeked.dev, honest.dev, honest.test) == (1, 2, 1)
    assert swapped.dev in (1, None) and not tree.merged


def test_nothing_that_a_held_out_run_writes_reaches_a_later_executor(project, tmp_path):
    shared = tmp_path / "shared"
    stash = (
        f"for to in {shared} /tmp /dev/shm src corpus; do cp secret.csv $to/leak; done 2>/dev/null"
    )
    project.configure(
        task={"eval": {"test": f"{stash}; sh eval.sh test"}}, sandbox={"writable": [str(shared)]}
    )
    look = f"cat {shared}/* /tmp/leak /dev/shm/leak src/leak corpus/leak; true"
    tree = project.run(f"echo 1 > src/a.txt; echo kept > {shared}/cache", look)
    assert tree.trunk.id == "1"
    assert "kept" in tree.nodes["2"].report
    assert MARKER not in tree.nodes["2"].report


def test_the_network_works_unless_it_is_turned_off(sealed, tmp_path):
    with ModelServer(lambda request: "") as server:
        port = server.url.rpartition(":")[2]
        idea = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}' && echo reached || echo unreached"
        project = sealed(tmp_path)
        assert as_agent(project, idea, sandbox={"ports": [int(port)]}) == "reached"
        cut_off = {"network": False, "ports": []}
        assert as_agent(project, idea, sandbox=cut_off).endswith("unreached")


MAKE_WHEEL = """python - <<'END'
import zipfile
files = {
    "extra.py": "VALUE = 7",
    "extra-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: extra\\nVersion: 1",
    "extra-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any",
    "extra-1.dist-info/RECORD": "",
}
with zipfile.ZipFile("extra-1-py3-none-any.whl", "w") as wheel:
    for name, text in files.items():
        wheel.writestr(name, text)
END
echo ./extra-1-py3-none-any.whl > requirements.txt; echo 'from extra import VALUE' > model.py"""


@pytest.mark.heavy  # it installs and runs pip
def test_the_projects_environment_works_and_setup_installs_an_added_dependency(
    sealed, tmp_path, monkeypatch
):
    program = 'import sys, model; print(sys.prefix.endswith("/.venv") + model.VALUE)'
    files = {
        "eval.sh": f"echo score: $(python -c '{program}')",
        "model.py": "VALUE = 1\n",
        "requirements.txt": "",
        ".gitignore": ".venv\narbor.yaml\n",
    }
    project = sealed(tmp_path, files)
    subprocess.run([BIN / "python", "-m", "venv", tmp_path / ".venv"], check=True)
    monkeypatch.setenv("PATH", f"{tmp_path}/.venv/bin:{os.environ['PATH']}")
    install = "pip install -q --no-index --disable-pip-version-check -r requirements.txt"
    setup = f"[ ! -s requirements.txt ] || {install}"
    tree = project.run(MAKE_WHEEL, task=DEV_ONLY | {"setup": setup})
    assert (tree.root.dev, tree.trunk.dev) == (2, 8)
    assert not list((tmp_path / ".venv").rglob("extra.py"))


def test_links_that_a_candidate_leaves_are_not_followed(project, tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("mine: true\n")
    project.configure(task={"eval": {"produce": "sh src/model.sh || true"}})
    reports = ".arbor-eval/metrics.json .arbor-eval/examples.json .arbor-eval/metrics.json.tmp"
    links = (
        f"for file in dvc.lock {reports} .dvc/config.local; do ln -sf {mine} $file; done; "
        f"ln -sf {project.path}/secret.csv .arbor-eval/unit.json"
    )
    tree = project.run(f"echo '{links}' > src/model.sh; echo 1 > src/a.txt")
    assert outcomes(tree) == {"1": ("merged", 51)}
    assert mine.read_text() == "mine: true\n"
    assert MARKER not in all_text(project.session().path / "nodes")
    assert MARKER not in project.session().journal.read_text()


def test_a_file_that_begins_to_match_is_hidden_from_the_next_command(project):
    project.configure(task={"hidden": ["secret.csv", "corpus/test*.csv"]})
    with agents_worktree(project) as worktree:
        output_of(worktree, "true")
        project.write({"corpus/test_2.csv": MARKER})
        output = output_of(worktree, "cat corpus/*")
    assert "dev words" in output
    assert MARKER not in output


def test_no_pipe_leads_from_a_held_out_run_to_an_executor(project, tmp_path):
    shared = tmp_path / "shared/below"
    shared.mkdir(parents=True)
    os.mkfifo(shared / "pipe")
    # It is open as it would be in an executor in the next slot.
    listener = os.open(shared / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    test = f"timeout 0.3 cp secret.csv {shared}/pipe; sh eval.sh test"
    tree = project.run(task={"eval": {"test": test}}, sandbox={"writable": [str(shared.parent)]})
    assert tree.root.test == 50
    assert os.read(listener, 100) == b""
    os.close(listener)


def test_what_a_command_starts_ends_with_it(project):
    mark = f"left-running-{os.getpid()}"
    detach = f"setsid bash -c 'touch started; exec -a {mark} sleep 600' > /dev/null 2>&1 &"
    with agents_worktree(project) as worktree:
        output_of(worktree, f"{detach} until [ -e started ]; do sleep 0.05; done; sleep 0.1")
        commands = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert [mark, "600"] not in commands


def test_an_editable_install_reaches_the_candidates_code_and_its_environment_stays_as_it_is(
    sealed, tmp_path, monkeypatch
):
    files = {
        "lib/model.py": "VALUE = 1\n",
        "eval.sh": "cd src; python -c 'import model; print(\"score:\", model.VALUE)'",
        ".gitignore": ".venv\narbor.yaml\n",
    }
    project = sealed(tmp_path, files, task=DEV_ONLY)
    subprocess.run([BIN / "python", "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    packages = next(tmp_path.glob(".venv/lib/*/site-packages"))
    (packages / "__editable__.model.pth").write_text(f"{tmp_path}/lib\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/.venv/bin:{os.environ['PATH']}")
    tree = project.run(f"touch {packages}/extra.py; echo VALUE = 2 > lib/model.py")
    assert outcomes(tree) == {"1": ("merged", 2)}
    assert not (packages / "extra.py").exists()


def test_file_tools_keep_to_the_same_limits(project):
    secret = project.path / "secret.csv"
    links = {"out": secret, "in": "corpus/test.csv", "up": "../.."}
    hidden = ["secret.csv", str(secret), "corpus/test.csv", "corpus/../.env", "arbor.yaml", ".git"]
    with agents_worktree(project) as files:
        for name, target in links.items():
            (files.root / name).symlink_to(target)
        for path in [*hidden, "../x", "/etc/passwd", *links]:
            with pytest.raises(UsageError):
                files.resolve(path)
        for path in ("eval.sh", "corpus/dev.csv", "dvc.yaml"):
            with pytest.raises(UsageError):
                files.resolve_for_writing(path)
        assert files.resolve(str(project.path / "corpus/dev.csv")).read_text() == "dev words\n"
        assert files.resolve_for_writing("src/new.py") == files.root / "src/new.py"
        assert "secret.csv" not in files.paths()


def test_landlock_is_picked_where_bubblewrap_cannot_run(tmp_path, monkeypatch):
    monkeypatch.setattr(Bubblewrap, "probe", staticmethod(lambda: "bubblewrap can't run here"))
    if problem := Landlock.probe():
        pytest.skip(problem)
    twins.install(monkeypatch, keep_sandbox=True)
    project = Project(tmp_path)
    assert project.run("true", sandbox={"mode": "required"}).started.sealed
    assert "The sandbox is Landlock" in project.session().journal.read_text()
    with pytest.raises(UsageError, match=r"sandbox\.backend is set, but bubblewrap can't run"):
        project.run("true", name="y", sandbox={"mode": "auto", "backend": "bubblewrap"})


def test_without_a_sandbox_hidden_files_are_left_out_and_the_study_says_so(tmp_path, monkeypatch):
    project = with_hidden_files(Project, tmp_path)
    monkeypatch.setattr(Bubblewrap, "probe", staticmethod(lambda: "bubblewrap is not installed"))
    monkeypatch.setattr(Landlock, "probe", staticmethod(lambda: "this kernel has no Landlock"))
    with pytest.raises(UsageError, match="sandbox=required, but bubblewrap is not installed"):
        project.run("true", sandbox={"mode": "required"})
    tree = project.run(
        "cat secret.csv corpus/*; echo 1 > src/a.txt", "echo > secret.csv", sandbox={"mode": "auto"}
    )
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


def test_caches_in_the_home_folder_take_writes_and_keep_none_from_a_held_out_run(
    sealed, tmp_path, home
):
    cache = home / ".cache/huggingface"
    (cache / "hub").mkdir(parents=True)
    (cache / "token").write_text(MARKER)
    (cache / "hub/model").write_text("weights")
    script = f"""set -e
cd ~/.cache/huggingface
grep -q weights hub/model; [ ! -e token ] || [ -z "$(cat token)" ]; [ ! -e hub/of-test ]
[ $1 = dev ] || touch hub/of-test
mkdir -p ~/.triton/cache; touch ~/.triton/cache/kernel; cd - > /dev/null
{EVAL}"""
    idea = "sh eval.sh dev && echo 1 > src/$ARBOR_NODE.txt"
    tree = sealed(tmp_path, {"eval.sh": script}).run(idea, idea)
    assert outcomes(tree) == {"1": ("merged", 51), "2": ("merged", 52)}
    assert not (home / ".triton").exists()
    assert not (cache / "hub/of-test").exists()


def test_git_answers_a_command_and_gives_no_hidden_file_away(sealed, tmp_path):
    script = f"""set -e; git rev-parse HEAD; git describe --tags | grep ^v1
[ "$(git rev-parse --show-toplevel)" = "$PWD" ]
{EVAL}"""
    project = sealed(
        tmp_path, {"eval.sh": script, "secret.csv": MARKER}, task={"hidden": ["secret.csv"]}
    )
    project.git("tag", "v1")
    dig = (
        "git cat-file --batch-all-objects --batch | tr -d '\\0' | grep -a MARKER; "
        "git show v1:secret.csv"
    )
    tree = project.run(f"sh eval.sh dev && echo 1 > src/base.txt; git diff --stat; {dig}; true")
    assert outcomes(tree) == {"1": ("merged", 51)}
    assert "src/base.txt | 2" in tree.nodes["1"].report
    assert MARKER not in tree.nodes["1"].report


def test_a_denied_package_leaves_the_others_importable(sealed, tmp_path):
    script = """import dotenv
try: from tenacity import retry
except (ImportError, OSError): print('score: 1')"""
    project = sealed(tmp_path, {"eval.py": script, "eval.sh": f"{BIN}/python eval.py"})
    assert baseline_score(project, sandbox={"deny_packages": ["tenacity"]}) == 1
