"""Fills in a contract from a few plain questions, with no model."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from arbor.agents.intake.agent import parse_eval_command
from arbor.cli.ask import insist, say
from arbor.cli.onboarding.contract import Contract, Terms
from arbor.config import DvcStage
from arbor.errors import UsageError
from arbor.guesses.eval_command import USUAL_SCRIPTS, eval_command

_NONE = "none"


def interview(contract: Contract) -> None:
    """Ask for each of the task's main terms, and set it."""
    task = contract.settings.config.task
    repo = contract.settings.repo
    _ask_for(contract, "goal", "What should get better", task.goal)

    say("A command prints its score as JSON, or as a line such as `score: 0.83`.")
    say("dvc:STAGE names a DVC stage, and its metrics file may follow after a space.")
    dev = task.eval.dev or _guess_command(repo, "dev")
    question = "Command that scores it on development data"
    _ask_for(contract, "eval.dev", question, dev, _parse_command)
    test = task.eval.test or _guess_command(repo, "test") or _NONE
    question = "Command that scores it on held-out data, or none"
    _ask_for(contract, "eval.test", question, test, _parse_command)

    _ask_for(contract, "metric.name", "The score's name in that output", task.metric.name)
    _ask_for(contract, "metric.direction", "Maximize or minimize it", task.metric.direction)

    say(
        "Separate paths with spaces, and quote one that holds a space. "
        "The commands' own scripts are protected anyway."
    )
    question = "Paths that no agent may change"
    _ask_for(contract, "protected", question, _format_paths(task.protected), _parse_paths)
    if contract.settings.config.task.eval.test:
        question = "Held-out files, which no agent may read"
        _ask_for(contract, "hidden", question, _format_paths(task.hidden), _parse_paths)


def _ask_for(
    contract: Contract,
    key: str,
    question: str,
    default: str | DvcStage,
    parse: Callable[[str], Any] = str,
) -> None:
    """Ask until the contract accepts the answer for `task.KEY`."""
    shown = f"dvc:{default.stage}" if isinstance(default, DvcStage) else " ".join(default.split())
    # Such a setting holds more than one line shows, so accepting the line must leave it alone.
    is_abridged = isinstance(default, DvcStage) or shown != default
    while True:
        answer = insist(question, shown)
        if answer == shown and is_abridged:
            return
        try:
            contract.set({("task", *key.split(".")): parse(answer)})
            return
        except UsageError as error:
            say(str(error))


def guess(contract: Contract) -> None:
    """Take the commands that `interview` would offer, unless there is a dev command already."""
    if contract.settings.config.task.eval.dev:
        return
    commands: Terms = {}
    for split in ("dev", "test"):
        command = _guess_command(contract.settings.repo, split)
        if command:
            commands["task", "eval", split] = command
    contract.draft(commands)

    if not contract.settings.config.task.eval.dev:
        scripts = " or ".join(USUAL_SCRIPTS)
        raise UsageError(f"There is no {scripts}. Give the command: task.eval.dev='...'")


def _guess_command(repo: Path, split: str) -> str:
    """Return the command of the repository's usual script for the split, or ""."""
    texts = {}
    for name in USUAL_SCRIPTS:
        if (repo / name).is_file():
            texts[name] = (repo / name).read_text(encoding="utf-8", errors="replace")
    return eval_command(split, texts) or ""


def _parse_command(answer: str) -> str | dict[str, str] | None:
    if answer.lower() in (_NONE, "no", "n", "-"):
        return None
    return parse_eval_command(answer)


def _format_paths(paths: list[str]) -> str:
    quoted = [f'"{path}"' if " " in path else path for path in paths]
    return " ".join(quoted) or _NONE


def _parse_paths(answer: str) -> list[str]:
    if answer.lower() == _NONE:
        return []
    try:
        words = shlex.split(answer)
    except ValueError:
        raise UsageError("A quote is not closed.") from None
    paths = [word.strip(",") for word in words]
    return [path for path in paths if path]
