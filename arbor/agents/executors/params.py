"""The executor that writes a node's choices into the params file."""

import re
from pathlib import Path

from arbor.agents.executors.params_file import ParamsFile, describe, read_text
from arbor.agents.roles import AgentContext, Assignment, ExecutorFailed, Workspace
from arbor.config import Config
from arbor.errors import UsageError

_CONFLICT = re.compile(r"^<{7} .*?^={7}\r?\n(.*?)^>{7} [^\n]*\n?", re.MULTILINE | re.DOTALL)


class ParamsExecutor:
    """Implements a node that is only a set of choices, with no model."""

    def __init__(self, config: Config) -> None:
        self._name = Path(config.task.params_file).as_posix()

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        if others := [name for name in assignment.conflicts if name != self._name]:
            raise ExecutorFailed(
                f"it conflicts with trunk in {', '.join(others)}, which choices can't resolve"
            )
        choices = context.view[assignment.node].choices
        try:
            path = workspace.resolve_for_writing(self._name)
            text = read_text(self._name, path)
            if assignment.conflicts:
                text = _CONFLICT.sub(r"\1", text)  # trunk is the second side
            path.write_bytes(ParamsFile(self._name, text).with_values(choices).text.encode())
        except UsageError as error:
            raise ExecutorFailed(str(error)) from None
        return f"Set {describe(choices)} in {self._name}."
