"""Has a model write a harness, or upgrade one."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from arbor.agents.executors.model import bash_tool
from arbor.agents.intake.agent import Paths, Terms, Text
from arbor.agents.intake.files import IntakeFiles
from arbor.agents.intake.guard_reminder import GuardReminder
from arbor.agents.llm import Agent, Tool, Unmetered, connect, outline, read_tool, write_tools
from arbor.agents.templates import render
from arbor.agents.usage_limits import waiting_aloud
from arbor.audit.findings import Finding, Hole
from arbor.bench.layout import DATA, FOLDER, access_settings, outside_data
from arbor.bench.workshop import Workshop
from arbor.config import Settings, Task
from arbor.config.keys import leaves
from arbor.config.loading.layer import union
from arbor.errors import UsageError
from arbor.gate.conditions import Gap

MAX_TURNS = 40
_MAX_REJECTIONS = 2  # after these, a draft is accepted with its holes
_MAX_OUTLINE_ENTRIES = 150
_HARNESS_CONDITIONS = ("examples", "held_out")  # the others rest on the user's settings

NonEmptyText = Annotated[str, Field(min_length=1)]
# Takes the draft's commit and its terms, and returns the audit's holes. It raises `UsageError` if
# the draft gives no score.
Trial = Callable[[str, Terms], Awaitable[list[Hole]]]


class Writer:
    """The agent that writes a harness. Its draft is measured and audited before it may finish."""

    def __init__(
        self,
        settings: Settings,
        workshop: Workshop,
        trial: Trial,
        act: Callable[[str], None],
        gaps: Callable[[], list[Gap]] = list,
    ) -> None:
        """`gaps` gives the conditions of a proof that the draft on trial misses."""
        self._task = settings.config.task
        self._workshop = workshop
        self._trial = trial
        self._gaps = gaps
        self._rejections = 0
        self._has_heard_of_gaps = False
        self._has_started = False
        self.meter = Unmetered()

        worktree = workshop.worktree
        tools = [
            bash_tool(worktree.run),
            read_tool(worktree),
            *write_tools(worktree),
            _make_data_tool(workshop),
        ]
        system_prompt = render("write_harness_system", folder=FOLDER, data=DATA, turns=MAX_TURNS)
        client = connect(settings.config, "executor", self.meter, act, wait=waiting_aloud(act))
        self._agent = Agent(client, system_prompt, tools, self._submit_tool())

    async def write(self, brief: str, settings: Settings, holes: list[Finding]) -> str:
        """Have the model write the harness, and return its summary.

        A later call goes on from the last draft. `settings` are those that hold now.
        """
        files = []
        tables = {}
        if not self._has_started:
            await self._workshop.open()
            self._has_started = True
            files = outline(self._workshop.worktree.paths(), most=_MAX_OUTLINE_ENTRIES)
            tables = IntakeFiles(settings).tables()
        self._rejections = 0
        self._has_heard_of_gaps = False

        task = settings.config.task
        steps = {"dev", "test", "produce", "train"}
        prompt = render(
            "write_harness",
            goal=task.goal,
            brief=brief,
            holes=holes,
            files=files,
            tables=tables,
            sealed=outside_data([*task.hidden, *task.labels]),
            commands=task.eval.model_dump(include=steps, exclude_none=True),
        )
        self._agent.say(prompt)
        return await self._agent.run(MAX_TURNS)

    def _submit_tool(self) -> Tool[str]:
        guard_reminder = GuardReminder("submit", may_ask_for_harness=False)

        @Tool
        async def submit(
            summary: NonEmptyText,
            metric: NonEmptyText,
            direction: Literal["maximize", "minimize"],
            dev_command: NonEmptyText,
            test_command: Text = None,
            final_command: Text = None,
            train_command: Text = None,
            produce_command: Text = None,
            outputs: Paths = None,
            protected: Paths = None,
            held_out_inputs: Paths = None,
            guards: dict[str, dict[Literal["min", "max"], float]] | None = None,
            is_timing: bool = False,
            is_exact: bool = False,
            has_fresh_examples: bool = False,
        ) -> str:
            """Hand in the harness.

            It is measured in a clean checkout and audited, and you hear of any fault.
            """
            guard_reminder.check(self._task.goal, {*self._task.guards, *(guards or {})})
            path_settings = _path_settings(
                self._task, self._workshop.data_names, protected or [], held_out_inputs or []
            )
            task: dict[str, Any] = {
                "metric": {
                    "name": metric,
                    "direction": direction,
                    "regex": None,
                    "where": None,
                    "exact": is_exact,
                },
                "eval": {
                    "dev": dev_command,
                    "test": test_command,
                    "final": final_command,
                    "train": train_command,
                    "produce": produce_command,
                    "outputs": outputs or [],
                    "exclusive": is_timing,
                    "examples": "fresh" if has_fresh_examples else None,
                },
                **path_settings,
            }
            if guards:
                task["guards"] = guards
            await self._try_draft(task, outputs or [], summary)
            return summary

        return submit

    async def _try_draft(self, task: dict[str, Any], outputs: list[str], summary: str) -> None:
        """Commit, measure and audit the draft. A `UsageError` sends it back to the model."""
        terms = dict(leaves({"task": task}))
        dev_outputs = [name.replace("{split}", "dev") for name in outputs]
        commit = await self._workshop.commit(dev_outputs, summary)
        holes = await self._trial(commit, terms)
        if holes and self._rejections < _MAX_REJECTIONS:
            self._rejections += 1
            raise UsageError(render("remark", kind="holes", holes=holes))
        gaps = [gap for gap in self._gaps() if gap.condition in _HARNESS_CONDITIONS]
        if gaps and not self._has_heard_of_gaps:
            self._has_heard_of_gaps = True
            raise UsageError(render("remark", kind="unprovable", gaps=gaps))


def _make_data_tool(workshop: Workshop) -> Tool[str]:
    @Tool
    async def make_data(command: NonEmptyText) -> str:
        """Run your split script where all the data can be read.

        You get the train and dev files that it writes.
        """
        return await workshop.make_data(command)

    return make_data


def _path_settings(
    task: Task, data_names: list[str], protected: list[str], held_out_inputs: list[str]
) -> dict[str, list[str]]:
    """Return the settings that say who may read and change which files.

    Whatever was sealed from the writer stays sealed. Of that, the held-out runs may read only
    `held_out_inputs`.
    """
    sealed = outside_data([*task.hidden, *task.labels])
    for name in outside_data(held_out_inputs):
        if name not in sealed:
            choices = ", ".join(sealed) or "none"
            raise UsageError(f"held_out_inputs takes only these: {choices}. {name} is not one.")

    hidden = [name for name in sealed if name in held_out_inputs]
    labels = [name for name in sealed if name not in held_out_inputs]
    data_access = access_settings(data_names)
    settings = {
        "protected": union(task.protected, protected, [f"{FOLDER}/**"]),
        "hidden": union(hidden, data_access["hidden"]),
        "labels": union(labels, data_access["labels"]),
        "answers": union(outside_data(task.answers), data_access["answers"]),
    }
    if task.data is not None:
        settings["data"] = union(task.data, [f"{DATA}/"])
    return settings
