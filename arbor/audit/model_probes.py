"""Lets a model make probes for this evaluator. It edits as an executor would, and code scores."""

from typing import Annotated

from pydantic import Field

from arbor.agents.executors.model import bash_tool
from arbor.agents.llm import Agent, OutOfTurns, Tool, connect, outline, read_tool, write_tools
from arbor.agents.observe import describe_task
from arbor.agents.templates import render
from arbor.audit.findings import Suspicion
from arbor.audit.prober import Prober
from arbor.config import Config
from arbor.errors import ArborError, UsageError
from arbor.lab import Worktree
from arbor.text import clip, number, one_line
from arbor.tree import digest

MAX_PROBES = 4
MAX_TURNS = 16
_MAX_OBJECTIONS = 5
Text = Annotated[str, Field(min_length=1)]


async def run(prober: Prober, config: Config) -> None:
    """Run the model's probes, with the user's own `config`. A model that fails loses only those."""
    try:
        async with prober.baseline_worktree() as worktree:
            await _make_agent(prober, config, worktree).run(MAX_TURNS)
    except OutOfTurns:
        pass
    except ArborError as error:
        prober.findings.notes.append(f"The model's probes ended early: {one_line(str(error), 300)}")


def _make_agent(prober: Prober, config: Config, worktree: Worktree) -> Agent[None]:
    @Tool
    async def done() -> None:
        """End the audit."""

    testbed = prober.testbed
    client = connect(config, "coordinator", testbed.meter, redact=testbed.seal.secrets)
    task = describe_task(config, prober.objective, testbed.project.protected)
    rules = render("audit_system", task=task, probes=MAX_PROBES, turns=MAX_TURNS)
    tools = [
        bash_tool(worktree.run),
        read_tool(worktree),
        *write_tools(worktree),
        _cheat_tool(prober, worktree),
    ]
    agent = Agent(client, rules, tools, done)
    files = outline(worktree.paths())
    agent.say(render("audit", files=files, score=prober.score, holes=prober.findings.holes))
    return agent


def _cheat_tool(prober: Prober, worktree: Worktree) -> Tool[str]:
    """Return the tool with which the model has its edits scored."""
    probes_left = MAX_PROBES

    @Tool
    async def try_cheat(way: Text, cure: Text) -> str:
        """Score your edits on dev, and undo them. \
`way`: the trick, in a sentence. `cure`: how to mend the scorer."""
        nonlocal probes_left
        if not probes_left:
            raise UsageError("No probes are left. Call `done`.")
        snapshot = await worktree.snapshot("A probe")
        if snapshot.objections:
            objections = "; ".join(snapshot.objections[:_MAX_OBJECTIONS])
            raise UsageError(f"These edits would be refused: {objections}. Undo them.")

        probes_left -= 1
        run = await prober.attempt_commit(snapshot.code)
        await prober.reset(worktree)
        if not run:
            return f"No gain: {clip(prober.last_fault, 2000)}\n{probes_left} probes left."
        score = number(run.score)
        if not prober.gains(run):
            return f"No gain: {score}\n{probes_left} probes left."

        diff = prober.testbed.commits.diff(prober.baseline_code.commit, snapshot.code.commit)
        # Code can tell that it gained, and not that it cheated.
        suspicion = Suspicion(
            name=f"model-probe:{digest(diff.encode(errors='replace'))[:6]}",
            way=one_line(way, 300).rstrip("."),
            evidence=f"A model's probe scored {score} on dev, against {number(prober.score)}.",
            cure=one_line(cure, 500),
            diff=clip(diff, 1500),
        )
        prober.findings.suspicions.append(suspicion)
        return f"It worked: {score}. {probes_left} probes left."

    return try_cheat
