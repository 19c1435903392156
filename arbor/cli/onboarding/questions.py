"""Fills in a contract from a few plain questions, with no model."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from arbor.agents.intake.agent import parse_eval_command
from arbor.cli.ask import insist, say
from arbor.cli.onboarding.contract import Contract, Terms
from arbor.cli.onboarding.stage_offers import Offer, find_offers, metrics_of
from arbor.config import DvcStage
from arbor.errors import UsageError
from arbor.guesses import stages
from arbor.guesses.eval_command import USUAL_SCRIPTS, eval_command

_NONE = "none"


def interview(contract: Contract) -> None:
    """Ask for each of the task's main terms, and set it."""
    task = contract.settings.config.task
    repo = contract.settings.repo
    _ask_for(contract, "goal", "What should get better", task.goal)

    say("Arbor scores your code with a command that prints JSON, or a line such as `score: 0.83`.")
    say("For a stage of a DVC pipeline, answer dvc:STAGE, or dvc:STAGE METRICS_FILE.")
    offers = _readable_offers(repo)
    if offers:
        say("These stages of your pipeline write metrics:")
        say("\n".join(f"  {offer}" for offer in offers))
    dev = task.eval.dev or _guess_command(repo, "dev") or _guess_dev_stage(offers)
    question = "Command that scores it on dev data, which the model may see"
    _ask_for(contract, "eval.dev", question, dev, _parse_command)
    chosen = contract.settings.config.task.eval.dev
    test = task.eval.test or _guess_command(repo, "test") or _guess_test_stage(offers, chosen)
    question = "Command that scores it on test data, which the model can't see"
    _ask_for(contract, "eval.test", question, test or _NONE, _parse_command)

    _ask_for_metric(contract, metrics_of(chosen, offers))

    say(
        "Separate paths with spaces, and quote one that holds a space. "
        "The commands' own scripts are protected anyway."
    )
    question = "Paths that the model may not change"
    _ask_for(contract, "protected", question, _format_paths(task.protected), _parse_paths)
    if contract.settings.config.task.eval.test:
        question = "Test files, which the model may not read (Arbor also looks for them)"
        _ask_for(contract, "hidden", question, _format_paths(task.hidden), _parse_paths)


def _ask_for_metric(contract: Contract, reported: list[str]) -> None:
    """`reported` are the metrics that dev's stage is known to write."""
    metric = contract.settings.config.task.metric
    name = metric.name
    if reported and name not in reported and "name" not in metric.model_fields_set:
        name = reported[0] if len(reported) == 1 else ""
    _ask_for(contract, "metric.name", "The score's name in that output", name)
    direction: str = metric.direction
    if reported and "direction" not in metric.model_fields_set:
        direction = stages.direction(contract.settings.config.task.metric.name)
    _ask_for(contract, "metric.direction", "Maximize or minimize it", direction)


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
        _take_stages(contract, find_offers(contract.settings.repo))


def _take_stages(contract: Contract, offers: list[Offer]) -> None:
    """Take the stages and the metric that their names point to. Refuse where they don't."""
    if not offers:
        scripts = " or ".join(USUAL_SCRIPTS)
        raise UsageError(
            f"There is no {scripts}, and no DVC stage with metrics. "
            "Give the command: task.eval.dev='...'"
        )
    listing = "".join(f"\n  {offer}" for offer in offers)
    dev = _guess_dev_stage(offers)
    if not dev:
        raise UsageError(
            "Which stage gives the score? Run `arbor init` without --yes, or name it with "
            f"task.eval.dev.stage=NAME, and its file with task.eval.dev.metrics=FILE:{listing}"
        )
    contract.draft({("task", "eval", "dev"): parse_eval_command(dev)})
    chosen = contract.settings.config.task.eval.dev
    if test := _guess_test_stage(offers, chosen):
        contract.draft({("task", "eval", "test"): parse_eval_command(test)})

    reported = metrics_of(chosen, offers)
    metric = contract.settings.config.task.metric
    if reported and metric.name not in reported and "name" not in metric.model_fields_set:
        if len(reported) > 1:
            raise UsageError(f"Which metric is the score? Add task.metric.name=NAME:{listing}")
        contract.draft({("task", "metric", "name"): reported[0]})
    direction = stages.direction(contract.settings.config.task.metric.name)
    contract.draft({("task", "metric", "direction"): direction})


def _readable_offers(repo: Path) -> list[Offer]:
    """Return the pipeline's offers. The user may have a command, and no need of a broken one."""
    try:
        return find_offers(repo)
    except UsageError as error:
        say(str(error))
        return []


def _guess_dev_stage(offers: list[Offer]) -> str:
    """Return the answer that names dev's stage, or "" if several may be meant."""
    return _answer_for(stages.dev_stage(_stage_names(offers)), offers)


def _guess_test_stage(offers: list[Offer], dev: object) -> str:
    if not isinstance(dev, DvcStage):
        return ""
    return _answer_for(stages.test_stage(_stage_names(offers), dev.stage), offers)


def _stage_names(offers: list[Offer]) -> list[str]:
    return list(dict.fromkeys(offer.stage for offer in offers))


def _answer_for(stage: str | None, offers: list[Offer]) -> str:
    answers = [offer.answer for offer in offers if offer.stage == stage]
    return answers[0] if len(answers) == 1 else ""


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
