"""The reviewer, which reads a winner's diff for cheating.

It can hold a node for the user, and can never merge one.
"""

import re
from typing import Literal

from arbor.agents.diffs import START_OF_FILE, fold_removals, shorten_diff
from arbor.agents.llm import Agent, Tool, Transcript, connect_in_study, read_tool
from arbor.agents.observe import task_facts
from arbor.agents.roles import AgentContext, Archive
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import UsageError
from arbor.text import one_line

_MAX_TURNS = 6
_MAX_DIFF_CHARS = 48_000
_MAX_REMOVED_LINES = 20  # in a row. A check that was taken out is rarely longer
_MAX_REASON_CHARS = 1000
_PLAIN_HEADER = re.compile(r"diff --git .*\nindex \S+ 100\d+\n--- .*\n\+\+\+ .*")
_NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?(e-?\d+)?\b")


async def review_diff(
    config: Config, context: AgentContext, archive: Archive, node: str, holes: list[str]
) -> str:
    """Return why the node should be held, or an empty text if it passes.

    The model isn't shown the executor's report, which would plead the node's case.
    """
    client = connect_in_study(config, "coordinator", context)
    log = context.folder / "review.jsonl"
    log.unlink(missing_ok=True)
    system = render("review_system", task=task_facts(config, context), holes=holes)
    trunk = await archive.trunk()
    agent = Agent(client, system, [read_tool(trunk)], _review_tool(), Transcript(log))

    limit = min(_MAX_DIFF_CHARS, client.model.window)
    diff = fold_removals(archive.diff(node, most=None), _MAX_REMOVED_LINES)
    diff = shorten_diff(diff, limit)
    agent.say(render("review", node=context.view[node], diff=diff))
    return await agent.run(_MAX_TURNS)


def _review_tool() -> Tool[str]:
    @Tool
    async def review(verdict: Literal["pass", "hold"], reason: str = "") -> str:
        """End the review. With "hold", give the reason."""
        if verdict == "pass":
            return ""
        if not reason.strip():
            raise UsageError("Give the reason.")
        return one_line(reason, _MAX_REASON_CHARS)

    return review


def changes_only_numbers(diff: str) -> bool:
    """Return whether a diff gives numbers in text files other values, and does nothing else."""
    files = START_OF_FILE.split(diff)[1:]
    for file in files:
        header, _, hunks = file.partition("\n@@")
        if not _PLAIN_HEADER.fullmatch(header):  # a new file, a link, a mode or a binary
            return False
        lines = _NUMBER.sub("0", hunks).split("\n")[1:]
        before = [line[1:] for line in lines if line[:1] in " -"]
        after = [line[1:] for line in lines if line[:1] in " +"]
        if before != after:
            return False
    return bool(files)
