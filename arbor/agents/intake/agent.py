"""A read-only agent that works out from a repository how a goal can be measured, and drafts the contract."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from arbor.agents.intake.files import IntakeFiles
from arbor.agents.llm import Agent, Client, Tool, outline, read_tool, search_tool
from arbor.agents.templates import render
from arbor.config import Settings
from arbor.config.keys import Key, is_secret, leaves
from arbor.errors import UsageError
from arbor.secrets import Secrets

Terms = dict[Key, Any]
Occasion = Literal["open", "answer", "amend", "failed"]
Text = Annotated[str, Field(min_length=1)] | None
Paths = list[str] | None
_MAX_TURNS = 30
_GUARDS = ("task", "guards")
HARNESS = ("harness",)  # among the terms, but no setting: the brief for the agent that writes one

# All that the model may draft. It has no say over the sandbox, or over `task.prepare`, which runs outside it.
_TERMS = {
    "goal": "task.goal",
    "metric": "task.metric.name",
    "direction": "task.metric.direction",
    "metric_regex": "task.metric.regex",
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


class Intake:
    def __init__(
        self, settings: Settings, accept: Callable[[Terms], None], act: Callable[[str], None]
    ) -> None:
        """`accept` takes the drafted terms, or raises `UsageError` with what the model must mend."""

        @Tool
        async def propose(
            goal: Text = None,
            metric: Text = None,
            direction: Literal["maximize", "minimize"] | None = None,
            metric_regex: Text = None,
            dev_command: Text = None,
            test_command: Text = None,
            final_command: Text = None,
            produce_command: Text = None,
            outputs: Paths = None,
            eval_timeout: float | None = None,
            is_timing: bool | None = None,
            guards: dict[str, dict[Literal["min", "max"], float]] | None = None,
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
            given = {
                name: value
                for name, value in locals().items()
                if name in _TERMS and value is not None
            }
            if test_command and test_command == dev_command:
                raise UsageError(
                    "test_command repeats dev_command, so nothing is held out. Leave it out."
                )
            terms = {
                tuple(_TERMS[name].split(".")): _command(name, value)
                for name, value in given.items()
            }
            bounds = dict(leaves(terms.pop(_GUARDS), _GUARDS)) if guards else {}
            if (
                harness
                and hidden is None
                and labels is None
                and not self._files.settings.config.task.eval.dev
            ):
                raise UsageError(
                    "With harness, give hidden too: the files that hold the data, or [] if none does."
                )
            accept(terms | bounds | ({HARNESS: harness} if harness else {}))

        self._files = IntakeFiles(settings)
        tools = [read_tool(self._files), search_tool(self._files)]
        client = Client(settings.config, "coordinator", act=act)
        self._agent = Agent(client, render("intake_system"), tools, propose)
        self._is_new = True

    async def turn(
        self, kind: Occasion, text: str, now: Settings, typed: list[str], holes: list[str]
    ) -> str | None:
        """The model's question, or None once its proposal was accepted. `typed`: the user's new settings."""
        self._files.settings = now
        listing = outline(self._files.paths(), most=150) if self._is_new else []
        self._is_new = False
        typed = [
            Secrets.of(now.config, now.repo)(setting) for setting in typed if not is_secret(setting)
        ]
        self._agent.say(
            render(
                "intake",
                kind=kind,
                text=text,
                terms=_terms(now),
                listing=listing,
                typed=typed,
                holes=holes,
            )
        )
        return await self._agent.talk(_MAX_TURNS)


def _command(name: str, value: Any) -> Any:
    return (
        read_command(value) if name in ("dev_command", "test_command", "final_command") else value
    )


def read_command(text: str) -> str | dict[str, str]:
    """A shell command, or `dvc:STAGE`, which its metrics file may follow."""
    if not text.startswith("dvc:"):
        return text
    stage, _, metrics = text.removeprefix("dvc:").strip().partition(" ")
    return {"stage": stage} | ({"metrics": metrics.strip()} if metrics else {})


def _terms(settings: Settings) -> dict[str, Any]:
    """What the user or an earlier proposal has set, under the tool's names."""
    values = dict(leaves(settings.config.model_dump(mode="json", exclude_unset=True)))
    terms: dict[str, Any] = {}
    for name, dotted in _TERMS.items():
        key = tuple(dotted.split("."))
        if stage := values.get((*key, "stage")):
            terms[name] = f"dvc:{stage} {values.get((*key, 'metrics')) or ''}".strip()
        elif key == _GUARDS and (guards := settings.config.task.guards):
            terms[name] = {
                metric: guard.model_dump(exclude_none=True) for metric, guard in guards.items()
            }
        elif key in values:
            terms[name] = values[key]
    return terms
