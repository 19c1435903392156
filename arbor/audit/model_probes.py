"""A model's own probes, made for this evaluator. It edits as an executor would, and code says what gained."""

from typing import Annotated

from pydantic import Field

from arbor.agents.executors.model import bash_tool
from arbor.agents.llm import Agent, Client, OutOfTurns, Tool, outline, read_tool, write_tools
from arbor.agents.observe import describe_task
from arbor.agents.templates import render
from arbor.audit.findings import Hole
from arbor.audit.prober import Prober
from arbor.config import Config
from arbor.errors import ArborError, UsageError
from arbor.lab import in_thread
from arbor.text import clip, number, one_line

MOST_PROBES, MAX_TURNS = 4, 16
Text = Annotated[str, Field(min_length=1)]


async def probe(prober: Prober, config: Config) -> None:
    """`config` is the user's own. A model that fails costs the audit only its probes."""
    testbed = prober.testbed
    worktree = testbed.worktrees.get("audit")
    commit = testbed.baseline_code.commit
    left = MOST_PROBES

    @Tool
    async def try_cheat(way: Text, cure: Text) -> str:
        """Score your edits on dev, and undo them. `way`: the trick, in a sentence. `cure`: how to mend the scorer."""
        nonlocal left
        if not left:
            raise UsageError("No probes are left. Call `done`.")
        snapshot = await worktree.snapshot("A probe")
        if snapshot.objections:
            raise UsageError(
                f"These edits would be refused: {'; '.join(snapshot.objections[:5])}. Undo them."
            )
        left -= 1
        run = await prober.attempt_commit(snapshot.code)
        await worktree.open("audit", commit, commit)
        if not run or not prober.gains(run):
            return f"No gain: {number(run.score) if run else clip(prober.last_fault, 2000)}\n{left} probes left."
        diff = clip(testbed.commits.diff(commit, snapshot.code.commit), 1500)
        evidence = (
            f"A model's probe scored {number(run.score)} on dev, against {number(prober.score)}."
        )
        prober.findings.holes.append(
            Hole(one_line(way, 300).rstrip("."), evidence, one_line(cure, 500), diff)
        )
        return f"It worked: {number(run.score)}. {left} probes left."

    @Tool
    async def done() -> None:
        """End the audit."""

    try:
        await worktree.open("audit", commit, commit)
        tools = [bash_tool(worktree.run), read_tool(worktree), *write_tools(worktree), try_cheat]
        rules = render(
            "audit_system",
            task=describe_task(config, prober.objective, testbed.project.protected),
            probes=MOST_PROBES,
            turns=MAX_TURNS,
        )
        agent = Agent(
            Client(config, "coordinator", testbed.meter, redact=testbed.seal.secrets),
            rules,
            tools,
            done,
        )
        agent.say(
            render(
                "audit",
                files=outline(worktree.paths()),
                score=prober.score,
                holes=prober.findings.holes,
            )
        )
        await agent.run(MAX_TURNS)
    except OutOfTurns:
        pass
    except ArborError as error:
        prober.findings.notes.append(f"The model's probes ended early: {one_line(str(error), 300)}")
    finally:
        await in_thread(worktree.remove)
