"""What a study would take to a host, and what is refused before anything is sent."""

import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from arbor.config import Config
from arbor.errors import UsageError
from arbor.hosts import keys
from arbor.hosts.environment import activate_environment
from arbor.hosts.folder import Entry
from arbor.hosts.installing import check_answers
from arbor.hosts.order import Order
from arbor.hosts.release import Release
from arbor.hosts.trip import plan_new_study
from arbor.lab.dvc.recipe import recipe
from arbor.lab.repo.project import Project as Checkout
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from arbor.measure.file_guesses import describe_files
from arbor.tree.whereabouts import FILE, Stay, Whereabouts
from tests.support.projects import Project


@pytest.fixture(autouse=True)
def no_ssh(tmp_path_factory, monkeypatch):
    """Put an `ssh` first on PATH that reaches nothing."""
    programs = tmp_path_factory.mktemp("programs")
    (programs / "ssh").write_text("#!/bin/sh\necho no route >&2\nexit 255\n")
    (programs / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=":")


def test_data_and_held_out_files_go_and_keys_and_environments_stay(tmp_path):
    names = ["data/train.csv", "data/test.csv", "data/.env", ".env", "data/kaggle.json"]
    names += [".venv/pyvenv.cfg", "node_modules/a.js", "data/__pycache__/a.pyc"]
    files = {".gitignore": "/arbor.yaml\n/data\n.env\n.venv\nnode_modules\n/big\n/there\n"}
    project = Project(tmp_path / "repo", files, ideas=["true"], task={"hidden": ["data/test.csv"]})
    project.write(dict.fromkeys(names, "12345") | {"notes.txt": "untracked"})
    (tmp_path / "disk/empty").mkdir(parents=True)
    (tmp_path / "disk/part").write_text("123")
    (project.path / "big").symlink_to(tmp_path / "disk")
    (project.path / "there").symlink_to("/only/on/the/host")
    (project.path / "data/latest").symlink_to(project.path / "data/train.csv")

    cargo = plan_new_study(project.settings(), "box", "x").cargo
    assert cargo.sizes == {"data/train.csv": 5, "data/test.csv": 5, "big/part": 3, "notes.txt": 9}
    assert cargo.others == {
        "big/empty": Entry("folder"),
        "there": Entry("link", "/only/on/the/host"),
        "data/latest": Entry("link", "train.csv"),
    }
    assert (cargo.held_out, cargo.environments) == ({"data/test.csv"}, [".venv"])
    assert cargo.logins == ["data/.env", "data/kaggle.json"]
    assert set(plan_new_study(project.settings("task.data=[big]"), "box", "x").cargo.sizes) == {
        "big/part",
        "data/test.csv",
    }


def test_a_held_out_file_behind_links_is_never_sent_as_an_open_copy(tmp_path):
    files = {".gitignore": "/arbor.yaml\n/data\n/test.csv\n"}
    project = Project(tmp_path / "repo", files, ideas=["true"], task={"hidden": ["/test.csv"]})
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk/rows.csv").write_text("held out")
    (project.path / "data").symlink_to(tmp_path / "disk")
    (project.path / "test.csv").symlink_to(tmp_path / "disk/rows.csv")
    cargo = plan_new_study(project.settings(), "box", "x").cargo
    assert list(cargo.sizes) == ["data/rows.csv"]
    assert cargo.others == {"test.csv": Entry("link", "data/rows.csv")}

    by_real_path = project.settings(f"task.hidden=[{tmp_path}/disk/rows.csv]")
    with pytest.raises(UsageError, match=r"name it as data/rows\.csv"):
        plan_new_study(by_real_path, "box", "x")


def test_a_commit_with_pointers_in_place_of_its_files_is_refused(tmp_path):
    project = Project(tmp_path, {"model.bin": "pointer"}, ideas=["true"])
    project.write({".git/info/attributes": "*.bin filter=lfs\n"})
    with pytest.raises(UsageError, match=r"model\.bin is kept with git's lfs filter"):
        plan_new_study(project.settings(), "box", "x")


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"strategist": {"kind": "search"}}, []),
        ({"llm": {"model": "anthropic/claude-sonnet-4-5"}}, ["ANTHROPIC_API_KEY"]),
        ({"llm": {"model": "anthropic/claude-sonnet-4-5", "api_key": "typed"}}, []),
        (
            {"llm": {"model": "claude-sonnet-4-5", "api_key": "typed", "fallback_models": "gpt-5"}},
            ["OPENAI_API_KEY", "OPENAI_BASE_URL"],
        ),
        ({"llm": {"model": "claude_code"}}, []),
        ({"task": {"env": ["HF_TOKEN", "UNSET"]}}, ["HF_TOKEN"]),
        ({"tracker": "wandb"}, ["WANDB_API_KEY"]),
    ],
)
def test_only_the_keys_that_the_settings_need_are_sent(monkeypatch, settings, sent):
    names = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_ADMIN_KEY"]
    names += ["HF_TOKEN", "WANDB_API_KEY", "WANDB_DIR", "MLFLOW_TRACKING_TOKEN", "GITHUB_TOKEN"]
    monkeypatch.setattr("os.environ", dict.fromkeys(names, "value"))
    assert list(keys.needed_variables(Config.model_validate(settings))) == sent


