import json
import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from arbor.cli.commands.handover import app
from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.handover.base_settings import settings_at
from tests.support.projects import EVAL, Project

NOISY = """import os, random, sys
random.seed(os.environ["ARBOR_SEED"])
print("score:", float(open("quality").read().split()[0]) + random.random())
"""


@pytest.fixture
def project(tmp_path):
    commands = {split: f"python score.py {split}" for split in ("dev", "test")}
    commands["examples"] = "fresh"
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


def test_a_link_or_a_given_file_leads_to_the_bases_settings_and_never_to_heads(project):
    def max_repeats(**typed):
        invocation = Invocation(cwd=project.path, **typed)
        return settings_at(project.git("rev-parse", "main"), invocation).config.gate.max_repeats

    project.configure(gate={"max_repeats": 5})
    project.git("mv", "arbor.yaml", "kept.yaml")
    project.git("commit", "-qam", "Keep the settings elsewhere")
    kept = project.path / "kept.yaml"
    branch(project, "head", {"kept.yaml": kept.read_text().replace("repeats: 5", "repeats: 1")})
    assert max_repeats(config_file=kept) == 5
    (project.path / "arbor.yaml").symlink_to("kept.yaml")
    assert max_repeats() == 5

    kept.write_text(kept.read_text().replace("repeats: 1", "repeats: 7"))
    assert max_repeats(config_file=kept) == 7


def exact_project(path, files):
    task = {"metric": {"exact": True}}
    return Project(path, files, task=task, gate={"max_repeats": 1})


def judged(project, *args):
    result = CliRunner().invoke(app, ["judge", *args, "--json", f"--cwd={project.path}"])
    return json.loads(result.stdout)


def test_a_change_is_compared_with_what_it_was_made_on_by_the_bases_evaluator(tmp_path):
    project = exact_project(tmp_path, {"src/a.txt": "0\n", "requirements.txt": "a==1\n"})
    start = project.git("rev-parse", "main")
    branch(project, "loses", {"src/a.txt": "-5\n", "requirements.txt": "a==2\n"})
    project.git("switch", "-q", "main")
    project.write({"src/base.txt": "-10\n", "eval.sh": EVAL.replace("50", "100")})
    project.git("commit", "-qam", "Lose 10, and change the evaluator")

    verdict = judged(project, "main", "loses")
    assert (verdict["verdict"], verdict["base"], verdict["ignored"]) == ("not_better", start, [])
    assert (verdict["outcome"]["before"], verdict["outcome"]["after"]) == (100, 95)
    assert any("requirements.txt" in caveat for caveat in verdict["caveats"])
    assert judged(project, "main", "loses", "--direct")["outcome"]["before"] == 90

    unrelated = project.git("commit-tree", "-m", "Unrelated", "loses^{tree}")
    code, output = project.arbor("judge", "main", unrelated)
    assert code == 2 and "--direct" in output


def test_each_side_runs_with_its_own_version_of_a_submodule(tmp_path):
    library = Project(tmp_path / "library", {"b.txt": "20\n"})
    project = exact_project(tmp_path / "p", {"eval.sh": EVAL.replace("src/*.txt", "*/*.txt")})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "lib")
    project.git("commit", "-qm", "Add the library")
    library.write({"b.txt": "10\n"})
    library.git("commit", "-qam", "Lose 10")
    moved = library.git("rev-parse", "HEAD")
    project.git("switch", "-qc", "head")
    project.write({"src/base.txt": "1\n"})
    project.git("add", "src")
    project.git("update-index", "--cacheinfo", f"160000,{moved},lib")
    project.git("commit", "-qm", "Gain 1, and update the library")

    code, output = project.arbor("judge", "main", "head")
    assert code == 2
    subprocess.run(shlex.split(output.partition("Get it with:")[2]), check=True)
    outcome = judged(project, "main", "head")["outcome"]
    assert (outcome["before"], outcome["after"]) == (70, 61)
    assert (project.path / "lib/b.txt").read_text() == "20\n"


def test_the_stage_that_arbor_adds_to_a_studys_branch_draws_no_warning(project):
    project.git("switch", "-qc", "study")
    stage = {".arbor-eval/eval.json": "{}\n", ".dvc/config": "\n", "dvc.yaml": "stages: {}\n"}
    project.write({**stage, "score.py": "print('score: 99')"})
    project.git("add", "-f", "score.py", *stage)
    project.git("commit", "-qm", "A study's trunk")
    _, output = project.arbor("judge", "main", "study", "--json")
    (caveat,) = json.loads(output[output.index("{") :])["caveats"]
    assert caveat.endswith(": score.py.")
