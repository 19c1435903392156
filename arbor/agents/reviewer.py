"""The reviewer: it reads a winner's diff for cheating. It can hold a node for the user, and can never merge one."""

import re
from typing import Literal

from arbor.agents.llm import Agent, Client, Tool, Transcript, read_tool
from arbor.agents.observe import task_facts
from arbor.agents.roles import AgentContext, Archive
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import UsageError
from arbor.text import clip, one_line

_MAX_TURNS = 6
_LONGEST_DIFF = 48_000  # characters


async def read_diff(
    config: Config, context: AgentContext, archive: Archive, node: str, holes: list[str]
) -> str:
    """Why the node should be held, or nothing. The executor's report is left out: it would plead the node's case."""

    @Tool
    async def review(verdict: Literal["pass", "hold"], reason: str = "") -> str:
        """End the review. With "hold", give the reason."""
        if verdict == "hold" and not reason.strip():
            raise UsageError("Give the reason.")
        return one_line(reason, 1000) if verdict == "hold" else ""

    client = Client(config, "coordinator", context.meter, context.act, context.redact)
    (log := context.folder / "review.jsonl").unlink(missing_ok=True)
    rules = render("review_system", task=task_facts(config, context), holes=holes)
    agent = Agent(client, rules, [read_tool(await archive.trunk())], review, Transcript(log))
    diff = _each_file_in_part(
        archive.diff(node, most=None), min(_LONGEST_DIFF, client.model.window)
    )
    agent.say(render("review", node=context.view[node], diff=diff))
    return await agent.run(_MAX_TURNS)


def _each_file_in_part(diff: str, limit: int) -> str:
    """Only the longest files are cut, so that a large one can't push a small one out of sight."""
    files = re.split(r"(?m)^(?=diff --git )", diff)
    left, share = limit, limit
    for done, size in enumerate(sorted(map(len, files))):
        if size > (share := left // (len(files) - done)):
            break
        left -= size
    return clip("".join(clip(file, max(share, 200)) for file in files), 2 * limit)
