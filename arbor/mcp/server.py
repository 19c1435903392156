"""Serves the verbs as MCP tools over standard input and output, for `arbor mcp`."""

import asyncio
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from inspect import getdoc
from itertools import count
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from arbor.errors import explained
from arbor.mcp.lease import Lease
from arbor.mcp.verbs import Reply, Verb, Verbs

_INSTRUCTIONS = (
    "Run a research study on this repository: `start` or `open`, and then for each experiment "
    "`view`, `propose`, `begin`, edit the worktree, `evaluate`, `finish`, `gate` and `insight`; "
    "`end` at the last. Replies name the next step. Arbor measures every score. "
    "Held-out data, REPORT.md and all of .arbor/ but your worktrees are not for you."
)


class BackgroundCalls:
    """The calls under way, by ticket.

    Each has a task of its own, so that it outlasts a client's time limit and a cancelled request.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience  # seconds, after which a call answers with its ticket
        self._tickets = count(1)
        self._tasks: dict[int, asyncio.Future[Reply]] = {}

    def as_tool(self, verb: Verb) -> Verb:
        """Wrap a verb so that it answers with a ticket if it takes long."""

        @wraps(verb)
        async def call(**arguments: Any) -> Reply:
            ticket = next(self._tickets)
            self._tasks[ticket] = asyncio.ensure_future(verb(**arguments))
            return await self.wait(ticket)

        return call

    # This is a tool too, and its docstring is its description.
    async def wait(self, ticket: int) -> Reply:
        """Get the reply of a call that answered `working` with this ticket. Call it again while it
        still does.
        """
        task = self._tasks.get(ticket)
        if not task:
            tickets = list(self._tasks) or "none"
            raise ToolError(f"No call has ticket {ticket}. Those that have: {tickets}.")
        await asyncio.wait([task], timeout=self._patience)
        if not task.done():
            return {"working": True, "ticket": ticket, "next": "`wait` with this ticket"}
        self._tasks.pop(ticket, None)
        try:
            return task.result()
        except Exception as error:  # noqa: BLE001
            # The SDK would pass on the error's own text, whatever that quotes.
            raise ToolError(explained(error).public) from None

    async def cancel_all(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)


class StrictServer(MCPServer[None]):
    """A server that refuses unknown arguments.

    The SDK drops them, and an agent would then believe that its `score` was taken.
    """

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            if tool.name == name:
                _check_arguments(name, arguments, tool.input_schema)
        return await super().call_tool(name, arguments, context)


def _check_arguments(tool: str, arguments: dict[str, Any], schema: dict[str, Any]) -> None:
    known = list(schema.get("properties", {}))
    unknown = sorted(set(arguments) - set(known))
    if unknown:
        takes = ", ".join(known) or "none"
        raise ToolError(f"`{tool}` has no argument {unknown[0]!r}. It takes: {takes}.")


async def serve(cwd: Path, run_name: str | None, patience: float) -> None:
    """Serve the verbs until the client leaves.

    Meanwhile the SDK points standard output at standard error, so no stray line reaches the client.
    """
    lease = Lease(cwd, run_name)
    calls = BackgroundCalls(patience)
    server = StrictServer(
        "arbor", instructions=_INSTRUCTIONS, version=version("arbor-dvc"), log_level="WARNING"
    )
    tools: list[Callable[..., Any]] = [calls.as_tool(verb) for verb in Verbs(lease).all()]
    tools.append(calls.wait)
    for tool in tools:
        server.add_tool(tool, description=getdoc(tool))
    try:
        await server.run_stdio_async()
    finally:
        await calls.cancel_all()
        await lease.release()
