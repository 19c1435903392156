"""`arbor init`: a contract from a few plain questions, with no model."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from arbor.agents.intake.agent import read_command
from arbor.cli.ask import insist, say
from arbor.cli.onboarding.contract import Contract
from arbor.config import DvcStage
from arbor.errors import UsageError

_USUAL_SCRIPTS = {"eval.sh": "bash eval.sh {}", "run_eval.py": "python run_eval.py --split {}"}
_NONE = "none"


def interview(contract: Contract) -> None:
    task, repo = contract.settings.config.task, contract.settings.repo

    def put(
        key: str, question: str, default: str | DvcStage, read: Callable[[str], Any] = str
    ) -> None:
        shown = (
            f"dvc:{default.stage}" if isinstance(default, DvcStage) else " ".join(default.split())
        )
        while True:
            answer = insist(question, shown)
            if answer == shown and (isinstance(default, DvcStage) or shown != default):
                return  # the setting holds more than one line shows
            try:
                contract.set({("task", *key.split(".")): read(answer)})
                return
            except UsageError as error:
                say(str(error))

    put("goal", "What should get better", task.goal)
    say("A command prints its score as JSON, or as a line such as `score: 0.83`.")
    say("dvc:STAGE names a DVC stage, and its metrics file may follow after a space.")
    put(
        "eval.dev",
        "Command that scores it on development data",
        task.eval.dev or _guess(repo, "dev"),
        _command,
    )
    test = task.eval.test or _guess(repo, "test") or _NONE
    put("eval.test", "Command that scores it on held-out data, or none", test, _command)
    put("metric.name", "The score's name in that output", task.metric.name)
    put("metric.direction", "Maximize or minimize it", task.metric.direction)
    say(
        "Separate paths with spaces, and quote one that holds a space. The commands' own scripts are protected anyway."
    )
    put("protected", "Paths that no agent may change", _listed(task.protected), _paths)
    if contract.settings.config.task.eval.test:
        put("hidden", "Held-out files, which no agent may read", _listed(task.hidden), _paths)


def guess(contract: Contract) -> None:
    """Unattended, the answers that `interview` would offer."""
    repo = contract.settings.repo
    commands = {("task", "eval", split): _guess(repo, split) for split in ("dev", "test")}
    if not contract.settings.config.task.eval.dev:
        contract.draft({key: command for key, command in commands.items() if command})
    if not contract.settings.config.task.eval.dev:
        raise UsageError(
            f"There is no {' or '.join(_USUAL_SCRIPTS)}. Give the command: task.eval.dev='...'"
        )


def _guess(repo: Path, split: str) -> str:
    """The usual script's command, if the script mentions the split."""
    for name, command in _USUAL_SCRIPTS.items():
        if (repo / name).is_file() and (
            split == "dev" or split.encode() in (repo / name).read_bytes()
        ):
            return command.format(split)
    return ""


def _command(answer: str) -> str | dict[str, str] | None:
    return None if answer.lower() in (_NONE, "no", "n", "-") else read_command(answer)


def _listed(paths: list[str]) -> str:
    return " ".join(f'"{path}"' if " " in path else path for path in paths) or _NONE


def _paths(answer: str) -> list[str]:
    try:
        words = shlex.split(answer)
    except ValueError:
        raise UsageError("A quote is not closed.") from None
    return [] if answer.lower() == _NONE else [path for word in words if (path := word.strip(","))]
