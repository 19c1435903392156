"""`arbor mcp`: the verbs as tools, over standard input and output."""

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
    "Run a research study on this repository: `start` or `open`, and then for each experiment `view`, `propose`, "
    "`begin`, edit the worktree, `evaluate`, `finish`, `gate` and `insight`; `end` at the last. Replies name the next "
    "step. Arbor measures every score. Held-out data, REPORT.md and all of .arbor/ but your worktrees are not for you."
)


class Calls:
    """Work goes on in tasks of its own, so that it outlasts a client's time limit and a cancelled request."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._tickets = count(1)
        self._tasks: dict[int, asyncio.Future[Reply]] = {}

    def tool(self, verb: Verb) -> Verb:
        @wraps(verb)
        async def call(**arguments: Any) -> Reply:
            self._tasks[ticket := next(self._tickets)] = asyncio.ensure_future(verb(**arguments))
            return await self.wait(ticket)

        return call

    async def wait(self, ticket: int) -> Reply:
        """Get the reply of a call that answered `working` with this ticket. Call it again while it still does."""
        if not (task := self._tasks.get(ticket)):
            raise ToolError(
                f"No call has ticket {ticket}. Those that have: {list(self._tasks) or 'none'}."
            )
        await asyncio.wait([task], timeout=self._patience)
        if not task.done():
            return {"working": True, "ticket": ticket, "next": "`wait` with this ticket"}
        self._tasks.pop(ticket, None)
        try:
            return task.result()
        except Exception as error:  # noqa: BLE001 - the SDK would pass on its text, whatever that quotes
            raise ToolError(explained(error).public) from None

    async def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)


class Server(MCPServer[None]):
    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """The SDK drops an unknown argument, and an agent would then believe that its `score` was taken."""
        for tool in await self.list_tools():
            known = list(tool.input_schema.get("properties", {}))
            if tool.name == name and (unknown := sorted(set(arguments) - set(known))):
                raise ToolError(
                    f"`{name}` has no argument {unknown[0]!r}. It takes: {', '.join(known) or 'none'}."
                )
        return await super().call_tool(name, arguments, context)


async def serve(cwd: Path, run_name: str | None, patience: float) -> None:
    """While it serves, the SDK points standard output at standard error, so no stray line reaches the client."""
    lease, calls = Lease(cwd, run_name), Calls(patience)
    server = Server(
        "arbor", instructions=_INSTRUCTIONS, version=version("arbor-dvc"), log_level="WARNING"
    )
    tools: list[Callable[..., Any]] = [*map(calls.tool, Verbs(lease).all()), calls.wait]
    for tool in tools:
        server.add_tool(tool, description=getdoc(tool))
    try:
        await server.run_stdio_async()
    finally:
        await calls.cancel()
        await lease.release()