def test_the_settings_reach_the_host_as_they_were_composed_with_their_secrets(tmp_path):
    llm = {"model": "openai/a", "api_key": "sk-0123456789"}
    settings = Project(tmp_path, llm=llm, notify=["json://localhost/x"]).settings("profile=lite")
    order = Order(settings, "x", False, {"NAME": "value"}, [".venv"])
    assert Order.from_bytes(order.to_bytes()) == order


def test_the_release_is_this_code_and_has_the_same_digest_each_time():
    release = Release.of_this_arbor()
    names = zipfile.ZipFile(io.BytesIO(release.wheel)).namelist()
    assert {"arbor/hosts/install.sh", "arbor/_bundled/examples/flights/.gitignore"} <= set(names)
    assert not [name for name in names if "__pycache__" in name]
    assert "\ndvc==" in release.pins
    assert "\npytest==" not in release.pins
    assert Release.of_this_arbor().digest == release.digest


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--on", "box"], "Add --yes"),
        (["--on", "box", "--yes"], "box can't be reached (no route)"),
        (["--on", "", "--yes"], "names no host"),
        (["--on", "box", "--multirun", "seed=1,2"], "A sweep can't be sent"),
        (["--detach"], "--detach is for a study on a host"),
        (["--here"], "Add --resume"),
    ],
)
def test_a_study_that_cannot_be_sent_is_refused_and_leaves_no_study(tmp_path, flags, problem):
    project = Project(tmp_path, ideas=["true"])
    exit_code, output = project.arbor("run", "--run-name", "x", *flags)
    assert exit_code == 2
    assert problem in output
    assert not project.session().path.exists()


def test_nothing_but_the_run_command_resumes_a_study_that_is_on_a_host(tmp_path):
    project = Project(tmp_path)
    project.run("echo 5 > src/a.txt")
    stay = Stay(host="box", project="p", version="v", token="t", is_over=True)
    (project.session().path / FILE).write_text(Whereabouts(current=stay).model_dump_json())
    before = project.session().journal.read_bytes()
    with pytest.raises(UsageError, match="is on box"):
        project.resume()
    assert project.session().journal.read_bytes() == before


def test_home_needs_no_sandbox_to_send_a_study_and_asks_before_it_runs_its_code(
    tmp_path, monkeypatch
):
    for backend in (Bubblewrap, Landlock):
        monkeypatch.setattr(backend, "probe", lambda: "this is a Mac")
    project = Project(tmp_path)
    project.run("echo 5 > src/a.txt")
    by_model = project.settings("llm.model=openai/any", "strategist=llm")
    assert plan_new_study(by_model, "box", "y").settings.config.sandbox.mode == "auto"

    journal = project.session().journal
    journal.write_text(journal.read_text().replace('"sealed":false', '"sealed":true'))
    stay = Stay(host="box", project="p", version="v", token="t", is_over=True)
    (project.session().path / FILE).write_text(Whereabouts(current=stay).model_dump_json())
    exit_code, output = project.arbor("ship", "x")
    assert exit_code == 2
    assert "It would run with your own rights" in output


@pytest.mark.parametrize(
    ("printed", "cure"),
    [
        ("ssh: Could not resolve hostname box: Name or service not known", "spelling"),
        ("ssh: connect to host box port 22: Connection refused", "address and port"),
        ("Host key verification failed.", "accept the host's key"),
    ],
)
def test_the_cure_fits_the_reason_that_a_host_cannot_be_reached(printed, cure):
    Path(shutil.which("ssh")).write_text(f"#!/bin/sh\necho '{printed}' >&2\nexit 255\n")
    with pytest.raises(UsageError, match=cure):
        check_answers("box")


def test_the_hosts_environment_is_no_input_and_is_linked_only_if_home_has_one(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("VIRTUAL_ENV", "")  # so that it is put back
    made = {".venv/pyvenv.cfg": "", ".venv/.gitignore": "*\n"}
    project = Project(tmp_path, ignored={"rows.csv": "1"}, ideas=["true"])
    project.write(made)
    settings = project.settings()
    config = settings.config

    def told(task, at_home):
        activate_environment(project.path, task, at_home)
        head = project.git("rev-parse", "HEAD").strip()
        checkout = Checkout(
            config, project.path, head, settings.private_files, dict(os.environ), mounts=False
        )
        inputs = dict(describe_files(checkout))["Inputs"]
        return inputs.partition(" (")[0], ".venv" in " ".join(recipe(checkout))

    assert told(config.task.model_copy(update={"setup": "false"}), []) == ("rows.csv", False)
    assert told(config.task, []) == ("rows.csv", False)  # the next study finds it there
    assert told(config.task, [".venv"]) == ("rows.csv", True)
