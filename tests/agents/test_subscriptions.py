"""Usage limits, and what a program with the user's login is given. Scripts play the programs."""

import asyncio
import json
import os
import time
from datetime import UTC, datetime

import pytest

from arbor.agents import team
from arbor.agents.llm.connection import check_players
from arbor.agents.llm.programs.process import SealedProcess
from arbor.agents.llm.trial import try_model
from arbor.agents.usage_limits import LimitWaiter, UsageLimit, reset_time
from arbor.cli.onboarding.model_setup import set_up
from arbor.config import Config
from arbor.errors import ArborError, UsageError
from arbor.lab import choose_sandbox, why_unconfined
from arbor.study import waiting
from arbor.views.data.status import study_status
from tests.support.projects import Project, needs_sandbox, outcomes

NOW = datetime(2026, 12, 31, 8, 30, tzinfo=UTC).timestamp()
UNSEALED = {"mode": "off"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that puts a shell script on PATH as `claude`."""
    programs = tmp_path / "programs"
    programs.mkdir()
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")

    def write(script):
        (programs / "claude").write_text(f"#!/bin/sh\n{script}\n")
        (programs / "claude").chmod(0o755)

    return write


def says(**event):
    return f"cat <<'END'\n{json.dumps(event)}\nEND\n"


def ends_with(words, is_error):
    return says(type="result", subtype="success", is_error=is_error, result=words)


@pytest.mark.parametrize(
    ("words", "moment"),
    [
        ("You've hit your 5-hour limit · resets 10:32am (UTC)", "2026-12-31 10:33Z"),
        ("You've hit your 5-hour limit · resets 12am (Europe/Oslo)", "2026-12-31 23:01Z"),
        ("You've hit your 5-hour limit · resets 8:30am (UTC)", "2026-12-31 08:31Z"),
        ("You've hit your weekly limit · resets Jan 4, 12pm (Asia/Tokyo)", "2027-01-04 03:01Z"),
        ("purchase more credits or try again at 11:59 PM.", "2026-12-31 23:59"),
        ("purchase more credits or try again at Jan 3rd, 2027 8:45 AM.", "2027-01-03 08:45"),
    ],
)
def test_a_reset_is_read_from_a_programs_words(words, moment):
    expected = datetime.fromisoformat(moment).timestamp()
    is_local = not moment.endswith("Z")
    assert reset_time(words, NOW) == expected + 60 * is_local


@pytest.mark.parametrize(
    "words", ["Try again later.", "resets 3pm (No/Where)", "resets Feb 31, 3pm"]
)
def test_words_with_no_real_time_give_no_reset(words):
    assert reset_time(words, NOW) is None


def test_a_limit_that_outlasts_its_reset_is_waited_for_longer_each_time_and_then_raised():
    waits = []

    async def wait(limit):
        waits.append(round((limit.resets_at - time.time()) / 60))

    async def meet_for_ever():
        waiter = LimitWaiter(wait)
        while True:
            await waiter.wait_out(UsageLimit("Codex", "Used up.", resets_at=1))

    with pytest.raises(UsageLimit):
        asyncio.run(meet_for_ever())
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128]


@needs_sandbox
def test_a_wait_is_shown_and_costs_no_experiment_and_no_time(tmp_path, install, monkeypatch):
    used_up = ends_with("You've hit your 5-hour limit · resets 10:32am (UTC)", is_error=True)
    done = ends_with("Added.", is_error=False)
    install(f"if [ -e src/a.txt ]; then {done} exit; fi; echo 7 > src/a.txt; {used_up}")
    project = Project(tmp_path / "repo")
    del project.config["executor"]
    shown = []

    async def sleep_for_a_week(moment):
        session = project.session()
        shown.extend(study_status(session, session.load()).rows)
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 7 * 24 * 60 * 60)

    monkeypatch.setattr(waiting, "sleep_until", sleep_for_a_week)
    tree = project.run("Add seven", executor={"kind": "claude_code", "timeout": 600})
    assert outcomes(tree) == {"1": ("merged", 57)}
    assert (tree.nodes["1"].report, tree.cycles) == ("Added.", 1)
    assert tree.clock < 24 * 60 * 60
    assert dict(shown)["Study"] == "x, waiting: at a usage limit"
    assert dict(shown)["Waiting"].startswith("for a usage limit, until")


@needs_sandbox
def test_a_limit_with_no_reset_stops_the_study_and_keeps_the_node(tmp_path, install):
    install(ends_with("You've hit your monthly spend limit", is_error=True))
    project = Project(tmp_path / "repo")
    del project.config["executor"]
    tree = project.run("Add seven", executor="claude_code")
    assert "doesn't say when it resets" in tree.stopped.detail
    assert tree.nodes["1"].phase == "implement"


@pytest.mark.real
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_a_programs_sandbox_holds_its_login_and_nothing_else(tmp_path, home, backend):
    config = Config(sandbox={"backend": backend, "network": False})
    if why_unconfined(config):
        pytest.skip(why_unconfined(config))
    assert choose_sandbox(config).sealed
    login = home / ".claude"
    login.mkdir()
    files = [login / "login", home / "letter", tmp_path / "held_out.csv"]
    for file in files:
        file.write_text(file.name)
    read = f"cat {' '.join(map(str, files))} {__file__}"
    script = f"""echo renewed > {login}/new; printf '{{"read": "%s"}}\\n' "$({read})\""""

    async def run():
        (tmp_path / "run").mkdir()
        process = SealedProcess(config, tmp_path / "run")
        await process.start(["sh", "-c", script], {}, login, urls=[])
        try:
            return await process.receive()
        finally:
            await process.stop()

    assert asyncio.run(run()) == {"read": "login"}
    assert (login / "new").read_text() == "renewed\n"


def test_a_program_gets_no_key_that_would_be_billed_and_nothing_from_the_task(
    tmp_path, install, monkeypatch
):
    install(f"env >> {tmp_path}/env; echo Out of order >&2")
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    for name in ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "NODE_OPTIONS"):
        monkeypatch.setenv(name, "from-the-shell")
    elsewhere = "http://127.0.0.1:1"
    config = Config(
        llm={"model": "claude_code", "base_url": elsewhere},
        task={"vars": {"ANTHROPIC_BASE_URL": elsewhere}},
        sandbox=UNSEALED,
    )
    with pytest.raises(ArborError, match="Claude Code failed: it ended early: Out of order"):
        try_model(config)
    lines = (tmp_path / "env").read_text().splitlines()
    given = [line for line in lines if "from-the-shell" in line or elsewhere in line]
    assert given == ["CLAUDE_CODE_OAUTH_TOKEN=from-the-shell"] * 2  # it was started once more


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("sleep 60", "silent for llm.timeout"),
        (says(type="stream_event", event={}), "can't read what this version prints"),
        (says(type="system", subtype="init", tools=["Bash"]), "These differ: Bash"),
    ],
)
def test_a_program_that_misbehaves_is_named(install, script, message):
    install(script)
    llm = {"model": "claude_code", "max_retries": 0, "timeout": 0.2 if "sleep" in script else 60}
    with pytest.raises(ArborError, match=message):
        try_model(Config(llm=llm, sandbox=UNSEALED))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"llm": {"model": "codex"}}, "`codex` is not on PATH. Install Codex"),
        ({"llm": {"model": "codex", "fallback_models": ["claude_code"]}}, "take no fallback"),
        ({"llm": {"model": "codex"}, "task": {"env": ["ARBOR_LLM_MODEL"]}}, "no evaluation gets"),
    ],
)
def test_a_program_that_cannot_play_is_refused_before_the_study(monkeypatch, settings, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match=message):
        check_players(Config(**settings))


