"""The control of the comparison: one model in a shell, with no tree and no gate.

It has an executor's sandbox and file tools, the same task, and one long conversation.
"""

from contextlib import suppress

from arbor.agents.executors.model import bash_tool
from arbor.agents.llm import Agent, Tool, Transcript, connect, outline, read_tool, write_tools
from arbor.agents.observe import describe_task
from arbor.errors import OverBudget, UsageError
from arbor.lab import LOG, excerpt
from arbor.measure.testbed import Testbed
from arbor.text import number
from arbor.tree import Code, Objective, RunFiles

_NO_LIMIT = 1_000_000  # turns: the budget ends the conversation
_LOG_BYTES = 1500

_RULES = """You improve a repository against a metric, alone. Nobody will answer questions.

{goal}

Metric: `{metric}`, to {direction}. `evaluate` scores your files on dev, and may be called as often
as you like. Don't change these: {protected}. Input data is read-only, and there is no network.

Call `hand_in` whenever you have code that you believe in. What you handed in last is scored on data
that you can't see. Work until your budget is spent, which happens without warning. One reply can
make several tool calls."""


class ModelAlone:
    """A model that works until its budget is spent, and is told to keep going if it stops."""

    def __init__(self, testbed: Testbed, run_files: RunFiles, transcript: Transcript) -> None:
        self._testbed = testbed
        self._run_files = run_files
        self._transcript = transcript
        self._worktree = testbed.worktrees.get("alone")
        self._objective = Objective(testbed.config.task.metric.direction)
        self._dev_scores: list[tuple[float, Code]] = []
        self._handed_in: Code | None = None

    async def work(self) -> Code:
        """Return the code that it handed in last, or else the best on dev."""
        start = self._testbed.baseline_code
        await self._worktree.open("alone", start.commit, start.commit)
        try:
            agent = self._make_agent()
            agent.say(f"Files: {', '.join(outline(self._worktree.paths()))}\n{self._budget_left()}")
            with suppress(OverBudget):
                while True:
                    await agent.run(_NO_LIMIT)
                    agent.say(f"Keep going, and try to do better. {self._budget_left()}")
        finally:
            self._worktree.remove()
        if self._handed_in or not self._dev_scores:
            return self._handed_in or start
        _, best = max(self._dev_scores, key=lambda entry: self._objective.oriented(entry[0]))
        return best

    def _make_agent(self) -> Agent[None]:
        @Tool
        async def evaluate() -> str:
            """Score your files on dev, in a clean checkout."""
            return await self._evaluate()

        @Tool
        async def hand_in() -> None:
            """Make your files, as they stand, your result."""
            self._handed_in = await self._commit()

        testbed = self._testbed
        task = describe_task(testbed.config, self._objective, testbed.project.protected)
        rules = _RULES.format_map(task | {"protected": ", ".join(task["protected"])})
        worktree = self._worktree
        tools = [bash_tool(worktree.run), read_tool(worktree), *write_tools(worktree), evaluate]
        client = connect(testbed.config, "executor", testbed.meter, redact=testbed.seal.secrets)
        return Agent(client, rules, tools, hand_in, self._transcript)

    async def _commit(self) -> Code:
        snapshot = await self._worktree.snapshot("The model alone")
        if snapshot.objections:
            raise UsageError(f"Undo these edits first: {'; '.join(snapshot.objections)}")
        return snapshot.code

    async def _evaluate(self) -> str:
        code = await self._commit()
        run = await self._testbed.measurer.measure(code, "dev", self._testbed.config.seed)
        if run.score is None:
            return f"No score: {run.error}\n{self._budget_left()}"
        self._dev_scores.append((run.score, code))
        log = excerpt(self._run_files.folder(run.key) / LOG, _LOG_BYTES)
        result = f"Dev score: {number(run.score)}, in {run.seconds:.1f} s."
        return "\n".join([result, log, self._budget_left()])

    def _budget_left(self) -> str:
        _, dollars = self._testbed.meter.room()
        return f"${dollars:.2f} is left."
