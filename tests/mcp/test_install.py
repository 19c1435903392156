"""The skill suite, and `arbor install`."""

import re
import shlex

import pytest
import typer
import yaml
from typer.testing import CliRunner

from arbor.cli import build, step
from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.errors import UsageError
from arbor.mcp.skills import SKILLS

NAMES = [skill.parent.name for skill in SKILLS]
TEXT = "\n".join(skill.read_text(encoding="utf-8") for skill in SKILLS)


def install(*flags):
    return CliRunner().invoke(build(), ["install", *flags], catch_exceptions=False).output


def installed(root):
    return sorted(str(file.parent.relative_to(root)) for file in root.rglob("SKILL.md"))


def test_each_skill_has_the_front_matter_that_both_agents_need():
    assert "arbor-research-agent" in NAMES
    assert set(re.findall(r"`(arbor-[a-z-]+)`", TEXT)) == set(NAMES)
    for skill in SKILLS:
        front = yaml.safe_load(skill.read_text(encoding="utf-8").split("---\n")[1])
        assert front["name"] == skill.parent.name
        assert len(front["name"]) <= 64
        assert 0 < len(front["description"]) <= 1024


def test_every_command_in_the_skills_parses_and_no_verb_is_left_out():
    commands = typer.main.get_command(step.build()).commands
    shown = [shlex.split(line) for line in re.findall(r"arbor step (\w.*?--json)", TEXT)]
    for verb, *arguments in shown:
        assert commands[verb].make_context(verb, arguments).params["as_json"]
    # `end` gives the same summary as `report`.
    assert {verb for verb, *_ in shown} == set(commands) - {"report"}


def test_the_contract_in_the_skills_is_a_valid_project_file(tmp_path):
    (tmp_path / "arbor.yaml").write_text(re.search(r"```yaml\n(.*?)```", TEXT, re.DOTALL)[1])
    settings = compose(Invocation(cwd=tmp_path))
    assert settings.config.task.hidden == ["data/test.csv"]
    assert not settings.notices


def test_skills_go_where_each_agent_looks(home, tmp_path):
    assert "codex mcp add arbor -- arbor mcp" in install()
    assert installed(home) == [
        f"{folder}/skills/{name}" for folder in (".agents", ".claude") for name in NAMES
    ]
    with pytest.raises(UsageError, match="Add --project"):
        install("--cwd", str(tmp_path))
    install("--claude", "--project", "--cwd", str(tmp_path))
    assert installed(tmp_path) == [f".claude/skills/{name}" for name in NAMES]


def test_an_edited_or_foreign_skill_is_replaced_only_by_force(home):
    entry = home / ".claude/skills/arbor-research-agent/SKILL.md"
    entry.parent.mkdir(parents=True)
    for _ in ("foreign", "edited"):
        entry.write_text("Mine")
        before = installed(home)
        with pytest.raises(UsageError, match="add --force"):
            install()
        assert entry.read_text() == "Mine"
        assert installed(home) == before
        install("--force")
        install()  # its own are updated without a question
        assert "Run a study with Arbor" in entry.read_text()
