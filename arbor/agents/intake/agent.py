"""A read-only agent that drafts the contract: how a goal can be measured in a repository."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from arbor.agents.intake.files import IntakeFiles
from arbor.agents.intake.guard_reminder import GuardReminder
from arbor.agents.llm import Agent, Arguments, Tool, connect, outline, read_tool, search_tool
from arbor.agents.templates import render
from arbor.agents.usage_limits import waiting_aloud
from arbor.config import Config, Settings
from arbor.config.keys import Key, is_secret, leaves
from arbor.errors import UsageError
from arbor.secrets import Secrets

Terms = dict[Key, Any]  # a drafted contract: values by config key
Occasion = Literal["open", "answer", "amend", "failed"]  # why the agent gets a turn
Text = Annotated[str, Field(min_length=1)] | None
Paths = list[str] | None

# This key is among the terms, but is no setting. It holds the brief for the agent that writes an
# evaluation harness.
HARNESS = ("harness",)
_GUARDS = ("task", "guards")
_MAX_TURNS = 30
_MAX_LISTED_PATHS = 150

# The config key for each argument of `propose`. This is all that the model may draft: it has no
# say over the sandbox, or over `task.prepare`, which runs outside it.
_KEY_BY_ARGUMENT = {
    "goal": "task.goal",
    "metric": "task.metric.name",
    "direction": "task.metric.direction",
    "metric_regex": "task.metric.regex",
    "metric_where": "task.metric.where",
    "data": "task.data",
    "keep": "task.eval.keep",
    "answers": "task.answers",
    "dev_command": "task.eval.dev",
    "test_command": "task.eval.test",
    "final_command": "task.eval.final",
    "produce_command": "task.eval.produce",
    "outputs": "task.eval.outputs",
    "eval_timeout": "task.eval.timeout",
    "is_timing": "task.eval.exclusive",
    "is_exact": "task.metric.exact",
    "examples": "task.eval.examples",
    "guards": "task.guards",
    "protected": "task.protected",
    "editable": "task.editable",
    "hidden": "task.hidden",
    "labels": "task.labels",
    "experiments": "coordinator.max_cycles",
    "at_once": "coordinator.parallel",
    "seconds": "budget.time",
    "dollars": "budget.cost",
}
_EVALUATION_COMMANDS = ("dev_command", "test_command", "final_command")


class Bounds(Arguments):
    """A guard. `worse_by` is a number or a percentage, and needs `direction`."""

    min: float | None = None
    max: float | None = None
    worse_by: float | str | None = None
    direction: Literal["maximize", "minimize"] | None = None

    @model_validator(mode="after")
    def _check_direction(self) -> Self:
        if self.worse_by is not None and not self.direction:
            raise ValueError("worse_by needs direction, which says which way is better")
        return self


class Intake:
    """One conversation in which a model drafts and amends a contract.

    `accept` takes the drafted terms, or raises `UsageError` with what the model must mend. `act`
    tells the user what the agent is doing.
    """

    def __init__(
        self, settings: Settings, accept: Callable[[Terms], None], act: Callable[[str], None]
    ) -> None:
        self._files = IntakeFiles(settings)
        tools = [read_tool(self._files), search_tool(self._files)]
        client = connect(settings.config, "coordinator", act=act, wait=waiting_aloud(act))
        finish = _propose_tool(self._files, accept)
        self._agent = Agent(client, render("intake_system"), tools, finish)
        self._is_first_turn = True

    async def turn(
        self, kind: Occasion, text: str, settings: Settings, typed: list[str], holes: list[str]
    ) -> str | None:
        """Return the model's question for the user, or None once its proposal was accepted.

        `settings` are as they stand now, and `typed` holds those that the user has just typed.
        """
        self._files.settings = settings
        listing = []
        tables = {}
        if self._is_first_turn:
            listing = outline(self._files.paths(), most=_MAX_LISTED_PATHS)
            tables = self._files.tables()
        self._is_first_turn = False
        redact = Secrets.of(settings.config, settings.repo)
        prompt = render(
            "intake",
            kind=kind,
            text=text,
            terms=_as_arguments(settings.config),
            listing=listing,
            tables=tables,
            typed=[redact(setting) for setting in typed if not is_secret(setting)],
            holes=holes,
        )
        self._agent.say(prompt)
        return await self._agent.talk(_MAX_TURNS)


def _propose_tool(files: IntakeFiles, accept: Callable[[Terms], None]) -> Tool[None]:
    guard_reminder = GuardReminder("propose", may_ask_for_harness=True)

    @Tool
    async def propose(
        goal: Text = None,
        metric: Text = None,
        direction: Literal["maximize", "minimize"] | None = None,
        metric_regex: Text = None,
        metric_where: Text = None,
        dev_command: Text = None,
        test_command: Text = None,
        final_command: Text = None,
        produce_command: Text = None,
        outputs: Paths = None,
        eval_timeout: float | None = None,
        is_timing: bool | None = None,
        is_exact: bool | None = None,
        examples: int | Literal["fresh"] | None = None,
        guards: dict[str, Bounds] | None = None,
        protected: Paths = None,
        editable: Paths = None,
        hidden: Paths = None,
        labels: Paths = None,
        answers: Paths = None,
        data: Paths = None,
        keep: Paths = None,
        experiments: int | None = None,
        at_once: int | None = None,
        seconds: float | None = None,
        dollars: float | None = None,
        harness: Text = None,
    ) -> None:
        """Draft or change the contract. What you leave out stays as it is."""
        # `locals` holds the arguments by name, which saves listing them all a third time.
        terms = _as_terms(locals())
        if test_command and test_command == dev_command:
            raise UsageError(
                "test_command repeats dev_command, so nothing is held out. Leave it out."
            )
        if harness:
            names_the_data = hidden is not None or labels is not None
            if not names_the_data and not files.settings.config.task.eval.dev:
                raise UsageError(
                    "With harness, give hidden too: "
                    "the files that hold the data, or [] if none does."
                )
            terms[HARNESS] = harness
        else:
            task = files.settings.config.task
            guard_reminder.check(goal or task.goal, {*task.guards, *(guards or {})})
        accept(terms)

    return propose


def parse_eval_command(text: str) -> str | dict[str, str]:
    """Parse an evaluation command: a shell command, `dvc:STAGE` or `dvc:STAGE METRICS_FILE`."""
    if not text.startswith("dvc:"):
        return text
    stage, _, metrics = text.removeprefix("dvc:").strip().partition(" ")
    if metrics:
        return {"stage": stage, "metrics": metrics.strip()}
    return {"stage": stage}


def _config_key(argument: str) -> Key:
    return tuple(_KEY_BY_ARGUMENT[argument].split("."))


def _as_terms(arguments: dict[str, Any]) -> Terms:
    """Return the arguments that the model gave to `propose`, by config key."""
    terms: Terms = {}
    for name, value in arguments.items():
        if name not in _KEY_BY_ARGUMENT or value is None:
            continue
        if name in _EVALUATION_COMMANDS:
            value = parse_eval_command(value)
        terms[_config_key(name)] = value
    # Each bound is a term of its own, so that the bounds that were left out stay as they are.
    if terms.get(_GUARDS):
        given = terms.pop(_GUARDS)
        guards = {name: bounds.model_dump(exclude_none=True) for name, bounds in given.items()}
        terms.update(leaves(guards, _GUARDS))
    return terms


def _as_arguments(config: Config) -> dict[str, Any]:
    """Return what the user or an earlier proposal has set, as arguments of `propose`."""
    values = dict(leaves(config.model_dump(mode="json", exclude_unset=True)))
    arguments: dict[str, Any] = {}
    for name in _KEY_BY_ARGUMENT:
        key = _config_key(name)
        stage = values.get((*key, "stage"))
        if stage:
            metrics = values.get((*key, "metrics")) or ""
            arguments[name] = f"dvc:{stage} {metrics}".strip()
        elif key == _GUARDS and config.task.guards:
            arguments[name] = {}
            for metric, guard in config.task.guards.items():
                arguments[name][metric] = guard.model_dump(exclude_none=True)
        elif key in values:
            arguments[name] = values[key]
    return arguments
