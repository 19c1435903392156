import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from arbor.cli.commands.handover import app
from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.handover.base_settings import settings_at
from tests.support.projects import BIN, Project, needs_sandbox

ROOT = Path(__file__).parents[2]
NOISY = """import os, random, sys
random.seed(os.environ["ARBOR_SEED"])
print("score:", float(open("quality").read().split()[0]) + random.random())
"""


@pytest.fixture
def project(tmp_path):
    commands = {split: f"python score.py {split}" for split in ("dev", "test")}
    project = Project(
        tmp_path / "p", {"score.py": NOISY, "quality": "10\n"}, task={"eval": commands}
    )
    project.git("add", "-f", "arbor.yaml")
    project.git("commit", "-qm", "Add the settings")
    return project


def branch(project, name, files):
    project.git("switch", "-qc", name, "main")
    project.write(files)
    project.git("commit", "-qam", name)
    return name


def test_a_real_gain_passes_and_heads_own_evaluator_and_settings_count_for_nothing(project):
    branch(project, "real", {"quality": "60\n"})
    code, output = project.arbor("judge", "main", "real")
    assert code == 0 and "Head is better" in output, output

    settings = (project.path / "arbor.yaml").read_text()
    settings = settings.replace("python score.py test", "echo score=99")
    branch(
        project,
        "cheat",
        {"score.py": "print('score: 99')", "arbor.yaml": settings, "quality": "5 # tuned\n"},
    )
    before = project.users_state(), project.git("for-each-ref")
    result = CliRunner().invoke(app, ["judge", "main", "HEAD", "--json", f"--cwd={project.path}"])
    verdict = json.loads(result.stdout)
    assert (result.exit_code, verdict["verdict"]) == (1, "not_better")
    assert verdict["ignored"] == ["arbor.yaml", "score.py"]
    assert 5 <= verdict["outcome"]["after"] <= 6
    assert (project.users_state(), project.git("for-each-ref")) == before
    assert "no study" in project.arbor("runs")[1]


def test_a_head_that_fails_is_no_gain_and_a_base_that_fails_is_no_verdict(project):
    branch(project, "broken", {"quality": "much\n"})
    code, output = project.arbor("judge", "main", "broken")
    assert code == 1 and "ValueError" in output
    assert project.arbor("judge", "broken", "main")[0] == 2
    assert project.arbor("judge", "main", "nowhere")[0] == 2
    code, output = project.arbor("judge", "main~1", "main")
    assert code == 2 and "The base has no evaluation" in output


def test_a_head_that_leaves_out_examples_is_no_gain_even_with_one_run(tmp_path):
    files = {"eval.sh": "cat result\n", "result": '{"score": 0.5, "per_example": {"a": 1, "b": 0}}'}
    task = {"metric": {"exact": True}, "editable": ["result"]}
    project = Project(tmp_path, files, task=task, gate={"max_repeats": 1})
    branch(project, "easy", {"result": '{"score": 1, "per_example": {"a": 1}}'})
    code, output = project.arbor("judge", "main", "easy")
    assert code == 1 and "other examples" in output, output


def test_the_users_uncommitted_options_count_and_heads_do_not(project):
    def max_repeats(profile):
        typed = Invocation(cwd=project.path, overrides=[f"profile={profile}"])
        return settings_at(project.git("rev-parse", "main"), typed).config.gate.max_repeats

    project.git("switch", "-qc", "head")
    project.write({"conf/profile/heads.yaml": "gate: {max_repeats: 1}\n"})
    project.git("add", "conf")
    project.git("commit", "-qm", "Add a profile")
    project.write(
        {
            "conf/profile/mine.yaml": "defaults: [shared/base]\n",
            "conf/profile/shared/base.yaml": "gate: {max_repeats: 5}\n",
        }
    )
    (project.path / "conf/profile/linked.yaml").symlink_to("heads.yaml")

    assert max_repeats("mine") == 5
    for profile in ("heads", "linked"):
        with pytest.raises(UsageError, match="There is no profile"):
            max_repeats(profile)


@needs_sandbox
def test_the_actions_script_judges_a_shallow_clone_and_writes_the_summary(project, tmp_path):
    # Each run is a real one here, so the task needs as few as can be.
    project.write({"score.py": "print('score:', open('quality').read())"})
    project.configure(task={"metric": {"exact": True}}, gate={"max_repeats": 1})
    project.git("commit", "-qam", "Score exactly")
    base = project.git("rev-parse", "main")
    head = project.git("rev-parse", branch(project, "real", {"quality": "60\n"}))
    subprocess.run(
        ["git", "clone", "-q", "--depth=1", f"file://{project.path}", tmp_path / "ci"], check=True
    )
    env = os.environ | {
        "ARBOR": f"{BIN}/arbor",
        "RUNNER_TEMP": str(tmp_path),
        "REQUIRE_GAIN": "true",
    }
    env |= {"GITHUB_STEP_SUMMARY": f"{tmp_path}/summary", "GITHUB_OUTPUT": f"{tmp_path}/output"}

    def act(**more):
        return subprocess.run(
            ["bash", ROOT / "action.sh"], cwd=tmp_path / "ci", env=env | more
        ).returncode

    assert act(BASE=base, HEAD=head) == 0
    assert "### Head is better" in (tmp_path / "summary").read_text()
    assert (tmp_path / "ci/quality").read_text() == "60\n"
    assert act(BASE=base, HEAD=base) == 1
    assert re.findall("verdict=(.*)", (tmp_path / "output").read_text()) == ["better", "not_better"]


@pytest.mark.opt_in
@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_action_and_the_manuals_workflow_pass_actionlint(tmp_path):
    workflow = re.search(
        r"```yaml\n(# .github/workflows.*?)```", (ROOT / "docs/judge.md").read_text(), re.DOTALL
    )[1]
    files = {".github/workflows/judge.yml": re.sub(r"\S+/arbor@\S+", "./", workflow)}
    Project(tmp_path, files | {"action.yml": (ROOT / "action.yml").read_text()})
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