def test_choosing_a_program_takes_back_the_users_provider(tmp_path, home):
    (home / ".arbor").mkdir()
    llm = {"model": "openai/a", "executor_model": "openai/b", "fallback_models": ["openai/c"]}
    (home / ".arbor/config.yaml").write_text(json.dumps({"llm": llm | {"api_key": "key"}}))
    project = Project(tmp_path)
    assert project.settings("llm=codex").config.llm == Config(llm={"model": "codex"}).llm


def test_a_program_that_is_only_named_as_the_executor_has_the_ideas_too(tmp_path):
    project = Project(tmp_path)
    del project.config["executor"], project.config["strategist"]
    project.configure()
    config = team.resolve(project.settings("executor=claude_code")).config
    assert (config.strategist.kind, config.llm.coordinator_model) == ("llm", "claude_code")


def test_setup_offers_an_installed_program_and_asks_for_no_key(install, monkeypatch, capsys, home):
    install("")
    answers = ["claude_code"]
    monkeypatch.setattr("builtins.input", lambda *_: answers.pop())
    monkeypatch.setattr("arbor.cli.onboarding.model_setup.try_model", lambda config: True)
    monkeypatch.setattr("arbor.cli.onboarding.model_setup.suggestion", str)  # it loads litellm
    set_up()
    assert "with your subscription and no API key" in capsys.readouterr().out
    assert (home / ".arbor/config.yaml").read_text() == "llm:\n  model: claude_code\n"
