"""`arbor doctor`: checks all that a study needs, and gives each problem its cure."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from collections.abc import Callable

from arbor.agents.llm import Role, check_models
from arbor.agents.llm.trial import try_model
from arbor.cli.ask import say
from arbor.config import Config, Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.errors import ArborError, UsageError
from arbor.lab import choose_sandbox, preflight, unavailable

_OLDEST_GIT = (2, 28)  # for `git init --initial-branch`


class Caution(Exception):
    """A study can run, but with less."""


def examine(invocation: Invocation) -> bool:
    """Whether a study could start."""
    settings: list[Settings] = []

    def read_config() -> str:
        settings.append(compose(invocation))
        if notices := settings[0].notices_for("arbor"):
            raise Caution(" ".join(notices))
        return "every key is known"

    has_git = _report("git", _git)
    results = [has_git, _report("DVC", _dvc), _report("config", read_config)]
    found = settings[0] if settings else None
    results.append(_report("sandbox", lambda: _sandbox(found)))
    if found:
        results.append(_report("model", lambda: _model(found)))
        results.append(has_git and _report("repository", lambda: _repository(found)))
        results.append(_report("evaluation", lambda: _evaluation(found)))
    return all(results)


def _report(name: str, check: Callable[[], str]) -> bool:
    try:
        mark, words = "ok", check()
    except Caution as caution:
        mark, words = "note", str(caution)
    except ArborError as error:
        mark, words = "FAIL", str(error)
    say(f"{mark:<5} {name:<11} {words}")
    return mark != "FAIL"


def _git() -> str:
    cure = f"Install git {'.'.join(map(str, _OLDEST_GIT))} or later."
    if not shutil.which("git"):
        raise UsageError(f"git is not on the PATH. {cure}")
    version = subprocess.run(
        ["git", "--version"], capture_output=True, text=True, check=False
    ).stdout.strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise UsageError(f"{version} is too old. {cure}")
    return version


def _dvc() -> str:
    cure = f"Run: {sys.executable} -m pip install --force-reinstall dvc"
    if subprocess.run(
        [sys.executable, "-c", "import dvc.repo"], capture_output=True, check=False
    ).returncode:
        raise UsageError(f"DVC can't be imported. {cure}")
    version = importlib.metadata.version("dvc")
    if not shutil.which("dvc"):
        raise Caution(
            f"{version} works, but `dvc` is not on your PATH. Type `{sys.executable} -m dvc` instead."
        )
    return version


def _sandbox(settings: Settings | None) -> str:
    if settings and settings.config.sandbox.mode == "off":
        raise Caution("It is off, so agents' commands can read hidden files. Set sandbox=auto.")
    config = settings.config if settings else Config()
    if not (sandbox := choose_sandbox(config)).sealed:
        raise Caution(
            f"Agents' commands would run unconfined: {unavailable(config)}. "
            "So a study in which a model writes code needs sandbox=off."
        )
    if limits := sandbox.limits(config.sandbox.network):
        raise Caution(" ".join(limits))
    return f"{sandbox.name} works"


def _model(settings: Settings) -> str:
    llm = settings.config.llm
    coordinator, executor = llm.coordinator_model or llm.model, llm.executor_model or llm.model
    if not (coordinator or executor):
        raise Caution(
            "None is set, so only task.space and your own ideas can be tried. Run `arbor setup`."
        )
    config, cautions = settings.config, check_models(settings.config)
    roles: dict[str | None, Role] = {executor: "executor", coordinator: "coordinator"}
    trials = {name: (config, role) for name, role in roles.items() if name}
    for name in (name for name in llm.fallback_models if name not in trials):
        in_its_place = {
            "model": llm.model or coordinator or executor,
            "executor_model": name,
            "executor_base_url": None,
        }
        trials[name] = (
            config.model_copy(update={"llm": llm.model_copy(update=in_its_place)}),
            "executor",
        )
    if silent := [name for name, trial in trials.items() if not try_model(*trial)]:
        cautions.append(
            f"{' and '.join(silent)} answered, but called no tool. Pick a model that does: `arbor setup`."
        )
    if cautions:
        raise Caution(" ".join(cautions))
    return f"{' and '.join(trials)} called tools for two turns"


def _repository(settings: Settings) -> str:
    if settings.config.task.example and not settings.repo.exists():
        return f"{settings.repo} is made on first use"
    return f"{settings.repo} at {preflight.check_repository(settings.repo, settings.config)[:8]}"


def _evaluation(settings: Settings) -> str:
    commands = settings.config.task.eval
    if not commands.dev:
        raise Caution("None is set yet. Run `arbor`, or `arbor init`.")
    if not commands.test:
        raise Caution(
            "There is no held-out command, so merges would rest on dev. Set task.eval.test."
        )
    return "dev and held-out commands are set; `arbor check` runs them"
