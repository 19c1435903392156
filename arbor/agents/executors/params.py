"""The executor that writes a node's choices into the params file."""

import re
from pathlib import Path

from arbor.agents.executors.params_file import ParamsFile, describe_choices, read_params_text
from arbor.agents.roles import AgentContext, Assignment, ExecutorFailed, Workspace
from arbor.config import Config
from arbor.errors import UsageError

# A conflict as git marks it. Trunk is the second side.
_CONFLICT = re.compile(
    r"^<{7} .*?^={7}\r?\n(?P<trunk>.*?)^>{7} [^\n]*\n?", re.MULTILINE | re.DOTALL
)


class ParamsExecutor:
    """An executor for a node that is only a set of choices. It needs no model."""

    def __init__(self, config: Config) -> None:
        self._file_name = Path(config.task.params_file).as_posix()

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        other_conflicts = [name for name in assignment.conflicts if name != self._file_name]
        if other_conflicts:
            files = ", ".join(other_conflicts)
            raise ExecutorFailed(f"it conflicts with trunk in {files}, which choices can't resolve")
        choices = context.view[assignment.node].choices
        try:
            path = workspace.resolve_for_writing(self._file_name)
            text = read_params_text(self._file_name, path)
            if assignment.conflicts:
                text = _CONFLICT.sub(r"\g<trunk>", text)
            edited = ParamsFile(self._file_name, text).with_values(choices)
            path.write_bytes(edited.text.encode())
        except UsageError as error:
            raise ExecutorFailed(str(error)) from None
        return f"Set {describe_choices(choices)} in {self._file_name}."
