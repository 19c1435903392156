"""`arbor doctor`: checks all that a study needs, and gives each problem its cure."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from collections.abc import Callable

from arbor.agents.llm import Role
from arbor.agents.llm.connection import check_players, programs_to_offer
from arbor.agents.llm.trial import try_model
from arbor.agents.usage_limits import UsageLimit
from arbor.cli.ask import say
from arbor.config import Config, Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.errors import ArborError, UsageError
from arbor.gate.conditions import NO_HELD_OUT
from arbor.lab import choose_sandbox, preflight, why_unconfined
from arbor.lab.ray.checkup import check_cluster

_OLDEST_GIT = (2, 28)  # for `git init --initial-branch`
_GIT_CURE = f"Install git {_OLDEST_GIT[0]}.{_OLDEST_GIT[1]} or later."
_SHORT_COMMIT_LENGTH = 8


class Caution(Exception):
    """A shortcoming with which a study can still run."""


def examine(invocation: Invocation, host: str | None = None) -> bool:
    """Print a line for each check, and return whether a study could start, here or on a host."""
    has_git = _report("git", _check_git)
    has_dvc = _report("DVC", _check_dvc)
    try:
        settings = compose(invocation)
    except ArborError as error:
        _print_line("FAIL", "config", str(error))
        _report("sandbox", lambda: _check_sandbox(Config()))
        return False

    config = settings.config
    passed = [has_git, has_dvc]
    passed.append(_report("config", lambda: _check_notices(settings)))
    if host is None:
        passed.append(_report("sandbox", lambda: _check_sandbox(config)))
        if config.compute.kind == "ray":
            passed.append(_report("cluster", lambda: _check_cluster(config)))
        passed.append(_report("model", lambda: _check_model(config)))
    else:
        passed.append(_examine_host(host, config))
    if has_git:
        passed.append(_report("repository", lambda: _check_repository(settings)))
    passed.append(_report("evaluation", lambda: _check_evaluation(config)))
    return all(passed)


def _examine_host(host: str, config: Config) -> bool:
    from arbor.cli.manifest import has_local_model
    from arbor.cli.onboarding.host_checks import HostChecks

    checks = HostChecks(host, config)
    if not (_report("ssh", checks.check_connection) and _report("Arbor", checks.check_arbor)):
        return False
    facts = checks.facts

    def check_sandbox() -> str:
        return _judge_sandbox(config, facts.sandbox, facts.why_unconfined, facts.sandbox_limits)

    def check_model() -> str:
        if has_local_model(config):
            raise Caution(f"Its address is localhost, which means {host}, so it was not tried.")
        return f"{_check_model(config)}, from this machine"

    passed = [_report("git there", lambda: _judge_git(facts.git))]
    passed.append(_report("sandbox", check_sandbox))
    passed.append(_report("GPUs", checks.check_gpus))
    passed.append(_report("model", checks.check_programs if checks.programs else check_model))
    passed.append(_report("keys", checks.check_keys))
    if config.compute.kind == "ray":
        _print_line("note", "cluster", f"It was not tried. Run `arbor doctor` on {host} for that.")
    return all(passed)


def _report(name: str, check: Callable[[], str]) -> bool:
    """Run the check and print its line. Return False if it failed.

    A check returns what it found, or raises `Caution` or an `ArborError`.
    """
    try:
        finding = check()
    except Caution as caution:
        _print_line("note", name, str(caution))
        return True
    except ArborError as error:
        _print_line("FAIL", name, str(error))
        return False
    _print_line("ok", name, finding)
    return True


def _print_line(status: str, name: str, text: str) -> None:
    say(f"{status:<5} {name:<11} {text}")


def _check_git() -> str:
    if not shutil.which("git"):
        raise UsageError(f"git is not on the PATH. {_GIT_CURE}")
    process = subprocess.run(["git", "--version"], capture_output=True, text=True, check=False)
    return _judge_git(process.stdout.strip())


def _judge_git(version: str) -> str:
    numbers = tuple(int(digits) for digits in re.findall(r"\d+", version))
    if numbers < _OLDEST_GIT:
        raise UsageError(f"{version} is too old. {_GIT_CURE}")
    return version


def _check_dvc() -> str:
    python = sys.executable
    process = subprocess.run([python, "-c", "import dvc.repo"], capture_output=True, check=False)
    if process.returncode:
        cure = f"Run: {python} -m pip install --force-reinstall dvc"
        raise UsageError(f"DVC can't be imported. {cure}")
    version = importlib.metadata.version("dvc")
    if not shutil.which("dvc"):
        raise Caution(
            f"{version} works, but `dvc` is not on your PATH. Type `{python} -m dvc` instead."
        )
    return version


def _check_notices(settings: Settings) -> str:
    notices = settings.notices_for("arbor")
    if notices:
        raise Caution(" ".join(notices))
    return "every key is known"


def _check_sandbox(config: Config) -> str:
    sandbox = choose_sandbox(config)
    limits = sandbox.limits(config.sandbox.network)
    return _judge_sandbox(config, sandbox.name, why_unconfined(config), limits)


def _judge_sandbox(config: Config, name: str, problem: str, limits: list[str]) -> str:
    """`problem` is why commands would run unconfined, if they would."""
    if config.sandbox.mode == "off":
        raise Caution("It is off, so agents' commands can read hidden files. Set sandbox=auto.")
    if problem:
        raise Caution(
            f"Agents' commands would run unconfined: {problem}. "
            "So a study in which a model writes code needs sandbox=off."
        )
    if limits:
        raise Caution(" ".join(limits))
    return f"{name} works"


def _check_cluster(config: Config) -> str:
    offer, problems = check_cluster(config)
    if problems:
        raise Caution(" ".join([f"There is {offer}.", *problems]))
    return offer


def _check_model(config: Config) -> str:
    llm = config.llm
    if not (llm.model or llm.coordinator_model or llm.executor_model):
        raise Caution("None is set. Run `arbor setup` to choose one." + programs_to_offer())
    cautions = check_players(config)
    trials = _model_trials(config)
    without_tools = []
    for name, (trial_config, role) in trials.items():
        try:
            if not try_model(trial_config, role):
                without_tools.append(name)
        except UsageLimit as limit:
            cautions.append(f"A study would wait. {limit}")
    if without_tools:
        cautions.append(
            f"{' and '.join(without_tools)} answered, but called no tool. "
            "Pick a model that does: `arbor setup`."
        )
    if cautions:
        raise Caution(" ".join(cautions))
    return f"{' and '.join(trials)} called tools for two turns"


def _model_trials(config: Config) -> dict[str, tuple[Config, Role]]:
    """Return, for each model that a study may call, a config and a role that reach it."""
    llm = config.llm
    coordinator = llm.coordinator_model or llm.model
    executor = llm.executor_model or llm.model
    trials: dict[str, tuple[Config, Role]] = {}
    if executor:
        trials[executor] = (config, "executor")
    if coordinator:
        trials[coordinator] = (config, "coordinator")

    # A fallback has no role of its own, so it is tried in the executor's place.
    for name in llm.fallback_models:
        if name in trials:
            continue
        as_executor = {
            "model": llm.model or coordinator or executor,
            "executor_model": name,
            "executor_base_url": None,
        }
        trial_config = config.model_copy(update={"llm": llm.model_copy(update=as_executor)})
        trials[name] = (trial_config, "executor")
    return trials


def _check_repository(settings: Settings) -> str:
    if settings.config.task.example and not settings.repo.exists():
        return f"{settings.repo} is made on first use"
    commit = preflight.check_repository(settings.repo, settings.config)
    return f"{settings.repo} at {commit[:_SHORT_COMMIT_LENGTH]}"


def _check_evaluation(config: Config) -> str:
    if not config.task.eval.dev:
        raise Caution('None is set yet. `arbor "your goal"` sets one up, and so does `arbor init`.')
    if not config.task.eval.test:
        raise Caution(str(NO_HELD_OUT))
    return "the dev and test commands are set; `arbor check` runs them"
