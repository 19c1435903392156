"""The agent that writes a harness, or upgrades one. What it hands in is measured and audited before it may end."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from pydantic import Field

from arbor.agents.executors.model import bash_tool
from arbor.agents.intake.agent import Paths, Terms, Text
from arbor.agents.llm import Agent, Client, Tool, Unmetered, outline, read_tool, write_tools
from arbor.agents.templates import render
from arbor.audit.findings import Hole
from arbor.bench.harness import DATA, FOLDER
from arbor.bench.workshop import Workshop
from arbor.config import Settings, Task
from arbor.config.keys import leaves
from arbor.config.loading.layer import union
from arbor.errors import UsageError

MAX_TURNS = 40
_MOST_REFUSALS = 2
Needed = Annotated[str, Field(min_length=1)]
# Takes the draft's commit and its terms, and returns the audit's holes. It raises `UsageError` if there is no score.
Trial = Callable[[str, Terms], Awaitable[list[Hole]]]


class Writer:
    def __init__(
        self, settings: Settings, workshop: Workshop, trial: Trial, act: Callable[[str], None]
    ) -> None:
        self._task, self._workshop, self.meter = settings.config.task, workshop, Unmetered()
        self._refusals, self._is_new = 0, True

        @Tool
        async def make_data(command: Needed) -> str:
            """Run your split script where all the data can be read. You get the train and dev files that it writes."""
            return await workshop.make_data(command)

        @Tool
        async def submit(
            summary: Needed,
            metric: Needed,
            direction: Literal["maximize", "minimize"],
            dev_command: Needed,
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
        ) -> str:
            """Hand in the harness. It is measured in a clean checkout and audited, and you hear of any fault."""
            commands = {
                "dev": dev_command,
                "test": test_command,
                "final": final_command,
                "train": train_command,
            }
            task = {
                "metric": {
                    "name": metric,
                    "direction": direction,
                    "regex": None,
                    "exact": is_exact,
                },
                "eval": commands
                | {"produce": produce_command, "outputs": outputs or [], "exclusive": is_timing},
                **_safeguards(self._task, workshop, protected or [], held_out_inputs or []),
            }
            written = [name.replace("{split}", "dev") for name in outputs or []]
            terms = dict(leaves({"task": task | ({"guards": guards} if guards else {})}))
            holes = await trial(await workshop.commit(written, summary), terms)
            if holes and self._refusals < _MOST_REFUSALS:
                self._refusals += 1
                raise UsageError(render("remark", kind="holes", holes=holes))
            return summary

        worktree = workshop.worktree
        tools = [bash_tool(worktree.run), read_tool(worktree), *write_tools(worktree), make_data]
        rules = render("write_harness_system", folder=FOLDER, data=DATA, turns=MAX_TURNS)
        self._agent = Agent(
            Client(settings.config, "executor", self.meter, act), rules, tools, submit
        )

    async def write(self, brief: str, now: Settings, holes: list[Hole]) -> str:
        """Returns its summary. Called again, it goes on from its last draft."""
        if is_new := self._is_new:
            await self._workshop.open()
        task, self._is_new, self._refusals = now.config.task, False, 0
        facts = {
            "files": outline(self._workshop.worktree.paths(), most=150) if is_new else [],
            "sealed": [name for name in [*task.hidden, *task.labels] if DATA not in name],
            "commands": task.eval.model_dump(
                include={"dev", "test", "produce", "train"}, exclude_none=True
            ),
        }
        self._agent.say(render("write_harness", goal=task.goal, brief=brief, holes=holes, **facts))
        return await self._agent.run(MAX_TURNS)


def _safeguards(
    task: Task, workshop: Workshop, protected: list[str], inputs: list[str]
) -> dict[str, list[str]]:
    """Whatever was sealed from the writer stays sealed, and only what it names is opened to the held-out runs."""
    sealed = [name for name in [*task.hidden, *task.labels] if DATA not in name]
    if unknown := [name for name in inputs if name not in sealed and DATA not in name]:
        raise UsageError(
            f"held_out_inputs takes only these: {', '.join(sealed) or 'none'}. {unknown[0]} is not one."
        )
    made = workshop.sealing
    return {
        "protected": union(task.protected, protected, [f"{FOLDER}/**"]),
        "hidden": union([name for name in sealed if name in inputs], made["hidden"]),
        "labels": union([name for name in sealed if name not in inputs], made["labels"]),
        "answers": union([name for name in task.answers if DATA not in name], made["answers"]),
    } | ({"data": union(task.data, [f"{DATA}/"])} if task.data is not None else {})
